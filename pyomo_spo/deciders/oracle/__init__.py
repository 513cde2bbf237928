"""The oracle route: decisions from a solver, one sample at a time.

The compiled simplex method (``compiled``, ``tableau``) takes the samples first, in a ``stack``. Those that it cannot
finish or verify go to HiGHS (``vertex_solver``), whose answers ``relaxation``, ``integer_search`` and ``branching``
make accurate where the numbers lie far apart.
"""
