"""The global optimum over a fixed number of codes, by spatial branch and bound."""
