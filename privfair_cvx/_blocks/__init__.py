"""The blocks of Lemma 2 and the joint subproblem in CVXPY, and the calls to a conic solver."""
