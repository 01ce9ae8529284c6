"""Writes dispatch rules as JSON, and reads one back so that rules from several machines can be joined."""

import json
import math
from typing import Any

from workbench.dispatch.formulas import OPERATORS, Formula
from workbench.dispatch.launches import Fork, Launches, Sizes
from workbench.dispatch.rule import Rule, device_names
from workbench.dispatch.tree import Branch, Tree
from workbench.kernel.documents import parse_json, read_text
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.source import FilePath
from workbench.kernel.space import Space

_TYPES = {kind.__name__: kind for kind in (int, float, bool, str)}


def as_json(rules: list[Rule], *, by_device: bool) -> str:
    documents = list(map(_document, rules))
    whole = {"version": 1, "devices": device_names(rules), "fallback": 0, "rules": documents}
    return json.dumps(whole if by_device else documents[0], indent=2) + "\n"


def _document(rule: Rule) -> dict[str, Any]:
    def node(part: Any) -> Any:
        if isinstance(part, Branch | Fork):
            return {"if": part.test, "then": node(part.then), "else": node(part.otherwise)}
        if isinstance(part, tuple):
            return [vars(each) | {"local_bytes": dict(each.local_bytes)} for each in part]
        return part

    return {
        "version": 1,
        "name": rule.name,
        "device": rule.device,
        "shape": {key: kind.__name__ for key, kind in rule.shape_types.items()},
        "configs": rule.configs,
        "guards": rule.guards,
        "launches": list(map(node, rule.launches)),
        "tree": node(rule.tree.root),
        "fallbacks": rule.tree.fallbacks,
    }


def read_rule(path: FilePath) -> Rule:
    """Reads one device's rule. All of it is checked, since it will be written out as code."""
    document = parse_json(read_text(path), path)

    def formula(part: Any) -> Formula:
        match part:
            case ["shape", str(key)] if key in document["shape"]:
                return ("shape", key)
            case [str(symbol), left, right] if symbol in (*OPERATORS, "and", "or"):
                return (symbol, formula(left), formula(right))
            case int() | float() | str() if isinstance(part, str) or math.isfinite(part):
                return part
        raise ValueError(f"{str(part)[:60]} is not a formula")

    def tree(part: Any) -> Any:
        if isinstance(part, dict):
            return Branch(formula(part["if"]), tree(part["then"]), tree(part["else"]))
        return range(len(document["configs"])).index(part)

    def launches(part: Any) -> Launches:
        if isinstance(part, dict):
            return Fork(formula(part["if"]), launches(part["then"]), launches(part["else"]))
        return None if part is None else tuple(map(sizes, part))

    def sizes(part: Any) -> Sizes:
        items, group = (tuple(map(formula, part[key] or ())) for key in ("global_size", "local_size"))
        if len(items) > 3 or len(group) not in (0, len(items)):
            raise ValueError("a launch has the wrong number of dimensions")
        local = tuple((name, formula(size)) for name, size in part["local_bytes"].items())
        return Sizes(str(part["entry"]), items, group or None, local)

    try:
        count = len(document["configs"])
        if document["version"] != 1 or len(document["guards"]) != count or len(document["launches"]) not in (0, count):
            raise ValueError("it has another version, or lists of unequal length")
        return Rule(
            str(document["name"]),
            {key: _TYPES[kind] for key, kind in document["shape"].items()},
            Tree(tree(document["tree"]), tuple(tree(int(each)) for each in document["fallbacks"])),
            tuple(Space(**config)[0] for config in document["configs"]),
            tuple(map(formula, document["guards"])),
            str(document["device"]),
            tuple(map(launches, document["launches"])),
        )
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise WorkbenchError(f"'{path}' is not one device's rule, as dispatch.export writes it: {cause}.") from None
