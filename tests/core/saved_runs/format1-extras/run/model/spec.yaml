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
  theta: {use: darts.FourTheta}
  lagged: {use: darts.LinearRegressionModel, lags: 4}
  dlinear: {use: darts.DLinearModel, input_chunk_length: 6, max_steps: 10}
  mlp: {use: neuralforecast.MLP, input_size: 12, hidden_size: 8, max_steps: 10}
  blend:
    use: ensemble
    calibrate: true
    members: [theta, lagged, dlinear, mlp]
forecast: blend
backtest: {folds: 2}
