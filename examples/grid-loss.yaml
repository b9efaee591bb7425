data:
  path: grid-loss.csv          # generated
  id: []
  time: date
  target: loss
  known: [temperature]
  past: [load]                 # metered, so known only up to now
horizon: 24
models:
  ets:   {use: smoothing}
  trees: {use: lightgbm, base: season}
  blend: {use: ensemble, members: [ets, trees], calibrate: true}
backtest: {folds: 10, mode: no-refit}
scenarios:
  cold_snap: {add: {temperature: -5}}
output: tomorrow.xlsx
