"""The terms and blocks as CVXPY problems, and the one place that calls a conic solver."""
