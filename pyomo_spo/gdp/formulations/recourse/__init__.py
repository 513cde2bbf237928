"""The complementarity formulation for an LP whose right-hand sides are predicted.

It shares only the writing of rows and disjunctions with ``optimality``, because the two are duals of each other. There
the feasible set is fixed, so each variable has a finite range and the multipliers move with the prediction. Here the
multipliers' set is fixed, and the slacks move with the prediction and grow with the box.
"""
