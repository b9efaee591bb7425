"""Scenarios and guardrails."""
