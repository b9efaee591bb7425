"""Write the generated data of the walk-throughs beside this file."""

from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent
rng = np.random.default_rng(0)


def wandering(steps, memory, size):
    """Noise that remembers its last value."""
    shocks = np.append(0, rng.normal(0, size * np.sqrt(1 - memory**2), steps - 1))
    return pd.Series(shocks).ewm(alpha=1 - memory, adjust=False).mean().to_numpy() / (1 - memory)


def save(name, table, target, horizon):
    """The table as it stood a horizon ago, with the plan in its last rows; and as it is now."""
    times = table["date"].drop_duplicates().sort_values()
    table.to_csv(HERE / f"{name}-later.csv", index=False)
    known = table[target].where(table["date"] < times.iloc[-horizon])
    table.assign(**{target: known}).to_csv(HERE / f"{name}.csv", index=False)


def retail():
    """Promotions lift sales by 25%. A refit raised the harbour store's by 15% from 1 November."""
    days, frames = pd.date_range("2023-07-01", "2025-01-14"), []
    season = (1 + 0.25 * (days.day_of_week > 3)) * (1 + wandering(len(days), 0.95, 0.05))
    for store, size in {"centre": 1.6, "harbour": 1.0, "hill": 0.7, "station": 1.3}.items():
        refit = 1 + 0.15 * (store == "harbour") * (days >= "2024-11-01")
        for item, (units, price) in {"coffee": (90, 6), "cocoa": (30, 4), "tea": (55, 3)}.items():
            promo = np.repeat(rng.random(len(days) // 4 + 1) < 0.15, 4)[: len(days)] * 1
            cut = np.repeat(rng.choice([0.9, 1, 1, 1.1], len(days) // 14 + 1), 14)[: len(days)]
            rate = size * units * season * refit * (1 + 0.25 * promo) / cut
            columns = {"store": store, "item": item, "date": days, "units": rng.poisson(rate)}
            frames.append(pd.DataFrame(columns | {"price": (price * cut).round(2), "promo": promo}))
    save("retail", pd.concat(frames), "units", 14)


def wind():
    """Output is a share of capacity, by a power curve of a wind that its forecast only nears."""
    hours, frames = pd.date_range(end="2025-01-01 23:00", periods=2_400, freq="h"), []
    weather = 8 + wandering(len(hours), 0.97, 3)
    for farm in ("east", "west"):
        speed = np.abs(weather + wandering(len(hours), 0.9, 1))
        power = 1 / (1 + np.exp(-(speed - 8.5) / 1.3))
        forecast = np.abs(speed + wandering(len(hours), 0.8, 1))
        columns = {"farm": farm, "date": hours, "power": power.round(3)}
        frames.append(pd.DataFrame(columns | {"wind_speed": forecast.round(1)}))
    save("wind", pd.concat(frames), "power", 24)


def grid_loss():
    """Loss grows with the square of the load, and the load with the cold."""
    hours = pd.date_range(end="2025-01-01 23:00", periods=2_400, freq="h")
    daytime = np.sin(np.pi * hours.hour.to_numpy() / 24) ** 2
    temperature = 2 + 3 * daytime + wandering(len(hours), 0.99, 4)
    load = 300 + 80 * daytime * (1 - 0.3 * (hours.day_of_week > 4)) - 6 * temperature
    load += wandering(len(hours), 0.9, 8)
    loss = 4 + load**2 / 8_000 + rng.normal(0, 0.3, len(hours))
    table = pd.DataFrame({"loss": loss, "temperature": temperature, "load": load}).round(2)
    save("grid-loss", table.assign(date=hours), "loss", 24)


def planning():
    """Weekly sales with stock-outs and a replaced product, and an ERP system's forecasts."""
    weeks, frames, issued = pd.date_range("2022-07-04", "2025-04-28", freq="W-MON"), [], []
    season = 1 + 0.15 * np.cos(2 * np.pi * weeks.day_of_year.to_numpy() / 365)
    items = {"coffee": (600, 2), "cocoa": (200, 4), "tea": (380, 3), "juice": (280, 1)}
    for store, size in {"centre": 1.6, "harbour": 1.0, "hill": 0.7, "station": 1.3}.items():
        for item, (units, lead_weeks) in items.items():
            promo = (rng.random(len(weeks)) < 0.12) * 1
            rate = size * units * season * (1 + 0.25 * promo)
            rate *= 1 + wandering(len(weeks), 0.7, 0.08)
            # The ERP system knows something of the swings, from its customers' orders.
            for origin in np.flatnonzero((weeks >= "2024-01-01") & (weeks <= "2025-01-27")):
                ahead = slice(origin + 1, origin + 14)
                mean = rate[ahead] * (1 + wandering(14, 0.7, 0.08)[1:])
                name = "green tea" if item == "tea" else item
                columns = {"store": store, "item": name, "week": weeks[ahead], "mean": mean.round()}
                issued.append(pd.DataFrame(columns | {"origin": weeks[origin]}))
            # A festival that only the planner has heard of.
            festival = (store == "harbour") & (weeks >= "2025-01-13") & (weeks <= "2025-01-20")
            out = (rng.random(len(weeks)) < 0.02) | ((store, item) == ("hill", "cocoa")) & (
                weeks >= "2024-12-16"
            ) & (weeks <= "2024-12-30")
            sold = rng.poisson(rate * (1 + 0.4 * festival) * np.where(out, 0.1, 1))
            names = np.where((item == "tea") & (weeks >= "2024-11-04"), "green tea", item)
            columns = {"store": store, "item": names, "week": weeks, "promo": promo}
            columns |= {"units": np.where(weeks <= "2025-01-27", sold, np.nan)}
            frames.append(
                pd.DataFrame(columns | {"out_of_stock": out * 1, "lead_weeks": lead_weeks})
            )
    pd.concat(frames).to_csv(HERE / "weekly.csv", index=False)
    pd.concat(issued).to_csv(HERE / "erp.csv", index=False)
    (HERE / "overrides.csv").write_text(
        "store,item,from,to,multiply,set,total,reason\n"
        "harbour,,2025-01-13,2025-01-20,1.4,,,Harbour festival\n"
        "centre,juice,2025-01-06,2025-01-27,,700,,Sales expects a new customer\n"
        ",cocoa,2025-03-03,2025-03-24,,,4800,Spring campaign\n"
    )


retail()
wind()
grid_loss()
planning()
