"""Builds dataclasses from parsed JSON, checking each value against its field's annotation."""

from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

Decoded = TypeVar("Decoded")


def decode(kind: type[Decoded], values: Any) -> Decoded:
    """Returns an instance of the dataclass `kind`. Unknown fields are ignored; a bad value raises `ValueError`."""
    known, converters = {}, _field_converters(cast(Hashable, kind))
    for name, value in _checked(dict, values).items():
        if convert := converters.get(name):
            try:
                known[name] = convert(value)
            except ValueError as error:
                raise ValueError(f"its '{name}' {error}") from None
    try:
        return kind(**known)
    except TypeError as error:
        raise ValueError(f"it lacks {str(error).rpartition(': ')[2]}") from None


@cache
def _field_converters(kind: Any) -> dict[str, Callable[[Any], Any]]:
    hints = get_type_hints(kind)
    return {each.name: _converter(hints[each.name]) for each in fields(kind) if each.init}


def _converter(hint: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return partial(_one_of, arguments)
    if origin in (Union, UnionType):
        others = [each for each in arguments if each is not NoneType]
        convert = _converter(others[0] if len(others) == 1 else Any)
        return lambda value: None if value is None else convert(value)
    if origin in (tuple, list, frozenset):
        convert = _converter(arguments[0] if set(arguments[1:]) <= {..., arguments[0]} else Any)
        return lambda value: origin(map(convert, _checked(list, value)))
    if origin is dict:
        convert = _converter(arguments[1])
        return lambda value: {key: convert(item) for key, item in _checked(dict, value).items()}
    if isinstance(hint, type) and is_dataclass(hint):
        return partial(decode, hint)
    return partial(_checked, hint) if hint in (bool, int, float, str) else lambda value: value


def _checked(kind: type, value: Any) -> Any:
    if type(value) is kind or (kind is float and type(value) is int and abs(value) < 1e300):
        return value
    raise ValueError(f"has {repr(value)[:40]} where the type must be {kind.__name__}")


def _one_of(choices: tuple[Any, ...], value: Any) -> Any:
    if value not in choices:
        raise ValueError(f"has {repr(value)[:40]} in place of one of {', '.join(map(str, choices))}")
    return value
