"""The search space in a T1 file, the tuning community's format for problems."""

from os import PathLike
from typing import Any

from workbench.kernel.constraints import Constraint
from workbench.kernel.documents import parse_json, read_text
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.expressions import Expression


def read_t1(path: str | PathLike[str]) -> tuple[dict[str, list[Any]], list[Constraint]]:
    """Returns each parameter's values, and the constraints."""

    def field(parent: Any, key: str, kinds: Any, owner: str) -> Any:
        value = parent.get(key) if isinstance(parent, dict) else None
        if not isinstance(value, kinds):
            raise WorkbenchError(f"'{path}' is not a T1 problem: {owner} has no usable '{key}'.")
        return value

    section = field(parse_json(read_text(path), path), "ConfigurationSpace", dict, "it")
    values = {}
    for parameter in field(section, "TuningParameters", list, "its ConfigurationSpace"):
        name = field(parameter, "Name", str, "a parameter")
        listed = field(parameter, "Values", str | list, f"the parameter {name!r}")
        if name in values:
            raise WorkbenchError(f"'{path}' lists the parameter {name!r} twice.")
        values[name] = _distinct(Expression(listed).as_list()) if isinstance(listed, str) else listed

    constraints = []
    for condition in field(section, "Conditions", list | None, "its ConfigurationSpace") or []:
        test = Expression(field(condition, "Expression", str, "a condition"))
        for name in test.names:
            if name not in values:
                raise WorkbenchError(f"In '{path}', the condition {test.text!r} names '{name}': no parameter.")
        constraints.append(Constraint(test, test.names, test.text, test.holds_for))
    return values, constraints


def _distinct(values: list[Any]) -> list[Any]:
    """Removes repeated values, as joined ranges often overlap."""
    return list(dict.fromkeys(values))
