"""The key `robust`: prior adjustment of an untidy history, around any model.

As in seasonal adjustment, calendar effects, outliers and level shifts are estimated first and taken
out. The model forecasts what is left, and the calendar effects are then put back. `batch` takes
the steps in order, and `model` is the wrapper.
"""
