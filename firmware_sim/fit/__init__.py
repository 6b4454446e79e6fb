"""Ridge regression across tables, through the real protocol."""
