"""One file for each way to write the lower level as disjunctions. Each has the same four functions.

``foresee(argmin, task)`` and ``check(cases)`` refuse a model that would be too large, from one sample and from all.
``add(block, cases, clock)`` writes it. ``values_at(block, weights)`` gives its variables' values for a predictor.
"""

from pyomo_spo.gdp.formulations import dominance, tree

FORMULATIONS = {"dominance": dominance, "tree": tree}
