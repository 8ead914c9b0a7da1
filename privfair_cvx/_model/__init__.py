"""What a problem is: sources, expressions, terms, statements and results."""
