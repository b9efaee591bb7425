"""Tables as people write them: their shapes and columns, and dates and numbers as text."""
