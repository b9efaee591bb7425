import numpy as np
import pytest
from numpy.testing import assert_allclose

from learner_checks import (
    learner_of,
    table_of,
)
from manycast import InputError, configure
from support import needs

pytestmark = needs("manycast_xgboost", "xgboost")


def model(**options):
    from manycast_xgboost.model import XGBoost

    return configure(XGBoost, options)


def test_a_parameter_that_reaches_outside_is_refused():
    with pytest.raises(InputError, match="cannot be set"):
        model(device=1)


def test_it_matches_the_library_called_directly():
    import xgboost

    rng = np.random.default_rng(0)
    table = table_of(*rng.normal(size=(3, 500)))
    label = table.matrix[:, 0] ** 2 + rng.normal(size=500)
    given = {"eta": 0.2, "max_depth": 2, "max_bin": 20, "colsample_bytree": 1}
    given |= {"min_child_weight": 4, "lambda": 7}
    ours = learner_of(model(objective="l2", trees=9, **given)).fit(table, label, "centre")
    data = xgboost.DMatrix(table.matrix, label, nthread=1)
    theirs = xgboost.train(given | {"nthread": 1}, data, 9)
    assert_allclose(ours.predict(table), theirs.predict(data), atol=1e-5)
