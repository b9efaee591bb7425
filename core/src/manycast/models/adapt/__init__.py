"""Supplies what a model's capabilities say that it lacks."""
