# The method that won Kaggle's Walmart store sales competition: keep what a department's stores
# have in common, take out the year by STL, and forecast the rest by ETS. Point it at your own
# weekly file, which needs two years of rows for the season. It needs the extra `statsforecast`.
data:
  path: sales.csv
  id: [store, dept]
  time: date
  target: sales
  gaps: zero
horizon: 39
models:
  svd_stl_ets:
    use: statsforecast.AutoETS
    season_length: 1
    transforms: [{use: svd, rank: 12}, stl]
    by: [dept]
backtest: {folds: 1}
