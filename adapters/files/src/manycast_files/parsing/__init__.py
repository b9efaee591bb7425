"""Reading tables as people write them: wide shapes, totals, and dates and numbers as text."""
