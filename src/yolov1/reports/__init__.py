"""Single-file HTML pages."""
