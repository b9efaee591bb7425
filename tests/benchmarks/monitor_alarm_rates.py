"""How often monitoring advises retraining, on generated data. Its argument is how many seeds."""

import sys

import numpy as np
import pandas as pd

import manycast

HISTORY, HORIZON = 150, 14
# The number of series, their kind, and the share of the noise's variance that they have in common.
CASES = [
    (1, "noise", 0),
    (1, "walk", 0),
    (50, "noise", 0),
    (50, "persistent", 0.5),
    (50, "walk", 0.5),
    (50, "counts", 0),
]


def generated(count: int, kind: str, shared: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The series, and the same with a shift: two standard deviations of error, or triple sales."""
    random, shape = np.random.default_rng(seed), (count, HISTORY + HORIZON)
    after = np.arange(shape[1]) >= HISTORY
    if kind == "counts":
        rate = random.uniform(0.05, 0.6, (count, 1))
        values = random.poisson(rate, shape)
        return values, values + after * random.poisson(2 * rate, shape)
    values = shared**0.5 * random.normal(size=shape[1])
    values = values + (1 - shared) ** 0.5 * random.normal(size=shape)
    memory = {"noise": 0, "persistent": 0.7, "walk": 1}[kind]
    for step in range(1, shape[1]):
        values[:, step] += memory * values[:, step - 1]
    spread = ((HORIZON + 1) / 2 if kind == "walk" else 1 / (1 - memory**2)) ** 0.5
    return 100 + values, 100 + values + 2 * spread * after


def table(values: np.ndarray) -> pd.DataFrame:
    ids, steps = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame({"id": ids, "step": steps, "y": values.ravel()})


def main(seeds: int) -> None:
    for count, kind, shared in CASES:
        spec = {
            "data": {"id": "id", "time": "step", "target": "y"},
            "horizon": HORIZON,
            "models": {"m": "naive" if kind == "walk" else "mean"},
            "executor": {"workers": 0},
        }
        advised = []
        for seed in range(seeds):
            both = generated(count, kind, shared, seed)
            run = manycast.run(spec, table(both[0][:, :HISTORY]), progress=False)
            advised.append([run.monitor(table(values)).retrain for values in both])
        quiet, shifted = np.mean(advised, axis=0)
        print(f"{count} {kind}: {quiet:.0%} unchanged, {shifted:.0%} shifted", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
