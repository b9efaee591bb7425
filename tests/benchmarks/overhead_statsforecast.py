"""The StatsForecast wrapper's time beside the library's own, on M3's quarterly series."""

import warnings

from statsforecast import models
from timing import compare, competition, through_manycast

warnings.simplefilter("ignore")
for name, limit in {"AutoETS": 100, "AutoARIMA": 40, "DynamicOptimizedTheta": 400}.items():
    data, table, arrays = competition("m3_quarterly", limit)
    estimator = getattr(models, name)(season_length=4)
    compare(
        f"statsforecast.{name}",
        through_manycast(data, table, f"statsforecast.{name}", 8),
        lambda m=estimator, ys=arrays: [m.forecast(y=y, h=8, level=[0, 80]) for y in ys],
    )
