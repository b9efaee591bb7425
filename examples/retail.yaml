data:
  path: retail.csv             # generated; its last rows hold the plan, with no units yet
  id: [store, item]
  time: date
  target: units
  known: [price, promo]
horizon: 14
models:
  ets:   {use: smoothing}
  trees: {use: lightgbm, base: recent}
  blend: {use: ensemble, members: [ets, trees], calibrate: true}
backtest: {folds: 4, mode: no-refit}
reconcile: {levels: [[], [store], [item]], totals: ets}
scenarios:
  tea_week: {set: {promo: 1}, where: {item: tea}, from: 2025-01-06, to: 2025-01-12}
