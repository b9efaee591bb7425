"""Probabilistic, relative and weighted scores for manycast."""
