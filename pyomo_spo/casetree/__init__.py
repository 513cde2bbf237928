"""The symbolic argmin of a mixed-integer program, in exact arithmetic. It knows neither Pyomo nor data.

The objective is ``c · usage(x) + known(x)``, for unknown costs ``c``. Throughout this package:

- the *image* of a decision x is ``(usage(x), known(x))``, which fixes its value under every cost;
- a *vertex* is an image that is the only optimal one on an open set of costs, and that set is its *case*;
- a *facet* of a case is the hyperplane in cost space that separates it from an adjacent case;
- a *part* is a group of variables that shares no constraint with the rest;
- *homogeneous costs* ``(c, λ)``, with λ > 0, stand for ``c / λ``, so that all arithmetic is on integers.
"""

from pyomo_spo.casetree.derivation import derive
from pyomo_spo.casetree.limits import MAX_CASES
from pyomo_spo.casetree.output.cases import Case, Cases, Condition
from pyomo_spo.casetree.output.diagram import Diagram, Node
from pyomo_spo.casetree.output.storage import fingerprint
from pyomo_spo.casetree.part import Part
from pyomo_spo.casetree.solution import Solution
from pyomo_spo.lp.program import Affine, Program, Row, Variable

__all__ = [
    "MAX_CASES",
    "Affine",
    "Case",
    "Cases",
    "Condition",
    "Diagram",
    "Node",
    "Part",
    "Program",
    "Row",
    "Solution",
    "Variable",
    "derive",
    "fingerprint",
]
