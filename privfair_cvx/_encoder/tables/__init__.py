"""Reading tables, and turning their rows into symbols."""
