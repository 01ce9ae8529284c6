"""Compares our search with Kernel Tuner's strategies on exhaustively recorded spaces.

    python benchmarks/search.py FOLDER [--noise 0.1]
    python benchmarks/search.py FOLDER --priors

FOLDER holds Kernel Tuner caches, such as those of the Auto Tuning Association's benchmark hub. A score is the
optimum's time over the true time of the configuration that looked best, averaged over spaces and seeds. Failed
configurations count as evaluations, and repeats don't.

With --priors, each file is searched with every other file of the same kernel as its prior: KERNEL_DEVICE.json.
"""

import argparse
import time
from collections.abc import Iterator
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd
from kernel_tuner_search import KernelTunerSearch

import workbench as wb

BUDGETS = (50, 100, 200)
PRIOR_BUDGETS = (20, 50, 100)
# The best of Kernel Tuner 1.5's strategies on these spaces.
PEERS = ("adaptive_tabu_greywolf", "hybrid_vndx", "genetic_algorithm", "simulated_annealing")


def scores(path: Path, seeds: range, peers: list[str], noise: float) -> Iterator[dict]:
    frame = wb.load(path)
    names = frame.attrs["parameters"]
    points = list(frame[names].itertuples(index=False, name=None))
    true_ms = dict(zip(points, frame["time_ms"], strict=True))
    optimum_ms = frame["time_ms"].min()
    peer = KernelTunerSearch(names, true_ms)
    for seed in seeds:
        noisy = frame.assign(time_ms=frame["time_ms"] * np.random.default_rng(seed).lognormal(0, noise, len(frame)))
        seen_ms = dict(zip(points, noisy["time_ms"], strict=True))
        peer.set_times(seen_ms)
        # Ours don't depend on the budget, so one run serves all three. Kernel Tuner's do.
        runs = [(f"workbench {name}", name, BUDGETS) for name in ("model", "random")]
        runs += [(f"Kernel Tuner {name}", name, (budget,)) for name in peers for budget in BUDGETS]
        for label, strategy, budgets in runs:
            start = time.perf_counter()
            if label.startswith("workbench"):
                run = wb.replay(noisy, budget=max(budgets), seed=seed, strategy=strategy)
                tried = [tuple(config.values()) for config in run.configs]
            else:
                tried = peer.tried(strategy, budget=max(budgets), seed=seed)
            each_ms = 1e3 * (time.perf_counter() - start) / len(tried)
            for budget in budgets:
                picked = tried[np.nanargmin([seen_ms[point] for point in tried[:budget]])]
                yield {
                    "search": label,
                    "space": path.name.partition(".")[0],
                    "budget": budget,
                    "score": optimum_ms / true_ms[picked],
                    "ms_per_evaluation": each_ms,
                }


def prior_scores(path: Path, other: Path, seeds: range) -> Iterator[dict]:
    frame, prior = wb.load(path), wb.load(other)
    names, budget = frame.attrs["parameters"], max(PRIOR_BUDGETS)
    for seed in seeds:
        priors = {
            "no prior": None,
            "the other device, in full": prior,
            "a search of 100 on the other device": wb.replay(prior, budget=100, seed=seed),
            "misleading: shuffled": frame.assign(time_ms=np.random.default_rng(seed).permuted(frame["time_ms"])),
            "misleading: reversed": frame.assign(time_ms=1 / frame["time_ms"]),
        }
        runs = {label: wb.replay(frame, budget=budget, seed=seed, prior=each).frame for label, each in priors.items()}
        runs["baseline: the other device's best, in order"] = prior.sort_values("time_ms")[names].merge(frame)
        for (label, tried), count in product(runs.items(), PRIOR_BUDGETS):
            score = np.nan_to_num(frame["time_ms"].min() / tried["time_ms"].head(count).min())
            yield {"prior": label, "space": path.name.partition(".")[0], "budget": count, "score": score}


def print_prior_scores(paths: list[Path], seeds: range) -> None:
    pairs = [pair for pair in permutations(paths, 2) if len({each.name.partition("_")[0] for each in pair}) == 1]
    if not pairs:
        raise SystemExit("No kernel has files from two devices.")
    table = pd.DataFrame(row for pair in pairs for row in prior_scores(*pair, seeds))
    for index in ("prior", ["space", "prior"]):
        print(table.pivot_table("score", index, "budget", sort=False).round(3).to_string(), end="\n\n")
    print("Standard errors:", table.pivot_table("score", "prior", "budget", "sem", sort=False).round(3), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--noise", type=float, default=0.0, help="the deviation of each time's logarithm")
    parser.add_argument("--peers", nargs="*", default=PEERS)
    parser.add_argument("--priors", action="store_true", help="score searches that have another device's results")
    given = parser.parse_args()
    # The hub's T1 files hold no results, and its T4 files repeat the caches.
    paths = [
        path for path in sorted(given.folder.glob("*.json*")) if "_T1." not in path.name and "_T4." not in path.name
    ]
    if given.priors:
        print_prior_scores(paths, range(given.seeds))
        return
    table = pd.DataFrame(row for path in paths for row in scores(path, range(given.seeds), given.peers, given.noise))
    means = table.pivot_table("score", "search", "budget", sort=False)
    print(means.join(table.groupby("search")["ms_per_evaluation"].mean()).round(3).to_string(), end="\n\n")
    print(table.pivot_table("score", ["space", "search"], "budget").round(3).to_string())


if __name__ == "__main__":
    main()
