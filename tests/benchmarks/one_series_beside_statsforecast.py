"""`manycast run` on one generated series of 1,100 days, beside a script that runs AutoETS.

    python tests/benchmarks/one_series_beside_statsforecast.py

Each side is a whole process: it starts, reads the file, forecasts 28 days and writes the result.
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

DAYS, HORIZON, TURNS = 1_100, 28, 3


def peer(folder):
    import pandas as pd
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    table = pd.read_csv(folder / "sales.csv", parse_dates=["ds"]).assign(unique_id="sales")
    engine = StatsForecast([AutoETS(season_length=7)], "D")
    engine.forecast(HORIZON, table, level=[80]).to_csv(folder / "peer.csv")


def main():
    import numpy as np
    import pandas as pd
    from processes import cost_of, cost_of_run

    days, rng = pd.date_range("2022-01-01", periods=DAYS), np.random.default_rng(0)
    level = 100 + np.arange(DAYS) / 30 + 15 * np.sin(days.dayofyear / 58.1)
    sales = rng.poisson(level * (1 + 0.3 * (days.weekday >= 5)))
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        pd.DataFrame({"ds": days, "y": sales}).to_csv(folder / "sales.csv", index=False)
        spec = {"data": {"path": "sales.csv"}, "horizon": HORIZON}
        turns = [
            (cost_of_run(spec, folder).cpu_seconds, cost_of(__file__, "--peer", folder).cpu_seconds)
            for _ in range(TURNS)
        ]
    ours, theirs = map(median, zip(*turns, strict=True))
    print(f"manycast {ours:.2f} CPU s, StatsForecast {theirs:.2f}, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    peer(Path(sys.argv[2])) if sys.argv[1:2] == ["--peer"] else main()
