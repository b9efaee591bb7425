"""Bayesian trend models for manycast."""
