"""From a stated problem to a result: the route, the methods and the frontiers."""
