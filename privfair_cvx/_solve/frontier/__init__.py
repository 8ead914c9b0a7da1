"""Frontiers: the same program solved at many settings, and the choices among the results."""
