"""Reads the JSON that CLBlast's tuners write. It lists only configurations that passed, with times in milliseconds."""

from typing import Any

from workbench.store.formats.recording import Malformed, Result, labels, number_in, part, times


def read_clblast(document: dict[str, Any]) -> list[Result]:
    """Returns the results of a parsed CLBlast file. Its `arg_m`, `arg_n` and so on become the shape."""
    sizes = {key.removeprefix("arg_"): number_in(value) for key, value in document.items() if key.startswith("arg_")}
    origin = {
        "device": str(document.get("device") or document.get("clblast_device_name") or "").strip(),
        "driver": str(document.get("platform_version") or ""),
    }
    results = []
    for number, entry in enumerate(part(document, "results", list, "the file"), 1):
        owner = f"result {number}"
        if not (config := part(entry, "parameters", dict, owner)):
            raise Malformed(f"{owner} has no 'parameters'")
        samples_ms = times([entry.get("time")], owner)
        # Times have three decimals, so one of 0.000 was too short to be recorded.
        results.append(
            Result(
                config=labels(config),
                status="ok",
                time_ms=samples_ms[0] or None,
                samples_ms=samples_ms if samples_ms[0] else (),
                shape=labels({name: value for name, value in sizes.items() if name not in config}),
                details={**origin, "kernel": str(entry.get("kernel") or document["kernel_family"]), "checked": True},
            )
        )
    return results
