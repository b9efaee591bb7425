# After fourth place in M5 Accuracy: Tweedie trees on raw sales, a model for each store and each
# week ahead. The table has a row per item, store and day.
data:
  path: m5.parquet
  id: [item_id, store_id]
  time: date
  target: sales
  known: [sell_price, snap, event]
  static: [item_id, dept_id, store_id]
horizon: 28
backtest: {folds: 1}
models:
  weekly:
    use: lightgbm
    by: store_id
    strategy: direct
    block: 7
    objective: tweedie
    tweedie_variance_power: 1.1
    base: none
    features:
      standard: false
      lags: [1, 2, 3, 7, 14, 21, 28]
      rolling: {mean: [7, 14, 30, 60, 180], std: [7, 30, 180]}
      calendar: [weekday, day, week, month]
      events: true
