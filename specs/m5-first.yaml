# After the winner of M5 Accuracy: recursive and direct Tweedie trees on raw sales, by store and
# by department, averaged. The table has a row per item, store and day.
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
  recursive_by_store: &recursive
    use: lightgbm
    by: store_id
    strategy: recursive
    objective: tweedie
    tweedie_variance_power: 1.1
    base: none
    features:
      standard: false
      lags: [1, 2, 3, 7, 14, 21, 28]
      rolling: {mean: [7, 14, 30, 60, 180], std: [7, 30, 180]}
      calendar: [weekday, day, week, month]
      events: true
  recursive_by_department: {<<: *recursive, by: dept_id}
  direct_by_store: &direct {<<: *recursive, strategy: direct, block: 28}
  direct_by_department: {<<: *direct, by: dept_id}
  average:
    use: ensemble
    members: [recursive_by_store, recursive_by_department, direct_by_store, direct_by_department]
    weights: mean
