"""Writes one or several devices' rules to a file, in the format that its name ends in."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from workbench.dispatch.export_c import as_c_header
from workbench.dispatch.export_json import as_json
from workbench.dispatch.export_python import as_python_module
from workbench.dispatch.rule import Rule
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.source import FilePath
from workbench.store.formats.exports import write_by_suffix

_WRITERS: dict[str, Callable[..., str]] = {".h": as_c_header, ".py": as_python_module, ".json": as_json}


def write_rules(rules: list[Rule], path: FilePath, *, by_device: bool) -> Path:
    """With `by_device`, the export takes a device's name, and the first rule serves those that it doesn't know."""
    first, devices = rules[0], [rule.device for rule in rules]
    for rule in rules:
        if (rule.name, rule.shape_types) != (first.name, first.shape_types):
            raise WorkbenchError(
                f"Rules in one file need the same kernel name and shape keys, but there are {_signature(first)} and "
                f"{_signature(rule)}."
            )
        if devices.count(rule.device) > 1:
            raise WorkbenchError(f"Two of the rules are for {rule.device!r}. Leave one out, or name them in a dict.")

    def content(write: Callable[..., str]) -> bytes:
        return write(rules, by_device=by_device).encode()

    return write_by_suffix(path, {suffix: partial(content, write) for suffix, write in _WRITERS.items()})


def _signature(rule: Rule) -> str:
    return f"{rule.name}({', '.join(f'{kind.__name__} {key}' for key, kind in rule.shape_types.items())})"
