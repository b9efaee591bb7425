data:
  id: [id]
  time: date
  target: y
  seasons: [12]
horizon: 6
models:
  ets: {use: smoothing}
  pooled: {use: linear}
  blend:
    use: ensemble
    members: [ets, pooled]
forecast: blend
backtest: {folds: 1}
reconcile: {use: sum, label: all}
executor: {workers: 1}
