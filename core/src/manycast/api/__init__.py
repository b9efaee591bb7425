"""The Python API: `run`, `backtest`, `check`, `read` and `load`, and the `Run` that they give."""
