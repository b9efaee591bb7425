"""From a user's table to a `Panel`, by the rules in docs/how-to/data.md."""
