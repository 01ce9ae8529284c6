"""From a variant to a job: evaluate its functions, and refuse what can't be passed to a kernel."""

import operator
import re
from collections import UserDict
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from workbench.kernel.arguments import (
    Alias,
    Constant,
    Image,
    InOut,
    Local,
    Out,
    Sampler,
    Scratch,
    aliased_part,
    as_kernels_read_it,
    is_vector,
)
from workbench.kernel.defines import Defines, as_text, instantiated, macro_name, without_defines
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.floats import float_info
from workbench.kernel.images import ImageLayout
from workbench.kernel.kernel import Kernel, Launch, Variant
from workbench.kernel.keys import digest_of
from workbench.kernel.lambdas import named_parameters
from workbench.kernel.language import language_named
from workbench.kernel.plan import ArrayRef, Build, Call, Job, Place, Plan, Role, Slot
from workbench.kernel.reference import call_reference, code_key, refuse_empty_proof
from workbench.kernel.structs import fields

_BYTE = np.dtype(np.uint8)
_SHARED_IF_REPEATED = (np.ndarray, Constant, Out, InOut, Image)


@dataclass(frozen=True)
class _AliasedInput:
    """What `reference=` gets for an alias: the input `target`, or a flat array of its elements from the offset on."""

    target: str
    content: ArrayRef
    offset: int


