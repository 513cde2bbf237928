"""What the pickles of the first release may hold of a diagram's softmin."""


class Gibbs:
    """An index of the arcs, which is read and not used."""
