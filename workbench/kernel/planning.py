"""From a variant to a job: evaluate its functions, and refuse what can't be passed to a kernel."""

import operator
import re
from collections import UserDict
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.kernel.arguments import Constant, InOut, Local, Out, Scratch, as_kernels_read_it
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.floats import float_info, widened
from workbench.kernel.kernel import Kernel, Launch, Variant
from workbench.kernel.keys import digest_of
from workbench.kernel.lambdas import named_parameters
from workbench.kernel.language import language_named
from workbench.kernel.plan import ArrayRef, Build, Call, Job, Plan, Role, Slot
from workbench.kernel.reference import call_reference, code_key

_BYTE = np.dtype(np.uint8)


class _Snapshots(UserDict[Any, Any]):
    """Keeps copies of the arrays that users' functions return, since a function may fill one array again and again."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[tuple[Any, ...], np.ndarray] = {}

    def __setitem__(self, point: Any, result: Any) -> None:
        self.data[point] = self._copied(result)

    def _copied(self, value: Any) -> Any:
        if isinstance(value, Out | InOut):
            return replace(value, **{name: self._copied(each) for name, each in vars(value).items()})
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            return value
        content = (digest_of(value), value.dtype, value.shape)
        if content not in self._copies:
            self._copies[content] = value.copy()
        return self._copies[content]


class Planner:
    """Makes jobs, reading each array once. Use a new one when arrays may have changed.

    Args:
        checking: False for a single job that is only to be run. Its arrays are then numbered, not hashed or copied.
    """

    def __init__(self, *, checking: bool = True) -> None:
        self._checking = checking
        self._computed: MutableMapping[Any, Any] = _Snapshots() if checking else {}
        self._refs: dict[int, tuple[object, ArrayRef]] = {}
        self._arrays: dict[str, np.ndarray] = {}
        self._references: dict[tuple[Any, ...], dict[str, np.ndarray]] = {}
        self._plausible: set[tuple[Slot, ...]] = set()

    @property
    def constants(self) -> list[Constant]:
        return [given for given, _ in self._refs.values() if isinstance(given, Constant)]

    def job(self, variant: Variant) -> Job:
        kernel, config = variant.kernel, variant.config
        arguments = self._arguments(variant)
        unshaped = any(
            isinstance(each, Out) and (each.shape is None or each.dtype is None) for each in arguments.values()
        )
        expected = self.reference_outputs(variant) if kernel.reference and (self._checking or unshaped) else {}
        slots = tuple(self._slot(variant, name, each, expected.get(name)) for name, each in arguments.items())
        if self._checking and (results := tuple(slot for slot in slots if slot.is_result)) not in self._plausible:
            _refuse_empty_proof(results, self._arrays)
            self._plausible.add(results)
        calls = tuple(call for launch in kernel.launches if (call := _call(kernel, config, launch)))
        epilogue = language_named(kernel.source.language).epilogue(slots, calls)
        build = Build(kernel.source, kernel.flags, _defines(kernel, config), epilogue)
        plan = Plan(build.key, slots, calls, code_key(kernel.reference) if kernel.reference else "")
        return Job(plan, build, {ref.digest: self._arrays[ref.digest] for ref in plan.arrays})

    def verdict(self, variant: Variant, outputs: Iterable[tuple[str, np.ndarray]]) -> str | None:
        """Runs the user's `verify=` on each named output, and returns why the first one fails, if any does."""
        for name, values in outputs:
            try:
                passed = self._arguments(variant)[name].verify(values)
                # A function of assertions returns nothing.
                if passed is not None and not np.all(passed):
                    return f"verify= of '{name}' returned false."
            except Exception as error:
                return f"verify= of '{name}' raised {type(error).__name__}: {error}"
        return None

    def reference_inputs(self, variant: Variant) -> dict[str, Any]:
        """The inputs and parameters that the kernel's `reference=` names."""
        if variant.kernel.reference is None:
            return {}
        known: dict[str, Any] = {}
        for name, argument in self._arguments(variant).items():
            given = self._value(variant, name, argument.initial) if isinstance(argument, InOut) else argument
            if isinstance(argument, InOut | np.ndarray | Constant):
                known[name] = self._refer(given, name)
            elif not isinstance(argument, Out | Local | Scratch):
                known[name] = given
        known |= variant.config
        return {name: known[name] for name in named_parameters(variant.kernel.reference, known, "reference=")}

    def reference_outputs(
        self, variant: Variant, changed: Mapping[str, np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        """What the kernel's `reference=` gives for its inputs, or with `changed` ones in their place."""
        reference, named = variant.kernel.reference, self.reference_inputs(variant)
        assert reference is not None
        shapes = {
            name: self._given_shape(variant, name, each)
            for name, each in self._arguments(variant).items()
            if isinstance(each, Out | InOut)
        }
        inputs = {
            name: each.among(self._arrays) if isinstance(each, ArrayRef) else each for name, each in named.items()
        }
        if changed:
            return call_reference(reference, inputs | dict(changed), shapes)
        point = (reference, *map(repr, named.values()), *shapes.items())
        if point not in self._references:
            self._references[point] = call_reference(reference, inputs, shapes)
        return self._references[point]

    def _arguments(self, variant: Variant) -> dict[str, Any]:
        return {name: self._value(variant, name, value) for name, value in variant.kernel.args.items()}

    def _value(self, variant: Variant, name: str, value: Any) -> Any:
        return variant.kernel.evaluate(value, variant.config, f"The argument '{name}'", self._computed)

    def _given_shape(self, variant: Variant, name: str, result: Out | InOut) -> tuple[int, ...] | None:
        if isinstance(result, Out) and (shape := self._value(variant, name, result.shape)) is not None:
            return _sizes(shape, f"The shape of '{name}'")
        array = self._value(variant, name, result.initial if isinstance(result, InOut) else result.expect)
        return None if array is None else self._refer(array, name).shape

    def _slot(self, variant: Variant, name: str, argument: Any, expected: np.ndarray | None) -> Slot:
        value_of = partial(self._value, variant, name)
        match argument:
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
                return self._result_slot(variant, name, argument, expected)
            case int() | float():
                example = "np.float32" if isinstance(argument, float) else "np.int32"
                raise WorkbenchError(f"The argument '{name}' needs a C type: write {example}({argument}), say.")
        raise WorkbenchError(
            f"The argument '{name}' is a {type(argument).__name__}. Pass a NumPy array or scalar, "
            "or wb.Out, wb.InOut, wb.Local, wb.Scratch or wb.Constant."
        )

    def _result_slot(self, variant: Variant, name: str, argument: Out | InOut, expected: np.ndarray | None) -> Slot:
        value_of = partial(self._value, variant, name)
        expect, truth = (
            None if array is None else self._refer(array, name)
            for array in (expected if argument.expect is None else value_of(argument.expect), value_of(argument.truth))
        )
        rtol, atol = (_tolerance(value_of(each), name) for each in (argument.rtol, argument.atol))
        if not (argument.verify is None or callable(argument.verify)):
            raise WorkbenchError(f"verify= of '{name}' must be a function of the output, such as `lambda y: ...`.")
        shape = self._given_shape(variant, name, argument)
        if isinstance(argument, InOut):
            initial = self._refer(value_of(argument.initial), name)
            slot = Slot(name, Role.IN_PLACE, initial.dtype, initial.shape, content=initial)
        else:
            dtype, padding = value_of(argument.dtype), value_of(argument.padding)
            if expect:
                shape, dtype = expect.shape if shape is None else shape, expect.dtype if dtype is None else dtype
            if shape is None or dtype is None:
                raise WorkbenchError(
                    f"The output '{name}' needs expect=, or the kernel a reference=. "
                    "To leave it unchecked, give shape= and dtype=."
                )
            padded = padding.padded_shape(shape) if padding else shape
            slot = Slot(name, Role.OUTPUT, _dtype(dtype, name), padded, padding=padding)
        for dtype in (slot.dtype, *(each.dtype for each in (expect, truth) if each)):
            if dtype.kind not in "biu" and not float_info(dtype):
                raise WorkbenchError(f"The output '{name}' has the type {dtype}; only numbers can be checked.")
        for reference in (expect, truth):
            if reference and reference.shape != shape:
                raise WorkbenchError(f"'{name}' has the shape {shape}, but its reference has {reference.shape}.")
        return replace(slot, expect=expect, truth=truth, rtol=rtol, atol=atol, verified=bool(argument.verify))

    def _refer(self, given: Any, name: str) -> ArrayRef:
        if id(given) not in self._refs:
            array = given.array if isinstance(given, Constant) else np.asarray(given)
            if array.dtype.hasobject:
                raise WorkbenchError(f"The argument '{name}' holds Python objects; a kernel needs numbers.")
            array = as_kernels_read_it(array)
            if isinstance(given, Constant):
                digest = given.digest
            else:
                digest = digest_of(array) if self._checking else str(len(self._refs))
            self._arrays[digest] = array
            # Holding on to `given` keeps its id from being reused.
            self._refs[id(given)] = (given, ArrayRef(digest, array.dtype, array.shape))
        return self._refs[id(given)][1]


def _refuse_empty_proof(results: tuple[Slot, ...], arrays: Mapping[str, np.ndarray]) -> None:
    """Refuses references that a kernel could match without computing anything."""
    weaknesses = []
    for slot in results:
        if not slot.expect or slot.verified or not slot.nbytes:
            return
        sizes = np.abs(widened(slot.expect.among(arrays)).reshape(-1)) if float_info(slot.expect.dtype) else None
        if sizes is not None and not np.isfinite(sizes).any():
            weaknesses.append(f"all of '{slot.name}' is NaN or infinite")
        elif slot.content and np.array_equal(slot.content.among(arrays), slot.expect.among(arrays)):
            weaknesses.append(f"'{slot.name}' is expected to stay as it is")
        elif (
            sizes is not None
            and sizes.size > 1
            and sizes.max() > 0
            and (sizes * (1 - (slot.rtol or 0))).max() <= (slot.atol or 0)
        ):
            weaknesses.append(f"the tolerance of '{slot.name}' would pass all zeros")
        else:
            return
    if weaknesses:
        raise WorkbenchError(
            f"The reference proves nothing: {', and '.join(weaknesses)}. Check the inputs, the reference and the "
            "tolerances; or to go unchecked, leave the reference out."
        )


def _dtype(value: Any, name: str) -> np.dtype:
    try:
        return np.dtype(value)
    except TypeError:
        raise WorkbenchError(
            f"The dtype of '{name}' is {value!r}, which NumPy doesn't know. Write np.float32, say."
        ) from None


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
