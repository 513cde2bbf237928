"""The diagram route: decisions as the paths of a layered graph."""
