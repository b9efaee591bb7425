"""From a spec and its data to scores and a forecast: plan, cut origins, run jobs, combine."""
