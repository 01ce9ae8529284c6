"""Runs a user's kernel function with symbols for its shape, to find how its space depends on the shape.

A space can depend on the shape outside its constraints: through a flag computed beforehand, an `if`, or a `raise`.
No sample of shapes is sure to reveal that, so the function itself is traced. The user's own Python runs as it is.
A library call or object that a symbol reaches, such as an array, becomes opaque: a value that nothing is known of.
"""

import builtins
import dis
import inspect
import itertools
import math
import operator
import sysconfig
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from workbench.dispatch.formulas import Formula
from workbench.dispatch.tracing import UNKNOWN_TEXT, Symbol, text_allowed, trace
from workbench.kernel.arguments import Local
from workbench.kernel.kernel import Kernel, Launch
from workbench.kernel.lambdas import named_parameters
from workbench.kernel.source import Source
from workbench.kernel.space import Config, Space

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = (sysconfig.get_path("stdlib"), str(_PACKAGE))
_PLAIN = (type(None), bool, int, float, str, range, np.number, np.bool_, np.dtype, Symbol, Space)
# These do nothing to a symbol but compare it, add it or hold it.
_TRANSPARENT = {"abs", "all", "any", "bool", "dict", "enumerate", "list", "max", "min", "sum", "tuple", "zip"}
_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHER_OPERATIONS = "lt le gt ge eq ne neg pos abs invert getitem setitem call"


def legal_shapes(make_kernel: Callable[..., Kernel], symbols: Mapping[str, Any], config: Config) -> Formula:
    """Returns a condition under which `make_kernel` surely succeeds with `config` in its space.

    Raises `Untraceable` if the space depends on something that can't be followed.
    """

    def holds() -> bool:
        if (kernel := rehearsed(make_kernel, symbols)) is None:
            return False
        space = kernel.space
        if any(value not in space.values.get(name, ()) for name, value in config.items()):
            return False
        return all(each.test(**{name: config[name] for name in each.names}) for each in space.constraints)

    return trace(holds)


def rehearsed(make_kernel: Callable[..., Kernel], symbols: Mapping[str, Any]) -> "_KernelSketch | None":
    """Runs `make_kernel` down the branch that is being traced. Returns None if it refuses those shapes."""
    token = text_allowed.set(True)
    try:
        kernel = _Rehearsal().call(make_kernel, **symbols)
    except (AttributeError, TypeError):
        raise
    except Exception:
        return None
    finally:
        text_allowed.reset(token)
    if not isinstance(kernel, _KernelSketch) or not isinstance(kernel.space, Space):
        raise TypeError("the kernel's space passes through code that can't be traced")
    return kernel


class _Opaque:
    """A value computed from the shape in an unknown way. A branch on it must hold both ways."""

    __array_ufunc__ = None  # so that NumPy leaves arithmetic to this class

    def __init__(self, rehearsal: "_Rehearsal") -> None:
        self.__dict__["_rehearsal"] = rehearsal

    def __getattr__(self, name: str) -> "_Opaque":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        pass

    def __bool__(self) -> bool:
        return bool(Symbol(("unknown", next(self._rehearsal.unknowns)), int))  # type: ignore[call-overload]

    def __iter__(self) -> Any:
        raise TypeError("a value computed from the shape is iterated over")

    def __repr__(self) -> str:
        return UNKNOWN_TEXT

    def __format__(self, specification: str) -> str:
        return UNKNOWN_TEXT

    __hash__ = None  # type: ignore[assignment]


for _name in (*_OPERATORS.split(), *(f"r{each}" for each in _OPERATORS.split()), *_OTHER_OPERATIONS.split()):
    setattr(_Opaque, f"__{_name}__", lambda self, *arguments, **keywords: self)


