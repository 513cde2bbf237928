"""The regret of a block that has no rows: an expression that can be evaluated, but that no solver can read."""

from __future__ import annotations

from typing import Any

import numpy as np
from pyomo.core.expr.numeric_expr import ExternalFunctionExpression
from pyomo.core.expr.numvalue import NumericValue

from pyomo_spo.core.errors import SolutionError, SPOError
from pyomo_spo.gdp.formulations.base import Formulation


class _Lock(NumericValue):
    """An argument that refuses to say whether it is fixed. File writers ask that, or for its ``value``."""

    def __init__(self, message: str) -> None:
        self.message = message

    def __call__(self, exception: bool = True) -> float:
        return 0.0

    def __str__(self) -> str:
        return "spo.solve"

    def to_string(self, *args: Any, **kwargs: Any) -> str:
        return str(self)

    def is_fixed(self) -> bool:
        # Pyomo would catch a ValueError, and go on.
        raise SPOError(self.message)

    value = property(is_fixed)


class _Regret:
    """What Pyomo takes for an external function."""

    def __init__(self, formulation: Formulation) -> None:
        self.formulation = formulation

    def getname(self, *args: Any, **kwargs: Any) -> str:
        return "recomputed_regret"

    def evaluate(self, arguments: list[float | None]) -> float:
        if None in arguments:
            raise SolutionError("The regret has no value while a weight has none. Call spo.solve(model).")
        return self.formulation.regret(np.array(arguments[1:], dtype=float))

    def get_units(self) -> None:
        """It has none, and its arguments need none."""

    get_arg_units = get_units


def refusal(formulation: Formulation) -> str:
    """What a plain solver or a file writer says of a block without rows."""
    cause = (
        "its rows are not written yet. Relax the model first, with gdp.bigm, or solve it"
        if formulation.has_rows
        else "its formulation is 'implicit', which has no rows. Solve the model"
    )
    return f"No plain solver or file can take this spo block: {cause} with spo.solve(model) or SolverFactory('spo')."


def recomputed_regret(formulation: Formulation, weights: list[Any]) -> Any:
    """An expression whose value is the mean regret of the Vars ``weights``."""
    return ExternalFunctionExpression((_Lock(refusal(formulation)), *weights), _Regret(formulation))
