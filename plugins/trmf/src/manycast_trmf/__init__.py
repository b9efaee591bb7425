"""Temporal regularised matrix factorisation for manycast."""
