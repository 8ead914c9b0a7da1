"""A user's own f: its values, its convexity and its conjugate. Trusted only where one is used."""
