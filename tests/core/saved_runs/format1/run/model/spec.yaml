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
  ets: {use: statsforecast.AutoETS}
  smooth: {use: statsforecast.SimpleExponentialSmoothingOptimized}
  trees: {use: lightgbm, trees: 10}
  pooled: {use: linear}
  blend:
    use: ensemble
    calibrate: true
    members: [ets, smooth, trees, pooled]
forecast: blend
backtest: {folds: 2}
