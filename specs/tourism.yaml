# 427 quarterly series from the Tourism competition: two backends and their blend.
# It needs the extra `statsforecast`.
data: {source: competitions, name: tourism_quarterly}
horizon: 8
models:
  ets:   {use: statsforecast.AutoETS}
  trees: {use: lightgbm}
  blend: {use: ensemble, members: [ets, trees], calibrate: true}
