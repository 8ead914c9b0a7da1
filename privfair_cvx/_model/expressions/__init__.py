"""What a user writes, as data.

`parser` reads text, and `functions` holds the one table of the names that text may call. A function
of the ratio t becomes one of the `trees`, which `jets` evaluates. A convex function of a vector
becomes an `Expression`, which is layers of `atoms`. `cvxpy_nodes` reads CVXPY for both.
"""
