"""`train` and `predict`. Every forecast and backtest goes through one of those two modules."""
