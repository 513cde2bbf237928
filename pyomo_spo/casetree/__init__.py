"""The symbolic argmin of a mixed-integer program, in exact arithmetic. It knows neither Pyomo nor data."""

from pyomo_spo.casetree.budget import MAX_CASES
from pyomo_spo.casetree.derivation import derive
from pyomo_spo.casetree.output.cases import Case, Cases, Condition
from pyomo_spo.casetree.output.diagram import Diagram, Node
from pyomo_spo.casetree.output.storage import fingerprint
from pyomo_spo.casetree.part import Part
from pyomo_spo.casetree.program import Affine, Program, Row, Variable
from pyomo_spo.casetree.solution import Solution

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
