"""Transforms for any manycast model: logs, differences, seasonal adjustment and more."""
