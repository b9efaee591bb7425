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
  rates: {use: lightgbm, objective: poisson, trees: 10}
  line: {use: drift}
  blend:
    use: ensemble
    calibrate: true
    members: [rates, line]
forecast: blend
backtest: {folds: 2}
