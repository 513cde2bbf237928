"""The errors that the package raises on purpose."""


class SPOError(Exception):
    """The base of every error that pyomo_spo raises on purpose."""


class InputError(SPOError, ValueError):
    """A model, table, file or option cannot be used. The message names the cause and the remedy."""


class TooLargeError(InputError):
    """The work would pass a documented limit. The message says what to use instead."""


class SolutionError(SPOError, ValueError):
    """A model holds no solution, or one that does not survive recomputation."""
