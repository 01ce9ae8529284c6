"""Cross-checks configurations that passed on the given inputs: on derived inputs, and against each other.

This runs in the caller, where a user's `reference=` is, and has the launches made next to the device.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from workbench.backends.backend import backend_for
from workbench.devices.session import DeviceSession
from workbench.kernel.derived_inputs import Derivation, choose_derivations, derive
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.floats import float_info, widened
from workbench.kernel.kernel import Variant
from workbench.kernel.keys import digest_of
from workbench.kernel.plan import ArrayRef, Job
from workbench.kernel.planning import Planner
from workbench.kernel.structs import fields
from workbench.measuring.tolerances import moves_far
from workbench.measuring.trial import Failure, Mismatch

OnDevice = Callable[[Callable[[DeviceSession], Any], Sequence[Job]], Any]
"""Runs a function of a session, which uses the given jobs, next to the device."""

NO_MAJORITY = "The configurations disagree, and no majority shows which is right"
_MOST_AT_ONCE = 64


@dataclass(eq=False)
class Candidate:
    """A configuration, and what the cross-check finds about it."""

    variant: Variant
    job: Job
    votes: int = 1
    """How many configurations are known to give its very outputs on the given inputs."""
    fault: Mismatch | None = None
    outvoted: bool = False
    """Its fault is only that most of the others disagree with it."""
    note: str = ""


class Disputed(Exception):
    """Configurations disagree, and nothing shows which is right."""


def compare_answers(candidates: Sequence[Candidate], on_device: OnDevice) -> None:
    """Sets outputs that have no reference against each other, on the given inputs."""

    def outputs(candidate: Candidate) -> tuple[Any, ...]:
        return tuple((slot.name, slot.shape, slot.dtype) for slot in candidate.job.plan.slots if slot.is_result)

    for group in _grouped(candidates, outputs):
        _Group(group, on_device).vote([], None)


def try_derived_inputs(candidates: Sequence[Candidate], planner: Planner, on_device: OnDevice) -> None:
    """Finds those that replay a result, ignore elements, or are wrong on other inputs than the given ones."""
    for members in _grouped(candidates, _problem):
        _Group(members, on_device).try_derived_inputs(planner)


def have_derived_inputs(candidates: Iterable[Candidate]) -> bool:
    return any(_derivations(members[0].job)[0] for members in _grouped(candidates, _problem))


def _derivations(job: Job) -> tuple[list[str], list[Derivation]]:
    inputs = [slot for slot in job.plan.slots if slot.content]
    free = {slot.name: slot.content.among(job.arrays) for slot in inputs if slot.content and not slot.resident}
    return choose_derivations(free, only_input=len(inputs) == 1)


def _problem(candidate: Candidate) -> tuple[Any, ...]:
    slots = candidate.job.plan.slots
    return tuple(
        (slot.name, slot.content, slot.resident, slot.shape, slot.dtype, slot.expect and slot.expect.digest)
        for slot in slots
        if slot.content or slot.is_result
    )


def _grouped(candidates: Iterable[Candidate], key: Callable[[Candidate], Any]) -> list[list[Candidate]]:
    groups: dict[Any, list[Candidate]] = {}
    for each in candidates:
        groups.setdefault(key(each), []).append(each)
    return [group[:_MOST_AT_ONCE] for group in groups.values()]


class _Group:
    """Candidates that have the same inputs and outputs."""

    def __init__(self, members: list[Candidate], on_device: OnDevice) -> None:
        self._members = members
        self._on_device = on_device
        self._job = members[0].job
        self._variant = min((each.variant for each in members), key=lambda variant: variant.kernel.reference is None)
        self._inputs = {slot.name: slot for slot in self._job.plan.slots if slot.content}

    @property
    def _sound(self) -> list[Candidate]:
        return [each for each in self._members if not each.fault]

    def try_derived_inputs(self, planner: Planner) -> None:
        names, ways = _derivations(self._job)
        if not names:
            return
        # These two compare a kernel only with itself, so they can use the largest change.
        largest = Derivation.SMALL_INSIDE if Derivation.SMALL in ways else ways[0]
        self._refuse_replays(names, largest)
        members = self._sound
        read = self._probe("inputs_read", names, largest) or []
        # An input may be made from another, as a transposed copy or a table of sines is. Configurations that read
        # different ones would then disagree on derived inputs, and both be right.
        reading = dict(zip(members, read, strict=False))
        for group in _grouped(reading, reading.__getitem__):
            _Group(group, self._on_device)._try(reading[group[0]], names, ways, planner)
        blind = [each for each in reading if not reading[each] and not each.fault]
        for each in blind:
            if len(blind) < len(reading) and set(names) == self._inputs.keys() and not self._job.plan.checked:
                each.fault = Mismatch("Its output stays the same when the inputs change, and that of others doesn't.")
            elif any(slot.is_result and float_info(slot.dtype) for slot in self._job.plan.slots):
                each.note = f"Its output stays the same with {', '.join(names)} {largest}, so the check proves little."

    def _try(self, read: Sequence[str], names: Sequence[str], ways: Sequence[Derivation], planner: Planner) -> None:
        named = planner.reference_inputs(self._variant)
        unnamed = [slot for name, slot in self._inputs.items() if name not in named]
        # The reference can't follow a change if the kernel has another array, which may be made from the changed one.
        use_reference = bool(named) and all(slot.resident for slot in unnamed)
        if not (names := names if use_reference and not unnamed else read):
            return

        def reference(way: Derivation) -> dict[str, np.ndarray]:
            return self._reference(planner, names, way) if use_reference else {}

        if Derivation.SMALL in ways:
            self._refuse_ignored_ends(names, reference)
        for way in (way for way in ways if way is not Derivation.SMALL):
            if expected := reference(way):
                refs, arrays = by_digest(expected)
                self._blame(self._probe("against_reference", names, way, refs, arrays=arrays), _with(names, way))
            elif way is not Derivation.UNEVEN or not self._job.plan.checked:
                self.vote(names, way)

    def _reference(self, planner: Planner, names: Sequence[str], way: Derivation) -> dict[str, np.ndarray]:
        """The right outputs on derived inputs. There are none if those seem to lie outside the reference's domain."""
        if not self._sound:
            return {}
        variant = self._variant
        changed = {name: derive(self._array(name), way) for name in names}
        try:
            expected, given = planner.reference_outputs(variant, changed), planner.reference_outputs(variant)
        except WorkbenchError:
            return {}
        usable = expected.keys() == given.keys() and all(
            each.shape == given[name].shape and _finite(each) >= _finite(given[name]) for name, each in expected.items()
        )
        return {name: np.ascontiguousarray(each) for name, each in expected.items()} if usable else {}

    def _refuse_replays(self, names: Sequence[str], way: Derivation) -> None:
        fresh = [each.job for each in self._sound]
        if backend_for(self._job.build.source.language).has_static_variables:
            fresh = list(map(_fresh_instance, fresh))
        self._blame(
            self._probe("replays", [job.plan for job in fresh], names, way, more_jobs=fresh),
            f"It depends on the launch before (pass weights that it may keep as wb.Constant). {_with(names, way)}",
        )

    def _refuse_ignored_ends(
        self, names: Sequence[str], reference: Callable[[Derivation], dict[str, np.ndarray]]
    ) -> None:
        members, small = self._sound, None
        for way, (unmoved, others_move) in (self._probe("ignored_ends", names) or {}).items():
            witness = "other configurations read" if others_move else ""
            if unmoved and not others_move:
                small = reference(Derivation.SMALL) if small is None else small
                spiked = reference(way) if small else {}
                results = (slot for slot in self._job.plan.slots if slot.name in spiked)
                if any(moves_far(slot, small[slot.name], spiked[slot.name]) for slot in results):
                    witness = "the reference reads"
            end = "first" if way is Derivation.FIRST_HIGH else "last"
            for number in unmoved if witness else ():
                fault = Mismatch(f"It ignores the {end} element of {', '.join(names)}, which {witness}.")
                members[number].fault = members[number].fault or fault

    def vote(self, names: Sequence[str], way: Derivation | None) -> None:
        """Blames those that disagree with a majority. Without a majority, it raises `Disputed`."""
        members = self._sound
        if len(members) < 2 or not (answer := self._probe("agreement", names, way)):
            return
        camps, differences = answer
        sizes: Counter[int] = Counter()
        for each, camp in zip(members, camps, strict=True):
            sizes[camp] += 1 if way else each.votes
        (majority, size), *others = sizes.most_common()
        opening = _with(names, way) if way else ""
        if others and 2 * size <= sizes.total():
            one, another = (members[camps.index(camp)].variant.label for camp in (others[0][0], majority))
            raise Disputed(
                f"{NO_MAJORITY}. {opening}{one} differs from {another}: {differences[others[0][0], majority].text}. "
                "Give the kernel a reference= to decide."
            )
        for each, camp in zip(members, camps, strict=True):
            if camp != majority:
                found = differences[camp, majority]
                text = f"It disagrees with {size} of {sizes.total()} configurations. {opening}{found.text}."
                each.fault, each.outvoted = replace(found, text=text), True

    def _blame(self, mismatches: Sequence[Mismatch | None] | None, opening: str) -> None:
        for each, mismatch in zip(self._sound, mismatches or (), strict=False):
            each.fault = mismatch and replace(mismatch, text=f"{opening}{mismatch.text}.")

    def _probe(
        self, name: str, *arguments: Any, more_jobs: Sequence[Job] = (), arrays: dict[str, np.ndarray] | None = None
    ) -> Any:
        """Calls a method of the worker's `InputProbes` on the sound members. None if a launch failed."""
        if not (jobs := [each.job for each in self._sound]):
            return None
        request = (name, [job.plan for job in jobs], *arguments)
        jobs = [replace(jobs[0], arrays=jobs[0].arrays | (arrays or {})), *jobs[1:], *more_jobs]
        answer = self._on_device(partial(_probe, jobs, request), jobs)
        if not isinstance(answer, Failure):
            return answer
        # The input may break a precondition that its values don't show, so nobody is blamed.
        for each in self._sound:
            each.note = f"A derived input was passed over, since a configuration failed on it: {answer}"
        return None

    def _array(self, name: str) -> np.ndarray:
        content = self._inputs[name].content
        assert content is not None
        return content.among(self._job.arrays)


def by_digest(named: dict[str, np.ndarray]) -> tuple[dict[str, ArrayRef], dict[str, np.ndarray]]:
    """Prepares arrays for a worker: a reference to each by name, and the arrays by digest, as a job has them."""
    refs = {name: ArrayRef(digest_of(array), array.dtype, array.shape) for name, array in named.items()}
    return refs, {refs[name].digest: array for name, array in named.items()}


def _probe(jobs: Sequence[Job], request: tuple[Any, ...], session: DeviceSession) -> Any:
    try:
        return session.ask(jobs, "check", "probe", *request)
    except Failure as failure:
        return failure.with_traceback(None)


def _fresh_instance(job: Job) -> Job:
    build = replace(job.build, instance=secrets.token_hex(4))
    return Job(replace(job.plan, build_key=build.key), build, job.arrays)


def _with(names: Sequence[str], way: Derivation) -> str:
    return f"With {', '.join(names)} {way}, "


def _finite(array: np.ndarray) -> int:
    return sum(int(np.count_nonzero(np.isfinite(widened(each)))) for each in fields(array).values())
