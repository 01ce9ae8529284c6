"""The cost and the result of searching a large space, whose times are made up: a rugged bowl with a cliff.

python benchmarks/search_at_scale.py
"""

import time

import numpy as np
import pandas as pd

import workbench as wb

BUDGET = 200
SEEDS = range(5)


def made_up_run() -> pd.DataFrame:
    sizes, small = [1 << power for power in range(7)], range(1, 9)
    space = wb.Space(X=sizes, Y=sizes, TILE_X=small, TILE_Y=small, UNROLL=small, VEC=[1, 2, 4, 8], MODE=[0, 1, 2])
    frame = pd.DataFrame(list(space))
    spread = frame.eval("log(X * Y / 256) ** 2 / 8 + log(TILE_X * TILE_Y / 12) ** 2 / 4 + log(X * VEC / 64) ** 2 / 10")
    steps = frame.eval("0.2 * (TILE_X % VEC != 0) + 0.1 * (TILE_Y % UNROLL != 0) + 0.15 * (MODE != 1)")
    fails = frame.eval("X * Y * TILE_X * TILE_Y > 8192")
    rugged = np.random.default_rng(0).lognormal(0, 0.02, len(frame))
    frame = frame.assign(
        time_ms=((1 + spread + steps) * rugged).mask(fails), status=np.where(fails, "launch_error", "ok")
    )
    frame.attrs["parameters"] = list(space.names)
    return frame


def main() -> None:
    frame = made_up_run()
    print(f"{len(frame):,} configurations, {BUDGET} evaluations, {len(SEEDS)} seeds")
    for strategy in ("random", "model"):
        start = time.perf_counter()
        found_ms = [wb.replay(frame, budget=BUDGET, seed=seed, strategy=strategy).time_ms for seed in SEEDS]
        each_ms = 1e3 * (time.perf_counter() - start) / BUDGET / len(SEEDS)
        score = np.mean(frame["time_ms"].min() / np.array(found_ms))
        print(f"{strategy:7}{score:.3f} of the optimum, {each_ms:.1f} ms an evaluation with all setting up")


if __name__ == "__main__":
    main()
