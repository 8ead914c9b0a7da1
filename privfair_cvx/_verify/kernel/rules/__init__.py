"""One rule for each kind of proof. Each gives a number that no feasible channel scores above."""
