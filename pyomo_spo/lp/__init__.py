"""Linear programs: as exact numbers and as matrices, their scaling and checking, and the solvers that take them.

The objective is the minimisation of ``c · usage(x) + known(x)``, for d costs ``c`` that are predicted. The *image* of a
decision x is ``(usage(x), known(x))``. Shapes use N for the number of samples.
"""
