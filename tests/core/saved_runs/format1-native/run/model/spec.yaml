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
  ets:
    use: smoothing
    tune:
      space:
        trend: [none, theta]
      folds: 1
  net:
    use: network
    hidden: [4]
    strategy: blocks
    block: 2
  rates:
    use: glm
    strategy: direct
    block: 2
    features:
      lags: [1, 12]
      differences: [2]
      rolling:
        std: [3]
        max: [3]
      expanding: [min]
      ewm:
        mean: [0.3]
      calendar: [month]
      fourier: {'12': 1}
      groups: [region]
  paths: {use: linear, strategy: multi_output, effects: multiplicative}
  factors: {use: linear, strategy: dfml, base: season}
  grouped:
    use: linear
    transforms:
    - {use: scale}
    by: [region]
    base: recent
  foreseen:
    use: mean
    as_known: {visits: seasonal_naive}
  sampled: {use: bootstrap, member: ets, paths: 20}
  blend:
    use: ensemble
    calibrate: true
    members: [ets, net, rates, paths, factors, grouped, foreseen, sampled]
forecast: blend
backtest: {folds: 2}
