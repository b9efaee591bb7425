"""No part of a forecast comes from weights that training never touched."""

import numpy as np
import pytest

import manycast
from support import monthly, needs, run, spec

pytestmark = needs("manycast_neuralforecast")
NET = {"use": "neuralforecast.MLP", "max_steps": 5}


def test_steps_that_no_series_can_teach_are_refused():
    with pytest.raises(manycast.InputError, match="only 18 of the horizon's 24 steps"):
        manycast.check(spec(NET, 24), monthly(4, 30))


def test_a_covariate_that_never_varied_has_no_effect():
    frame = monthly(2, 66).assign(price=10.0)
    frame["y"] = frame["y"].where(frame["date"] <= "2024-06-01")
    result = run(frame, NET, data={"known": "price"})
    dearer = result.predict(frame.assign(price=np.where(frame["y"].isna(), 20.0, 10.0)))
    np.testing.assert_allclose(dearer["mean"], result.forecast["mean"], rtol=1e-6)
