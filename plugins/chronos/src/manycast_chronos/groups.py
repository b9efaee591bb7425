"""Cross-learning: which series Chronos-2 reads together, and what it reads of them."""

from typing import Any

import numpy as np

from manycast import Ints, Panel

# Series and covariates in a group. The library advises this, which is near what it was trained on.
_SIZE = 100


def groups(history: Panel) -> list[Ints]:
    """Split the rows into evenly sized groups of series that end at the same time.

    Series with neighbouring ids go together, whatever their order in `history`.
    """
    by_id = np.argsort(history.ids, kind="stable")
    found = []
    for origin in np.unique(history.origins):
        rows = by_id[history.origins[by_id] == origin]
        count = -(-_inputs(history, rows) // _SIZE)
        found += np.array_split(rows, min(count, len(rows)))
    return found


def has_own_plans(history: Panel) -> bool:
    """Whether a known covariate has differed between series, as a price does and a holiday not.

    Nothing tells the network whose covariate is whose. In a group it finds less of such a one's
    effect, and gives some of it to the other series.
    """
    longest = history.span(int(history.lengths.argmax()))
    back = longest.stop - 1 - history.steps_to_origin()
    return not all(
        np.array_equal(column, column[back], equal_nan=True) for column in history.known.values()
    )


def _inputs(history: Panel, rows: Ints) -> int:
    """Count the series and their covariates. One that is the same in every series counts once."""
    count = len(rows)
    for name, column in {**history.known, **history.past}.items():
        first = column[history.span(rows[0])]
        # A label is encoded by its own series' values.
        is_common = name not in history.categories and all(
            np.array_equal(column[history.span(row)], first, equal_nan=True) for row in rows
        )
        count += 1 if is_common else len(rows)
    return count


def without_repeats(inputs: list[dict[str, Any]], horizon: int) -> list[dict[str, Any]]:
    """Encode one group's inputs, and keep one copy of a covariate that several series have.

    Every series of the group reads that copy. More would cost time, and outweigh the series.
    """
    from chronos.chronos2.preprocess import from_list_of_dicts

    seen, result = set(), []
    for one in from_list_of_dicts(inputs, horizon):
        # The rows are the target, then the past covariates, then the known ones.
        before, ahead, kept = one["context"], one["future_covariates"], [0]
        for row in range(1, len(before)):
            if (key := (before[row].numpy().tobytes(), ahead[row].numpy().tobytes())) not in seen:
                seen.add(key)
                kept.append(row)
        first_known = len(before) - one["n_future_covariates"]
        result.append(
            {
                "context": before[kept],
                "future_covariates": ahead[kept],
                "n_targets": 1,
                "n_covariates": len(kept) - 1,
                "n_future_covariates": sum(row >= first_known for row in kept),
            }
        )
    return result
