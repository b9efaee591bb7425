data:
  id: [store]
  time: date
  target: units
  known: [event]
  past: [visits]
  static: [region]
  categorical: [event, region]
  seasons: [12]
horizon: 4
models:
  ets: {use: smoothing}
  pooled: {use: linear, base: recent}
  blend:
    use: ensemble
    calibrate: true
    members: [ets, pooled]
forecast: blend
backtest: {folds: 2}
reconcile:
  levels:
  - []
  - [region]
  temporal: quarter
  paths: 2
