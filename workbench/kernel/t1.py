"""The search space in a T1 file, the tuning community's format for problems."""

from os import PathLike
from typing import Any

from workbench.kernel.constraints import Constraint
from workbench.kernel.documents import parse_json, read_text
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.expressions import Expression

_REQUIRED: Any = ...


class Section:
    """An object in a T1 file, whose errors name the file and the place. `owner` is what they call the object."""

    def __init__(self, content: Any, owner: str, path: str | PathLike[str]) -> None:
        self._content = content if isinstance(content, dict) else {}
        self._path = path
        self.owner = owner

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Section":
        return cls(parse_json(read_text(path), path), "it", path)

    def __contains__(self, key: str) -> bool:
        return self._content.get(key) is not None

    def get(self, key: str, kinds: Any, default: Any = _REQUIRED) -> Any:
        if key not in self and default is not _REQUIRED:
            return default
        if key not in self or not isinstance(self._content[key], kinds):
            raise self.unusable(key)
        return self._content[key]

    def choice(self, key: str, choices: tuple[str, ...], default: Any = _REQUIRED) -> str:
        value = self.get(key, str, default)
        if key in self and value not in choices:
            raise self.error(f"{self.owner} has the {key} {value!r}, and the workbench supports {', '.join(choices)}")
        return value

    def section(self, key: str) -> "Section":
        return Section(self.get(key, dict), f"its {key}", self._path)

    def sections(self, key: str, default: Any = ()) -> list["Section"]:
        listed = self.get(key, list, default)
        names = (each.get("Name") if isinstance(each, dict) else None for each in listed)
        return [
            Section(each, f"{name!r} in {key}" if name else f"item {number} of {key}", self._path)
            for number, (name, each) in enumerate(zip(names, listed, strict=True), 1)
        ]

    def unusable(self, key: str) -> WorkbenchError:
        return WorkbenchError(f"'{self._path}' is not a T1 problem: {self.owner} has no usable '{key}'.")

    def error(self, text: str) -> WorkbenchError:
        return WorkbenchError(f"In '{self._path}', {text}.")


def read_t1(path: str | PathLike[str]) -> tuple[dict[str, list[Any]], list[Constraint]]:
    """Returns each parameter's values, and the constraints."""
    section = Section.read(path).section("ConfigurationSpace")
    values = {}
    for parameter in section.sections("TuningParameters", _REQUIRED):
        name, listed = parameter.get("Name", str), parameter.get("Values", str | list)
        if name in values:
            raise WorkbenchError(f"'{path}' lists the parameter {name!r} twice.")
        values[name] = _distinct(Expression(listed).as_list()) if isinstance(listed, str) else listed

    constraints = []
    for condition in section.sections("Conditions"):
        test = Expression(condition.get("Expression", str))
        for name in test.names:
            if name not in values:
                raise section.error(f"the condition {test.text!r} names '{name}': no parameter")
        constraints.append(Constraint(test, test.names, test.text, test.holds_for))
    return values, constraints


def _distinct(values: list[Any]) -> list[Any]:
    """Removes repeated values, as joined ranges often overlap."""
    return list(dict.fromkeys(values))
