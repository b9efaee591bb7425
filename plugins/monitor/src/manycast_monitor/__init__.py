"""Past forecasts against new actuals."""
