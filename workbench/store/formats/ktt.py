"""Reads the JSON results of KTT, the Kernel Tuning Toolkit."""

from typing import Any

from workbench.measuring.trial import Status
from workbench.store.formats.recording import Malformed, Result, labels, metrics, part, times, unit_in_ms

_STATUS: dict[str, Status] = {
    "Ok": "ok",
    "ValidationFailed": "wrong",
    "CompilationFailed": "build_error",
    "ComputationFailed": "launch_error",
    "DeviceLimitsExceeded": "launch_error",
}


def read_ktt(document: dict[str, Any]) -> list[Result]:
    """Returns the results of a parsed KTT file."""
    metadata = part(document, "Metadata", dict, "the file")
    if "TimeUnit" not in metadata:
        raise Malformed("its 'Metadata' has no 'TimeUnit'")
    entries = part(document, "Results", list, "the file")
    return [_result(f"result {number}", entry, metadata) for number, entry in enumerate(entries, 1)]


def _result(owner: str, entry: Any, metadata: dict[str, Any]) -> Result:
    config = _by_name(part(entry, "Configuration", list, owner), owner)
    status = _STATUS.get(str(entry.get("Status")))
    if status is None:
        raise Malformed(f"the 'Status' of {owner} is not one of {', '.join(_STATUS)}")
    unit_ms = unit_in_ms(metadata["TimeUnit"])
    samples_ms = times([entry.get("TotalDuration")], owner, unit_ms=unit_ms) if status == "ok" else ()
    counters: dict[str, Any] = {}
    launches = part(entry, "ComputationResults", list, owner)
    if len(launches) == 1:  # the counters of several launches have no common meaning
        profile = part(launches[0], "ProfilingData", dict, owner)
        counters = part(launches[0], "CompilationData", dict, owner)
        counters |= _by_name(part(profile, "Counters", list, owner), owner)
    return Result(
        config=labels(config),
        status=status,
        time_ms=next(iter(samples_ms), None),
        samples_ms=samples_ms,
        details={
            **metrics(counters),
            "kernel": str(entry.get("KernelName") or ""),
            "device": str(metadata.get("Device") or ""),
            "driver": str(metadata.get("Platform") or ""),
            "message": "" if status == "ok" else entry["Status"],
            "measured_at": str(entry.get("Timestamp") or metadata.get("Timestamp") or ""),
        },
    )


def _by_name(pairs: list[Any], owner: str) -> dict[str, Any]:
    if not all(isinstance(pair, dict) and {"Name", "Value"} <= pair.keys() for pair in pairs):
        raise Malformed(f"{owner} has a parameter or counter without a 'Name' and a 'Value'")
    return {str(pair["Name"]): pair["Value"] for pair in pairs}
