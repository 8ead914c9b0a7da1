"""A user's convex function of a vector, as data: listed atoms over affine arguments.

`reading` turns a CVXPY expression into an `Expression`, and `text` builds one from a formula.
`atoms` holds the mathematics of each atom, and `expression` chains them.
"""
