"""What the compiler made of one variant, in the terms that builds are compared and diagnosed in."""

import math
from dataclasses import dataclass
from typing import Any

from workbench.backends.machine_code.listings import Listing, read_listing
from workbench.backends.machine_code.remarks import Remark, read_remarks
from workbench.backends.nvidia.occupancy import occupancy
from workbench.devices.inspecting import inspect_job
from workbench.kernel.device import Device
from workbench.kernel.inspection import Resources
from workbench.kernel.plan import Call, Job, Plan, Role


@dataclass(frozen=True)
class Compiled:
    """`launches` has the sizes and resources of each call, by column. `listing` is None if the driver shows no code."""

    label: str
    plan: Plan
    launches: tuple[dict[str, Any], ...]
    listing: Listing | None
    remarks: tuple[Remark, ...]

    @classmethod
    def of(cls, label: str, job: Job, device: Device) -> "Compiled":
        """Builds the job afresh, without running it."""
        inspection, calls = inspect_job(label, job, device), job.plan.calls
        launches = tuple(_launch(job.plan, call, inspection.resources.get(call.entry), device) for call in calls)
        remarks = read_remarks(inspection.build_log, [call.entry for call in calls])
        return cls(label, job.plan, launches, read_listing(inspection, calls), remarks)


def _launch(plan: Plan, call: Call, resources: Resources | None, device: Device) -> dict[str, Any]:
    resources = resources or Resources()
    items = math.prod(call.local_size) if call.local_size else None
    local_bytes = resources.local_bytes
    if local_bytes is not None:
        local_bytes += sum(plan.slots[index].nbytes for index in call.slots if plan.slots[index].role is Role.LOCAL)
    facts: dict[str, Any] = {
        "entry": call.entry,
        "work_items": math.prod(call.global_size) if call.global_size else None,
        "work_groups": items and math.prod(call.global_size) // items,
        "group_size": items,
        "registers": resources.registers,
        "spill_bytes": resources.spill_bytes,
        "local_bytes": local_bytes,
        "private_bytes": resources.private_bytes,
    }
    if items and resources.registers:
        found = occupancy(device.compute_capability, items, resources.registers, local_bytes or 0)
        facts["occupancy_pct"], facts["occupancy_limit"] = found or (None, None)
    return {name: value for name, value in facts.items() if value is not None}