class _Outside:
    """A module, function or object that the traced code uses, wrapped so that no symbol gets into it."""

    def __init__(self, value: Any, rehearsal: "_Rehearsal") -> None:
        self._value, self._rehearsal = value, rehearsal

    def __getattr__(self, name: str) -> Any:
        return self._rehearsal.wrapped(getattr(self._value, name))

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._rehearsal.call(self._value, *arguments, **keywords)

    def __eq__(self, other: object) -> Any:
        return self._rehearsal.call(operator.eq, self._value, other)

    def __truediv__(self, other: object) -> Any:
        return self._rehearsal.call(operator.truediv, self._value, other)  # as for a Path

    def __or__(self, other: object) -> Any:
        return self._rehearsal.call(operator.or_, self._value, other)  # as for a union of types

    def __getitem__(self, key: object) -> Any:
        return self._rehearsal.call(operator.getitem, self._value, key)

    def __enter__(self) -> Any:
        return self._rehearsal.wrapped(self._value.__enter__())

    def __exit__(self, *error: object) -> None:
        self._value.__exit__(None, None, None)  # so that it can't hide why the tracing stopped

    def __iter__(self) -> Any:
        return map(self._rehearsal.wrapped, self._value)

    def __hash__(self) -> int:
        return hash(self._value)

    def __bool__(self) -> bool:
        return bool(self._value)

    def __repr__(self) -> str:
        return str(self._value)


class _KernelSketch:
    """Stands for a `Kernel`, with the constructor's options as they were given."""

    def __init__(self, options: dict[str, Any], rehearsal: "_Rehearsal") -> None:
        self.options, self._rehearsal = options, rehearsal
        self.space = Space() if options.get("space") is None else options["space"]

    def evaluate(self, value: Any, config: Config) -> Any:
        """Returns an option's value, or if it is a function, its result for `config`."""
        value = _unwrapped(value)
        if not callable(value) or isinstance(value, _Opaque):
            return value
        given = {name: config[name] for name in named_parameters(value, config, "A size")}
        return _unwrapped(self._rehearsal.call(value, **given))

    def where(self, test: Callable[..., Any]) -> "_KernelSketch":
        return self.replace(space=self.space.where(test))

    def replace(self, **changes: Any) -> "_KernelSketch":
        return _KernelSketch(
            self.options | ({"launches": ()} if changes.get("entry") else {}) | changes, self._rehearsal
        )

    def with_shape(self, _: Any) -> "_KernelSketch":
        return self

    with_source = with_shape


