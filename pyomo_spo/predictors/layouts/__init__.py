"""How weights give costs, for each shape of features, and the coordinates in which training sees them."""
