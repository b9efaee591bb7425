"""Public holidays as known covariates for manycast."""
