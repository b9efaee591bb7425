"""Seasons, trends and tests of series."""
