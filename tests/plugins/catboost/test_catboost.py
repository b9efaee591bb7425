import numpy as np
import pytest
from numpy.testing import assert_allclose

from learner_checks import (
    learner_of,
    mixed,
    table_of,
)
from manycast import InputError, configure
from support import needs

pytestmark = needs("manycast_catboost", "catboost")


def model(**options):
    from manycast_catboost.model import CatBoost

    return configure(CatBoost, options)


def test_a_parameter_that_reaches_outside_is_refused():
    with pytest.raises(InputError, match="cannot be set"):
        model(train_dir=1)


def test_it_matches_the_library_called_directly():
    import catboost

    rng = np.random.default_rng(0)
    table = table_of(*rng.normal(size=(3, 500)))
    label = table.matrix[:, 0] ** 2 + rng.normal(size=500)
    given = {"eta": 0.2, "max_depth": 2, "max_bin": 20, "rsm": 1, "reg_lambda": 7}
    ours = learner_of(model(objective="l2", trees=9, **given)).fit(table, label, "centre")
    quiet = {"silent": True, "allow_writing_files": False, "thread_count": 1}
    theirs = catboost.CatBoostRegressor(9, random_seed=0, **given, **quiet).fit(table.matrix, label)
    assert_allclose(ours.predict(table), theirs.predict(table.matrix), atol=1e-5)


def test_a_few_spikes_do_not_make_a_rate_explode():
    label = np.append([3_000, 500, 800], np.random.default_rng(1).gamma(0.3, 3, 1_997))
    fitted = learner_of(model()).fit(mixed(2_000), label, "rate", rough=True)
    assert fitted.predict(mixed(2_000, seed=3)).max() < 500
