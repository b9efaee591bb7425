"""From the spec's `data` to a `Panel`: a dataset fetches the table, and parsers lay it out."""
