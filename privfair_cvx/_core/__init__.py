"""The bottom layer: errors, sources, divergences, the objective and results."""
