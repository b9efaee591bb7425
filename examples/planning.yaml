data:
  path: weekly.csv
  id: [store, item]
  time: week
  target: units
  known: [promo]
  static: [lead_weeks]
  exclude: out_of_stock
  successors: {old: tea, new: green tea}
horizon: 13
preset: fast
models:
  erp:  {use: external, path: erp.csv}
  both: {use: ensemble, members: [blend, erp]}
forecast: both
backtest: {origins: [2024-01-01, 2024-04-01, 2024-07-01, 2024-09-30], mode: no-refit}
reconcile: {levels: [[], [store], [item]]}
overrides: overrides.csv
lead_time: {steps: lead_weeks, service_level: 0.95}
periods: [month, 4-4-5]
