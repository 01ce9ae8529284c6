"""Scores the default check, and three simpler rules, on right kernels with hard numerics and on their mutants.

    python benchmarks/checker.py [--device cpu --device native] [--case PART_OF_A_NAME]

No tolerance is given. A mutant is tuned alone, and also beside the right kernel, where it must be found wrong or leave
the run without a winner. The simpler rules judge one launch's output against the same `expect`.
"""

import argparse
from collections import Counter

import numpy as np
from checker_corpus import CASES

import workbench as wb
from workbench.kernel.floats import widened
from workbench.measuring.tolerances import deviation, long_sum_rtol, tolerance_for


def by_magnitude(actual: np.ndarray, expect: np.ndarray) -> bool:
    """The default of version 0.1.0, which had no rule for bf16 and here gets one unit in the last place."""
    tolerance = tolerance_for(expect, actual.dtype, rtol=long_sum_rtol(actual.dtype))
    return not deviation(actual, expect, tolerance).wrong.size


# The name of each way to tune it, whether it has a reference=, and whether it is alone.
CHECKS = [
    ("reference=, alone", True, True),
    ("expect=, beside the right one", False, False),
    ("expect=, alone", False, True),
]
RULES = {
    "version 0.1.0": by_magnitude,
    "Kernel Tuner's default": lambda actual, expect: np.allclose(expect, widened(actual), atol=1e-6),
    "np.allclose at 1e-2": lambda actual, expect: np.allclose(widened(actual), expect, rtol=1e-2, atol=1e-2),
}


def verdicts(case, mutant: str | None, device: wb.Device, pool: wb.DevicePool) -> dict[str, tuple[bool, str]]:
    """Whether each check passes the kernel, and what it says."""
    found = {}
    for name, with_reference, alone in CHECKS:
        kernel = case.kernel(device.language, mutant, with_reference=with_reference)
        kernel = kernel.where(lambda BUG: bool(mutant) == BUG) if alone else kernel
        frame = wb.tune(kernel, device=device, store=None, client=pool, progress=False).frame
        row, *right = frame.itertuples()
        assert row.status in ("ok", "wrong") and all(each.status == "ok" for each in right), list(frame["message"])
        found[name] = row.status == "ok" and frame["best"].any(), row.message
    actual = wb.execute(kernel.variant(BUG=int(bool(mutant))), device=device)["y"]
    with np.errstate(all="ignore"):
        return found | {name: (rule(actual, kernel.args["y"].expect), "") for name, rule in RULES.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append")
    parser.add_argument("--case", default="")
    options = parser.parse_args()
    cases = [case for case in CASES if options.case in case.name]
    for device in map(wb.find_device, options.device or ["cpu", "native"]):
        misses: Counter[tuple[str, bool]] = Counter()
        with wb.DevicePool() as pool:
            for case, mutant in ((each, mutant) for each in cases for mutant in (None, *each.mutants)):
                found = verdicts(case, mutant, device, pool)
                for check, (passed, message) in found.items():
                    misses[check, bool(mutant)] += passed == bool(mutant)
                    if passed == bool(mutant) and check not in RULES:
                        print(
                            f"  {check}: {case.name}, {mutant or 'right'}: {'passed' if passed else message}",
                            flush=True,
                        )
        print(f"{device.name}: {len(cases)} right kernels, {sum(len(case.mutants) for case in cases)} mutants")
        for check in found:
            print(f"{check:>30}: {misses[check, False]} right kernels fail, {misses[check, True]} mutants pass")


if __name__ == "__main__":
    main()
