data:
  path: wind.csv               # generated
  id: farm
  time: date
  target: power                # as a share of capacity
  known: [wind_speed]          # the weather forecast, in the history too
  bounds: [0, 1]
horizon: 24
quantiles: [0.05, 0.25, 0.5, 0.75, 0.95]
models:
  trees: {use: lightgbm, base: none, calibrate: true}
backtest: {folds: 10, mode: no-refit}
scenarios:
  calmer:  {multiply: {wind_speed: 0.8}, guardrail: worst}
  windier: {multiply: {wind_speed: 1.2}, guardrail: best}
