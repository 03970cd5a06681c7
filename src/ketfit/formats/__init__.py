"""One reader per file format, and the writers."""