class _Rehearsal:
    """One run of the kernel function, down one set of branches."""

    def __init__(self) -> None:
        self.unknowns = itertools.count()
        self._copies: dict[FunctionType, FunctionType] = {}
        self._builtins = {
            name: value if name in _TRANSPARENT or _is_exception(value) else self.wrapped(value)
            for name, value in vars(builtins).items()
        }
        self._builtins |= {"__import__": lambda *given: self.wrapped(__import__(*given)), "print": lambda *_, **__: 0}

    def wrapped(self, value: Any) -> Any:
        if isinstance(value, Kernel):
            options = {name: getattr(value, name) for name in ("space", "entry", "args", "global_size", "local_size")}
            return _KernelSketch(options | {"launches": () if value.entry else value.launches}, self)
        if isinstance(value, np.ndarray):
            return _Opaque(self)
        if type(value) in (tuple, list, set, frozenset):
            return type(value)(map(self.wrapped, value))
        if type(value) is dict:
            return {key: self.wrapped(item) for key, item in value.items()}
        kept = isinstance(value, (*_PLAIN, _Opaque, _Outside, _KernelSketch)) or _is_exception(value)
        return value if kept else _Outside(value, self)

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        function = _unwrapped(function)
        if function is Kernel:
            return _KernelSketch(dict(zip(("source", "entry"), arguments, strict=False)) | keywords, self)
        if function is Launch or function is Local:  # These only hold what they are given.
            return function(*arguments, **keywords)
        if (function is math.ceil or function is math.floor) and _is_whole_quotient(*arguments):
            return function(*arguments)
        if isinstance(function, partial):
            bound = self.wrapped([*function.args, function.keywords])
            return self.call(function.func, *bound[:-1], *arguments, **bound[-1] | keywords)
        if isinstance(function, MethodType) and _is_users(function.__func__):
            return self.call(function.__func__, self.wrapped(function.__self__), *arguments, **keywords)
        if hasattr(function, "cache_clear") and not isinstance(function, MethodType):
            return self.call(function.__wrapped__, *arguments, **keywords)
        if (function is int or function is isinstance) and (known := _on_symbol(function, *arguments)) is not None:
            return known
        if getattr(function, "__self__", None) is Source:
            return _Opaque(self)
        if _is_users(function):
            try:
                return self._copy(function)(*arguments, **keywords)
            except (AttributeError, TypeError):
                # It needs real values, as one that computes a reference does. That is safe to pass over unless it
                # might have gone on to refuse the shape.
                if _may_raise(function.__code__):
                    raise
                return _Opaque(self)
        # Random numbers are opaque, so that no large array is made and no generator is advanced.
        is_random = isinstance(getattr(function, "__self__", None), np.random.Generator | np.random.RandomState)
        if is_random or _holds_unknown([arguments, keywords]):
            return _Opaque(self)
        return self.wrapped(function(*_unwrapped(arguments), **_unwrapped(keywords)))

    def _copy(self, function: FunctionType) -> FunctionType:
        """The same code, with all that it can reach wrapped."""
        if function.__globals__.get("__builtins__") is self._builtins:
            return function
        if function not in self._copies:
            names = _global_names(function.__code__) & function.__globals__.keys()
            scope = {name: self.wrapped(function.__globals__[name]) for name in names}
            cells = tuple(CellType(self.wrapped(cell.cell_contents)) for cell in function.__closure__ or ())
            copy = FunctionType(function.__code__, scope | {"__builtins__": self._builtins}, closure=cells)
            copy.__defaults__ = self.wrapped(function.__defaults__)
            copy.__kwdefaults__ = self.wrapped(function.__kwdefaults__)
            self._copies[function] = copy
        return self._copies[function]


def _on_symbol(function: Any, value: Any = None, *others: Any) -> Any:
    """The result of `int(symbol)` or `isinstance(symbol, ...)`, where the symbol's type settles it."""
    if isinstance(value, _KernelSketch) and function is isinstance:
        return issubclass(Kernel, _unwrapped(others[0]))
    if not isinstance(value, Symbol):
        return None
    if function is isinstance:
        return issubclass(value.kind, _unwrapped(others[0]))
    return value if function is int and value.kind is int else None


def _is_whole_quotient(value: Any) -> bool:
    return isinstance(value, Symbol) and value.whole_quotient is not None


def _is_users(function: Any) -> bool:
    if not inspect.isfunction(function):
        return False
    file = function.__code__.co_filename
    is_ours = file.startswith((str(_PACKAGE / "operators"), str(_PACKAGE / "present")))
    return is_ours or not (file.startswith((*_LIBRARIES, "<frozen")) or "-packages" in file)


def _is_exception(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


def _may_raise(code: Any) -> bool:
    return any(each.opname == "RAISE_VARARGS" for each in dis.get_instructions(code))


def _global_names(code: Any) -> set[str]:
    return set(code.co_names).union(*(_global_names(each) for each in code.co_consts if inspect.iscode(each)))


def _holds_unknown(value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(map(_holds_unknown, value.values() if isinstance(value, dict) else value))
    if isinstance(value, str):
        return UNKNOWN_TEXT in value
    # A function that the traced code made may hold symbols.
    return isinstance(value, Symbol | _Opaque | _KernelSketch | FunctionType)


def _unwrapped(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_unwrapped, value))
    if type(value) is dict:
        return {key: _unwrapped(item) for key, item in value.items()}
    return value._value if isinstance(value, _Outside) else value
