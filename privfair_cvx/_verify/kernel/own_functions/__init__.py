"""The functions inside `expected` and `convex`. Trusted only where one is used."""
