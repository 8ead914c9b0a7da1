"""A program: its text, its statement, the form that methods see, and its results."""
