"""The block ``spo``: the single-level training problem, and the predictor that its solution holds."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData, declare_custom_block

from pyomo_spo.clock import Clock
from pyomo_spo.errors import SolutionError
from pyomo_spo.gdp.cases import Cases
from pyomo_spo.gdp.formulations import FORMULATIONS
from pyomo_spo.gdp.formulations.disjunctions import check_size, declare_disjunctions, options_of
from pyomo_spo.gdp.weights import add_weights, is_detached, solved_weights, weight_vars
from pyomo_spo.weights.predictor import Predictor

# A solver's binaries and rows are off by up to this much.
_SOLVER_TOLERANCE = 2e-5
# Regrets that differ by less than this share of a mistake differ by rounding alone.
_ROUNDING_OF_REGRET = 1e-9
# Optimal predictors make the smallest mistakes, so this quantile of them counts as 1 in the objective.
_SMALL_MISTAKES = 0.05


class Build(NamedTuple):
    """How a block was built."""

    formulation: str
    regret_unit: float
    """The regret that counts as 1 in the block's objective."""
    seconds: float
    components: frozenset[str]
    """The names in ``lower_level``, by which a user's additions are told apart."""


@declare_custom_block(name="TrainingBlock")
class TrainingBlockData(BlockData):
    """What ``spo.exact`` adds to a block.

    Attributes
    ----------
    theta, intercept : Var
        The predictor, in the user's units and signs.
    regret : Expression
        An upper bound on the mean regret, which is tight when it is minimised.
    objective : Objective
        A well-scaled multiple of ``regret``.
    decision : Var
        With ``formulation="tree"``: the induced decisions, by sample number and variable name.
    """

    is_training_block = True

    def predictor(self) -> Predictor:
        """The predictor that the solver found, once its regret has been recomputed."""
        claimed, weights = self._claimed_regret(), solved_weights(self)
        actual = self._cases.regret(weights)
        if actual > claimed * (1 + _SOLVER_TOLERANCE) + _ROUNDING_OF_REGRET * self._build.regret_unit:
            raise SolutionError(
                f"The solution in {self.name} claims a mean regret of {claimed:.6g}, but its predictor has "
                f"{actual:.6g}. The solver's tolerances have swallowed the margin, or the values have changed "
                "since. Solve with spo.solve(), or transform with a larger margin=."
            )
        if is_detached(self):
            for weight, value in zip(weight_vars(self), weights.tolist(), strict=True):
                weight.set_value(value, skip_validation=True)
        return self._cases.task.layout.predictor(weights)

    def _claimed_regret(self) -> float:
        """The regret that the indicators stand for. Raises unless they hold a solution."""
        point = [scaled.value for scaled in self.scaled.values()]
        if None in point and not any(weight.fixed for weight in self.theta.values()):
            raise SolutionError(
                f"{self.name} is unsolved: it holds no values. Call spo.solve(model), or relax the model "
                "(gdp.bigm) and solve it, and check that the solver found a solution."
            )
        position = np.array([*point, self.unit.value or 0.0], dtype=float)
        relaxed = not any(choice.active for choice in self.lower_level.choice.values())
        for options in options_of(self):
            values = np.array([option.disjunct.binary_indicator_var.value for option in options], dtype=float)
            chosen = options[int(values.argmax())]
            decided = abs(values - np.eye(len(values))[values.argmax()]).max() <= _SOLVER_TOLERANCE
            if not relaxed and not (decided and (chosen.rows @ position >= -_SOLVER_TOLERANCE).all()):
                raise SolutionError(
                    f"{self.name} is unsolved, or was solved without being relaxed, in which case the solver "
                    "ignored its disjunctions. Call spo.solve(model), or apply gdp.bigm and solve again."
                )
            if not decided:
                raise SolutionError(
                    f"{self.name} is unsolved: its indicators are missing or fractional, so the solver stopped "
                    "without a solution. Give it more time, or call spo.solve(model)."
                )
        regrets = self._cases.regrets
        total = sum(
            regrets[n][p][k] for (n, p, k), y in self.lower_level._charged.items() if (pyo.value(y, False) or 0) > 0.5
        )
        return float(total) / len(self._cases.task.samples)


def build_block(cases: Cases, formulation: str, clock: Clock) -> Any:
    """A block that belongs to no model yet, so that a failure leaves the user's as it was."""
    FORMULATIONS[formulation].check(cases)
    # The rows that link the weights to the point are dense.
    check_size(cases.coordinates.size * cases.task.layout.size, formulation)
    begun, count = clock.elapsed, len(cases.task.samples)
    block = TrainingBlock(concrete=True)  # type: ignore[name-defined]  # noqa: F821
    block._cases = cases
    add_weights(block, cases)
    declare_disjunctions(block)
    charged = block.lower_level._charged = FORMULATIONS[formulation].add(block, cases, clock)
    terms = [(regret, y) for (n, p, k), y in charged.items() if (regret := float(cases.regrets[n][p][k]))]
    block.lower_level.regret = pyo.Expression(expr=pyo.quicksum(regret / count * y for regret, y in terms))
    block.regret = pyo.Expression(expr=block.lower_level.regret)
    mistakes = [regret for regret, _ in terms] or [1.0]
    unit = max(float(np.quantile(mistakes, _SMALL_MISTAKES)), _ROUNDING_OF_REGRET * max(mistakes)) / count
    block.objective = pyo.Objective(expr=block.regret / unit)
    block._build = Build(formulation, unit, clock.elapsed - begun, frozenset(block.lower_level.component_map()))
    return block


def training_blocks(model: Any) -> list[Any]:
    """The active training blocks in ``model``."""
    return [block for block in model.block_data_objects(active=True) if isinstance(block, TrainingBlockData)]
