"""CSV, TSV and xlsx tables, in the layouts that labs keep."""
