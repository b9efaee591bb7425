"""The built-in models and scores, and the wrappers that supply what a model lacks."""
