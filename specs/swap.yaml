# One idea, a linear model of recent values, from four backends. Only `use` differs.
data: {source: competitions, name: m3_quarterly, limit: 100}
horizon: 8
models:
  statsforecast:  {use: statsforecast.AutoRegressive}
  darts:          {use: darts.LinearRegressionModel}
  neuralforecast: {use: neuralforecast.NLinear}
  native:         {use: linear}
backtest: {folds: 1}