class _Snapshots(UserDict[Any, Any]):
    """Keeps copies of the arrays that users' functions return, since a function may fill one array again and again."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[tuple[Any, ...], np.ndarray] = {}

    def __setitem__(self, point: Any, result: Any) -> None:
        self.data[point] = self._copied(result)

    def _copied(self, value: Any) -> Any:
        if isinstance(value, Out | InOut | Image):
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
        slots = self._slots(variant, arguments, expected)
        if self._checking and (results := tuple(slot for slot in slots if slot.is_result)) not in self._plausible:
            refuse_empty_proof(results, self._arrays)
            self._plausible.add(results)
        fixed = {name: kernel.evaluate(value, config, f"The define {name}") for name, value in kernel.defines.items()}
        texts = as_text({**config, **dict.fromkeys(kernel.launch_only), **fixed})
        calls = tuple(call for launch in kernel.launches if (call := _call(kernel, config, launch, texts)))
        language = language_named(kernel.source.language)
        epilogue, compiler = language.epilogue(slots, calls), language.other_compiler(kernel.flags)
        flags = without_defines(kernel.flags, set(map(macro_name, texts)))
        build = Build(kernel.source, flags, _defines(kernel, texts), epilogue, compiler)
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
        arguments = self._arguments(variant)
        for name, argument in arguments.items():
            given = self._value(variant, name, argument.initial) if isinstance(argument, InOut) else argument
            if isinstance(argument, InOut | np.ndarray | Constant):
                known[name] = self._refer(given, name)
            elif not isinstance(argument, Out | Local | Scratch | Alias):
                known[name] = given
        for name in (name for name, argument in arguments.items() if isinstance(argument, Alias)):
            target, offset = self._aliased(variant, name, arguments)
            if target in known:
                known[name] = _AliasedInput(target, known[target], offset)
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
        for name, each in named.items():
            if isinstance(each, _AliasedInput):
                whole = (changed or {}).get(each.target, each.content.among(self._arrays))
                inputs[name] = aliased_part(whole, each.offset)
        if changed:
            return call_reference(reference, inputs | dict(changed), shapes)
        point = (reference, *map(repr, named.values()), *shapes.items())
        if point not in self._references:
            self._references[point] = call_reference(reference, inputs, shapes)
        return self._references[point]

    def _arguments(self, variant: Variant) -> dict[str, Any]:
        """Each argument's value, or for an image its content's. An object that is given again becomes an `Alias`."""
        arguments: dict[str, Any] = {}
        first_names: dict[int, str] = {}
        for name, given in variant.kernel.args.items():
            value = self._value(variant, name, given)
            if is_vector(value):
                value = value[()]
            elif isinstance(given, _SHARED_IF_REPEATED) and first_names.setdefault(id(given), name) != name:
                value = Alias(first_names[id(given)])
            elif isinstance(value, Image):
                value = self._value(variant, name, value.content)
                if not isinstance(value, np.ndarray | Constant | Out | InOut):
                    raise WorkbenchError(f"The image '{name}' must hold an array, wb.Constant, wb.Out or wb.InOut.")
            arguments[name] = value
        return arguments

    def _aliased(self, variant: Variant, name: str, arguments: Mapping[str, Any]) -> tuple[str, int]:
        """Follows an alias to the argument that has the memory, and returns that one's name and the offset."""
        target, offset = name, 0
        for _ in arguments:
            if isinstance(alias := arguments.get(target), Alias):
                offset += sum(_sizes(self._value(variant, name, alias.offset), f"The offset of '{name}'"))
                target = alias.name
        if not isinstance(arguments.get(target), np.ndarray | Constant | Out | InOut | Scratch):
            raise WorkbenchError(f"The alias '{name}' names {target!r}, which is no array, output or scratch in args.")
        return target, offset

    def _slots(
        self, variant: Variant, arguments: Mapping[str, Any], expected: Mapping[str, np.ndarray]
    ) -> tuple[Slot, ...]:
        slots = {}
        for name, argument in arguments.items():
            if not isinstance(argument, Alias):
                slots[name] = self._slot(variant, name, argument, expected.get(name))
                if isinstance(image := self._value(variant, name, variant.kernel.args[name]), Image):
                    slots[name] = _as_image(slots[name], image)
        for name in arguments.keys() - slots.keys():
            target, offset = self._aliased(variant, name, arguments)
            owner = slots[target]
            if offset and (owner.image or offset >= owner.nbytes):
                limit = "is an image, which has no offsets" if owner.image else f"has only {owner.nbytes:,} bytes"
                raise WorkbenchError(f"The alias '{name}' starts at byte {offset:,}, but '{target}' {limit}.")
            slots[name] = Slot(name, Role.ALIAS, owner.dtype, place=Place(list(arguments).index(target), offset))
        return tuple(slots[name] for name in arguments)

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
            case Sampler():
                return Slot(name, Role.SAMPLER, _BYTE, sampler=argument)
            case None:
                return Slot(name, Role.NULL, _BYTE)
            case int() | float():
                example = "float32" if isinstance(argument, float) else "int32" if abs(argument) < 2**31 else "int64"
                raise WorkbenchError(f"The argument '{name}' needs a C type: write np.{example}({argument}), say.")
        raise WorkbenchError(
            f"The argument '{name}' is a {type(argument).__name__}. Pass a NumPy array or scalar, None, "
            "or wb.Out, wb.InOut, wb.Local, wb.Scratch, wb.Constant, wb.Image, wb.Sampler or wb.Alias."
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
        _require_numbers(name, [slot.dtype, *(each.dtype for each in (expect, truth) if each)])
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


def _as_image(slot: Slot, image: Image) -> Slot:
    if image.normalized and slot.is_result and (slot.rtol, slot.atol) == (None, None):
        slot = replace(slot, rtol=0.0, atol=1.0)  # OpenCL leaves the rounding to the device
    return replace(slot, image=ImageLayout.of(slot.name, image, slot.shape, slot.dtype))


def _require_numbers(name: str, dtypes: Sequence[np.dtype]) -> None:
    """Refuses an output, or its references, unless they hold numbers or structs with the same numeric fields."""
    layouts = [fields(np.empty(0, dtype)) for dtype in dtypes]
    for dtype, layout in zip(dtypes, layouts, strict=True):
        if not layout or not all(each.dtype.kind in "biu" or float_info(each.dtype) for each in layout.values()):
            raise WorkbenchError(f"The output '{name}' has the type {dtype}; only numbers can be checked.")
        if [(path, each.shape) for path, each in layout.items()] != [(p, e.shape) for p, e in layouts[0].items()]:
            raise WorkbenchError(f"'{name}' has the type {dtypes[0]}, but its reference has other fields: {dtype}.")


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


def _call(kernel: Kernel, config: Mapping[str, Any], launch: Launch, texts: Mapping[str, str]) -> Call | None:
    """The launch under `config`, or None if it is skipped."""
    if not kernel.evaluate(launch.when, config, f"when= of {launch.entry}"):
        return None
    names, entry = list(kernel.args), instantiated(launch.entry, texts)
    slots = tuple(map(names.index, names if launch.args is None else launch.args))
    if launch.global_size is None:
        return Call(entry, slots)
    global_role, local_role = f"The global size of {launch.entry}", f"The local size of {launch.entry}"
    items = _sizes(kernel.evaluate(launch.global_size, config, global_role), global_role)
    if not 1 <= len(items) <= 3:
        raise WorkbenchError(f"{global_role} is {items}; a launch has one to three dimensions.")
    if 0 in items:
        return None

    def per_dimension(given: Any, role: str) -> tuple[int, ...] | None:
        sizes = None if (value := kernel.evaluate(given, config, role)) is None else _sizes(value, role)
        if sizes is not None and len(sizes) != len(items):
            raise WorkbenchError(f"{role} is {sizes}, but the global size {items} has other dimensions.")
        return sizes

    group = per_dimension(launch.local_size, local_role)
    offset = per_dimension(launch.global_offset, f"The global offset of {launch.entry}")
    if group and launch.round_up:
        items = tuple(count + -count % (size or 1) for count, size in zip(items, group, strict=True))
    return Call(entry, slots, items, group, offset if any(offset or ()) else None)


def _defines(kernel: Kernel, texts: Mapping[str, str]) -> Defines:
    """Leaves out the macros that can't change the build, and those that are passed as template arguments."""
    source, elsewhere = kernel.source, " ".join([*texts.values(), *kernel.flags])
    arguments = {word for launch in kernel.launches for word in re.findall(r"\w+", launch.entry.partition("<")[2])}
    withheld = arguments and arguments & source.template_parameters
    used = (head for head in texts if source.may_use(macro_name(head)) or macro_name(head) in elsewhere)
    return tuple(sorted((head, texts[head]) for head in used if head not in withheld))
