"""What the report and the analysis commands share: the page, the chart style and formatting."""
