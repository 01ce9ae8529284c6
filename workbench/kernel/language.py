"""What a back end says about its language, so that a kernel can be described without starting a driver."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from workbench.kernel import registry
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.flags import HeaderSearch

if TYPE_CHECKING:
    from workbench.kernel.kernel import Launch
    from workbench.kernel.plan import Call, Slot


class Language:
    """The part of a `Backend` that needs no device."""

    name: str
    """As in `Source.from_text(text, name)`."""
    title: str
    """As it is written in a message."""
    suffixes: tuple[str, ...]
    resolves_includes = False
    """Whether its compiler is given a copy of the files (`Snapshot.write_tree`), not one pasted text."""
    has_templates = False
    """Whether an entry point may be written as `space::name<arguments>`."""
    has_global_offsets = False
    """Whether a launch's global IDs may start above 0."""
    dialects: tuple["Language", ...] = ()
    """Further languages that run on this one's devices."""

    @property
    def magic(self) -> str:
        """The name of its notebook cell magic."""
        return self.name

    def other_compiler(self, flags: Sequence[str]) -> str:
        """Returns the version of the compiler that builds with these flags, if the device's driver doesn't name it."""
        return ""

    def implicit_search(self) -> HeaderSearch:
        """Returns the header options that its compiler takes from the environment."""
        return ()

    def check_launch(self, launch: "Launch") -> None:
        """Raises `WorkbenchError` for a launch that this language can't express."""

    def epilogue(self, slots: Sequence["Slot"], calls: Sequence["Call"]) -> str:
        """Generated code to compile after the source."""
        return ""


def backend_languages() -> list[Language]:
    return [importlib.import_module(module).BACKEND for module in registry.BACKEND_MODULES]


def languages() -> list[Language]:
    return [language for backend in backend_languages() for language in (backend, *backend.dialects)]


def language_named(name: str) -> Language:
    known = {language.name: language for language in languages()}
    if name not in known:
        raise WorkbenchError(f"Unknown language '{name}': use {' or '.join(map(repr, known))}.")
    return known[name]


def source_suffixes() -> dict[str, Language]:
    return {suffix: language for language in languages() for suffix in language.suffixes}
