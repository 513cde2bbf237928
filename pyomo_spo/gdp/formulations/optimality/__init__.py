"""The formulation that lists nothing: the optimality conditions of an LP."""
