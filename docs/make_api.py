"""Writes docs/api.md from the docstrings of the public names, with pdoc: `python docs/make_api.py`."""

import importlib
import inspect
import re
from pathlib import Path

import pdoc.doc
import pdoc.docstrings

import workbench as wb

INTRODUCTION = "# API reference\n\nEvery public name in `workbench`. `python docs/make_api.py` writes this page."


def sections(item: pdoc.doc.Doc, name: str, level: int) -> list[str]:
    """Returns the Markdown for a name, and for its public members."""
    text = re.sub(r"^#{6} (.*)", r"**\1**\n", pdoc.docstrings.google(item.docstring), flags=re.MULTILINE)
    called = item.members.get("__init__") if isinstance(item, pdoc.doc.Class) else item
    found = [f"{'#' * level} `{name}`"]
    if isinstance(called, pdoc.doc.Function) and called.signature.parameters:
        plain = [each.replace(annotation=each.empty) for each in called.signature.parameters.values()]
        signature = inspect.Signature([each for each in plain if each.name not in ("self", "cls")])
        found.append(f"```text\n{name}{signature}\n```".replace("Ellipsis", "...").replace("<factory>", "..."))
    found.append(text.strip())
    members = item.members if isinstance(item, pdoc.doc.Namespace) else {}
    if isinstance(item, pdoc.doc.Module) and not members:
        members = reexported(item.source)
    for member in members.values():
        ours = member.taken_from[0].startswith("workbench") and not member.name.startswith("_")
        if ours and member.docstring and "@private" not in member.docstring:
            found += sections(member, f"{name}.{member.name}", level + 1)
    return found


def reexported(source: str) -> dict[str, pdoc.doc.Doc]:
    """Finds each name of a `from module import name as name` where it is defined, which pdoc doesn't do itself."""
    found: dict[str, pdoc.doc.Doc] = {}
    for relative, name in re.findall(r"^from (\S+) import (\w+) as", source, re.MULTILINE):
        module = importlib.import_module(relative, "workbench")
        if hasattr(module, "__path__"):  # a package, from which only modules are taken
            found[name] = pdoc.doc.Module.from_name(f"{module.__name__}.{name}")
        else:
            found[name] = pdoc.doc.Module(module).members[name]
    return found


if __name__ == "__main__":
    public = reexported(Path(wb.__file__).with_suffix(".pyi").read_text())
    items = sorted(public.items(), key=lambda item: item[0].casefold())
    blocks = [block for name, item in items for block in sections(item, name, 2)]
    Path(__file__).with_name("api.md").write_text("\n\n".join([INTRODUCTION, *filter(None, blocks)]) + "\n")
