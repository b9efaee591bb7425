"""From a long table to a `Panel`, by the rules in docs/how-to/data.md.

`rows` sorts the table's values onto a calendar, and `grid` lays those out. Where the data allows
two readings, they ask.
"""
