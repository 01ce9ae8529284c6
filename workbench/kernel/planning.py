"""From a variant to a job: evaluate its functions, and refuse what can't be passed to a kernel."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.kernel.arguments import Constant, InOut, Local, Out, Scratch, as_kernels_read_it
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Launch, Variant
from workbench.kernel.keys import digest_of
from workbench.kernel.language import language_named
from workbench.kernel.plan import ArrayRef, Build, Call, Job, Plan, Role, Slot

_BYTE = np.dtype(np.uint8)


class Planner:
    """Makes jobs, reading each array once. Use a new one when arrays may have changed."""

    def __init__(self, identify: Callable[[np.ndarray], str] = digest_of) -> None:
        self._identify = identify
        self._refs: dict[int, tuple[object, ArrayRef]] = {}
        self._arrays: dict[str, np.ndarray] = {}

    @property
    def constants(self) -> list[Constant]:
        return [given for given, _ in self._refs.values() if isinstance(given, Constant)]

    def job(self, variant: Variant) -> Job:
        kernel, config = variant.kernel, variant.config
        slots = tuple(self._slot(kernel, config, name) for name in kernel.args)
        calls = tuple(call for launch in kernel.launches if (call := _call(kernel, config, launch)))
        epilogue = language_named(kernel.source.language).epilogue(slots, calls)
        build = Build(kernel.source, kernel.flags, _defines(kernel, config), epilogue)
        plan = Plan(build.key, slots, calls)
        return Job(plan, build, {ref.digest: self._arrays[ref.digest] for ref in plan.arrays})

    def _slot(self, kernel: Kernel, config: Mapping[str, Any], name: str) -> Slot:
        value_of = partial(kernel.evaluate, config=config, role=f"The argument '{name}'")
        match argument := value_of(kernel.args[name]):
            case np.generic():
                return Slot(name, Role.SCALAR, argument.dtype, scalar=argument.tobytes())
            case np.ndarray() | Constant():
                content = self._refer(argument, name)
                resident = isinstance(argument, Constant)
                return Slot(name, Role.INPUT, content.dtype, content.shape, content=content, resident=resident)
            case Local() | Scratch():
                role = Role.LOCAL if isinstance(argument, Local) else Role.SCRATCH
                return Slot(name, role, _BYTE, _sizes(value_of(argument.nbytes), f"The size of '{name}'"))
            case Out() | InOut():
                return self._result_slot(name, argument, value_of)
            case int() | float():
                example = "np.float32" if isinstance(argument, float) else "np.int32"
                raise WorkbenchError(f"The argument '{name}' needs a C type: write {example}({argument}), say.")
        raise WorkbenchError(
            f"The argument '{name}' is a {type(argument).__name__}. Pass a NumPy array or scalar, "
            "or wb.Out, wb.InOut, wb.Local, wb.Scratch or wb.Constant."
        )

    def _result_slot(self, name: str, argument: Out | InOut, value_of: Callable[[Any], Any]) -> Slot:
        expect, truth = (
            None if array is None else self._refer(array, name)
            for array in (value_of(argument.expect), value_of(argument.truth))
        )
        rtol, atol = (_tolerance(value_of(each), name) for each in (argument.rtol, argument.atol))
        if isinstance(argument, InOut):
            initial = self._refer(value_of(argument.initial), name)
            slot = Slot(name, Role.IN_PLACE, initial.dtype, initial.shape, content=initial)
            shape = initial.shape
        else:
            given_shape, given_dtype = value_of(argument.shape), value_of(argument.dtype)
            if expect is None and (given_shape is None or given_dtype is None):
                raise WorkbenchError(f"The output '{name}' needs expect=, or shape= and dtype= to go unchecked.")
            dtype = expect.dtype if expect and given_dtype is None else np.dtype(given_dtype)
            shape = expect.shape if expect and given_shape is None else _sizes(given_shape, f"'{name}''s shape")
            padding = value_of(argument.padding)
            slot = Slot(name, Role.OUTPUT, dtype, padding.padded_shape(shape) if padding else shape, padding=padding)
        if slot.dtype.kind not in "biufc":
            raise WorkbenchError(f"The output '{name}' has the type {slot.dtype}; only numbers can be checked.")
        for reference in (expect, truth):
            if reference and reference.shape != shape:
                raise WorkbenchError(f"'{name}' has the shape {shape}, but its reference has {reference.shape}.")
        return replace(slot, expect=expect, truth=truth, rtol=rtol, atol=atol)

    def _refer(self, given: Any, name: str) -> ArrayRef:
        if id(given) not in self._refs:
            array = given.array if isinstance(given, Constant) else np.asarray(given)
            if array.dtype.hasobject:
                raise WorkbenchError(f"The argument '{name}' holds Python objects; a kernel needs numbers.")
            array = as_kernels_read_it(array)
            digest = given.digest if isinstance(given, Constant) else self._identify(array)
            self._arrays[digest] = array
            # Holding on to `given` keeps its id from being reused.
            self._refs[id(given)] = (given, ArrayRef(digest, array.dtype, array.shape))
        return self._refs[id(given)][1]


def _tolerance(value: Any, name: str) -> float | None:
    if value is not None and not (isinstance(value, int | float | np.number) and 0 <= value < np.inf):
        raise WorkbenchError(f"A tolerance of '{name}' is {value!r}; it must be a finite number from 0 up.")
    return None if value is None else float(value)


def _sizes(value: Any, role: str) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, value if np.iterable(value) else [value]))
    except TypeError:
        raise WorkbenchError(f"{role} is {value!r}; it must be whole numbers. Divide with //.") from None
    if min(sizes, default=0) < 0:
        raise WorkbenchError(f"{role} is {value!r}; it can't be negative.")
    return sizes


def _call(kernel: Kernel, config: Mapping[str, Any], launch: Launch) -> Call | None:
    """The launch under `config`, or None if it is skipped."""
    if not kernel.evaluate(launch.when, config, f"when= of {launch.entry}"):
        return None
    names = list(kernel.args)
    slots = tuple(map(names.index, names if launch.args is None else launch.args))
    if launch.global_size is None:
        return Call(launch.entry, slots)
    global_role, local_role = f"The global size of {launch.entry}", f"The local size of {launch.entry}"
    items = _sizes(kernel.evaluate(launch.global_size, config, global_role), global_role)
    if not 1 <= len(items) <= 3:
        raise WorkbenchError(f"{global_role} is {items}; a launch has one to three dimensions.")
    if 0 in items:
        return None
    local_size = kernel.evaluate(launch.local_size, config, local_role)
    if local_size is None:
        return Call(launch.entry, slots, items)
    group = _sizes(local_size, local_role)
    if len(group) != len(items):
        raise WorkbenchError(f"{local_role} is {group}, but the global size {items} has other dimensions.")
    rounded = tuple(count + -count % (size or 1) for count, size in zip(items, group, strict=True))
    return Call(launch.entry, slots, rounded, group)


def _defines(kernel: Kernel, config: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    fixed = {name: kernel.evaluate(value, config, f"The define {name}") for name, value in kernel.defines.items()}
    texts = {
        name: str(int(value) if isinstance(value, bool | np.bool_) else value)
        for name, value in {**config, **fixed}.items()
        if value is not None
    }
    for name, text in texts.items():
        if re.search(r"[\n\r\0]|\\$", text):
            raise WorkbenchError(f"The value of {name}, {text!r}, must stay on one line to be a define.")
    elsewhere = " ".join([*texts.values(), *kernel.flags])
    return tuple(sorted(item for item in texts.items() if kernel.source.may_use(item[0]) or item[0] in elsewhere))
