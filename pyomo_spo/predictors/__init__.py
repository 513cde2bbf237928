"""The predictors: how weights give costs, which weights are allowed, and the presolved space of them."""
