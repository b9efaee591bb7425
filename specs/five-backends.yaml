# All five backends in one blend, with weights learned from the backtest.
data: {source: competitions, name: tourism_quarterly, limit: 100}
horizon: 8
models:
  ets:        statsforecast.AutoETS
  theta:      darts.FourTheta
  net:        neuralforecast.NHITS
  trees:      lightgbm
  pretrained: chronos
  blend:      {use: ensemble, members: [ets, theta, net, trees, pretrained]}
backtest: {folds: 2}
