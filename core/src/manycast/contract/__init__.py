"""All that a plugin needs: the hooks, the types that they announce, and the spec.

Start with `datasets`, `models`, `evaluators` and `reconcilers`. This layer imports no other.
"""
