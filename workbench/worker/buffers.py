"""A worker's device memory, kept between requests and shared between plans wherever their layouts match."""

from collections import Counter, OrderedDict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from workbench.backends.driver import Buffer, Driver
from workbench.kernel.idle import surplus
from workbench.kernel.plan import Plan, Role, Slot
from workbench.measuring.trial import Failure

# A page, so that the kernel's bytes keep any alignment that it could ask for.
GUARD_BYTES = 4096


@dataclass(eq=False)
class Allocation:
    buffer: Buffer
    nbytes: int
    guard: np.ndarray | None = None
    """What was last written to both guard zones."""
    pinned: bool = False
    digest: str | None = None
    """Of the input that was uploaded to it."""


@dataclass(frozen=True)
class Binding:
    """A plan's memory, by slot. `initials` has the pristine copy of each in-place slot."""

    allocations: dict[int, Allocation]
    initials: dict[int, Allocation]

    def buffers(self, plan: Plan) -> list[Buffer | None]:
        return [self.allocations[index].buffer if slot.in_buffer else None for index, slot in enumerate(plan.slots)]

    def restore(self) -> None:
        for index, initial in self.initials.items():
            self.allocations[index].buffer.copy(initial.buffer)


class Buffers:
    def __init__(self, driver: Driver, max_buffer_bytes: int, guard_bytes: int) -> None:
        self.guard_bytes = guard_bytes
        self._driver = driver
        self._max_buffer_bytes = max_buffer_bytes
        self._held: OrderedDict[tuple[Hashable, int], Allocation] = OrderedDict()
        self._last_used: list[Allocation] = []

    def bind(self, plan: Plan, arrays: Mapping[str, np.ndarray], *, transient: bool = False) -> Binding:
        """Finds or allocates the plan's buffers, and uploads its inputs.

        With `transient`, only resident inputs are uploaded, and those stay until they are released.
        """
        # Two arguments that are merely equal never share memory.
        uses: Counter[Hashable] = Counter()

        def take(slot: Slot, digest: str | None) -> Allocation:
            identity = (digest or slot.nbytes, slot.image)
            pinned = transient and slot.resident
            uses[identity] += 1
            key = (identity, 0 if pinned else uses[identity])
            if key not in self._held:
                allocation = Allocation(self._allocate(slot), slot.nbytes, pinned=pinned, digest=digest)
                if digest:
                    allocation.buffer.write(self.guard_bytes, arrays[digest])
                self._held[key] = allocation
            self._held.move_to_end(key)
            return self._held[key]

        binding = Binding({}, {})
        for index, slot in enumerate(plan.slots):
            digest = slot.content.digest if slot.content and (slot.resident or not transient) else None
            if slot.in_buffer:
                binding.allocations[index] = take(slot, digest if slot.role is Role.INPUT else None)
            if slot.role is Role.IN_PLACE and digest:
                binding.initials[index] = take(slot, digest)
        self._free_idle([*binding.allocations.values(), *binding.initials.values()])
        return binding

    def release(self, digest: str) -> None:
        for key in [key for key, each in self._held.items() if each.pinned and each.digest == digest]:
            del self._held[key]

    def _allocate(self, slot: Slot) -> Buffer:
        try:
            if slot.nbytes > (most := self._max_buffer_bytes - 2 * self.guard_bytes):
                raise MemoryError(f"the device's limit, less the guard zones, is {most:,}")
            return self._driver.allocate(slot, self.guard_bytes)
        except (MemoryError, OSError) as error:
            message = f"Can't allocate {slot.nbytes:,} bytes for '{slot.name}': {error}."
            raise Failure("launch_error", message, phase="allocate") from None

    def _free_idle(self, in_use: list[Allocation]) -> None:
        """Frees the oldest of the buffers that neither of the last two plans used."""
        wanted, self._last_used = {*in_use, *self._last_used}, in_use
        idle = {key: each.nbytes for key, each in self._held.items() if not each.pinned and each not in wanted}
        for key in surplus(idle):
            del self._held[key]
