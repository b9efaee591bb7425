# Item, store, region and company figures that agree, by day and by week. The table has a row per
# item, store and day. docs/how-to/hierarchies.md says which method to pick.
data:
  path: sales.csv
  id: [store, item]
  time: date
  target: units
  known: [price]
  static: [region]
  value: price                # weighs WRMSSE by revenue
horizon: 28
reconcile:
  levels: [[], [region], [store], [item], [region, item]]   # [] is the company
  temporal: [week]
  method: auto                # or bottom_up, where the items' own forecasts must stand
