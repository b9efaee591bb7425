"""How often the leaderboard's 95% interval covers the true difference, on generated errors.

Run it as `python tests/benchmarks/difference_coverage.py`. It takes a few seconds.
"""

import numpy as np

from manycast.engine.differences import interval

HORIZON, TRIALS = 12, 1_000
CASES = [(1, 3, 12), (30, 2, 12), (30, 3, 12), (30, 8, 12), (30, 8, 3)]


def errors(rng, series, folds, step):
    """Two models' errors, as (model, trial, fold, series, step).

    Each series is a random walk, and half of its variance is shared with the others. One model
    forecasts the last value, and the other adds 1 to that.
    """
    length = step * (folds - 1) + HORIZON
    shocks = rng.normal(size=(TRIALS, series, length)) + rng.normal(size=(TRIALS, 1, length))
    ahead = [shocks[..., step * fold :][..., :HORIZON].cumsum(axis=-1) for fold in range(folds)]
    misses = np.stack(ahead, axis=1) / np.sqrt(2)
    return np.array([misses - 1, misses])


def main():
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(1_000_000, HORIZON)).cumsum(axis=-1)
    truths = np.abs(walks - 1).mean() - np.abs(walks).mean()
    truths = truths, np.sqrt(((walks - 1) ** 2).mean()) - np.sqrt((walks**2).mean())
    print("series folds step   mae  rmse  mae, if points were independent")
    for series, folds, step in CASES:
        own, shares = errors(rng, series, folds, step), []
        for power, truth in zip((1, 2), truths, strict=True):
            losses = (np.abs(own) ** power).mean(axis=(3, 4))
            by_fold = np.subtract(*losses ** (1 / power))
            pooled = np.subtract(*losses.mean(axis=2) ** (1 / power))
            origins = step * np.arange(folds)
            ends = [interval(*one, origins, HORIZON) for one in zip(pooled, by_fold, strict=True)]
            shares.append(np.mean([low <= truth <= high for low, high in ends]))
        points = np.subtract(*np.abs(own)).reshape(TRIALS, -1)
        margin = 1.96 * points.std(axis=1) / np.sqrt(points.shape[1])
        shares.append(np.mean(np.abs(points.mean(axis=1) - truths[0]) <= margin))
        print(f"{series:6} {folds:5} {step:4}", *(f"{share:5.0%}" for share in shares))


if __name__ == "__main__":
    main()
