"""The functions f of f-divergences: the built-in ones, and those that users write."""
