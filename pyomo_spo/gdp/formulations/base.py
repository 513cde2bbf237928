"""What the training block, and whoever solves it, needs of a formulation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from itertools import permutations
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pyomo_spo.core.budget import Budget, enforced
from pyomo_spo.core.errors import SolutionError
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.frame import Frame
from pyomo_spo.training.task import Task

Values = list[tuple[Any, float]]
"""Variables, each with a value."""

SOLVER_TOLERANCE = 2e-5
"""A solver's binaries and rows are off by up to this much."""

TOO_LARGE = "The single-level model is too large for the time or the memory"

# The regrets of this many predictors are kept, since a pass over the samples can be slow.
_REMEMBERED = 16


class Decisions(NamedTuple):
    """The variables that ``block.decision`` has for each sample."""

    names: list[str]
    bounds: Array
    """(2, N, variables)"""
    integer: Array


class Formulation(ABC):
    """One way to write the lower level of ``task``. Making it writes nothing, and raises if it does not suit.

    Attributes
    ----------
    frame : Frame
        Only the implicit block has none.
    size : int
        How large the rows are, in coefficients.
    regret_unit : float
        The mean regret that counts as 1 in the block's objective.
    decisions : Decisions or None
    """

    name: ClassVar[str]
    proves: ClassVar[str] = (
        "A MILP solver proves the least regret among the predictors in the box that separate decisions by the margin."
    )
    widening: ClassVar[str] = "a larger box= or a smaller margin="
    """The options with which that proof covers more predictors."""
    has_rows: ClassVar[bool] = False
    is_the_only_proof: ClassVar[bool] = False
    """Whether the built-in search proves next to nothing on its tasks, so that a MILP solver is always worth a turn."""
    frame: Frame
    size: int
    regret_unit: float
    decisions: Decisions | None = None

    @classmethod
    def accepts(cls, task: Task) -> bool:
        """Whether the task's decider has the capabilities that it needs. It may still be too large."""
        return task.is_linear_in_costs

    def __init__(self, task: Task, margin: float) -> None:
        self.task = task
        self._regrets: dict[bytes, float] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Formulation:
        # It belongs to no model, so the clones of a model share it.
        return self

    @property
    def proof_holds(self) -> bool:
        """Once the rows are written: whether their numbers let a MILP solver's bound be believed."""
        return True

    @property
    def usual_decisions(self) -> tuple[Array, Array] | None:
        """If decisions grow with the predictions: (N, variables) those at 0, and how far the data move them."""
        return None

    def regret(self, weights: Array) -> float:
        """The mean regret of ``weights``, recomputed from their predictions. Infinite without a plan or a recourse."""
        if (known := self._regrets.get(weights.tobytes())) is None:
            self.remember(weights, known := self._recompute(weights))
        return known

    def regret_at(self, _: float, *weights: float | None) -> float:
        """``regret``, in the form of a Pyomo ExternalFunction. The first argument only stops file writers."""
        if None in weights:
            raise SolutionError("The regret has no value while a weight has none. Call spo.solve(model).")
        return self.regret(np.array(weights, dtype=float))

    def measured_regret(self, weights: Array) -> float | None:
        """As ``regret``, but None if the pass over the samples does not end within the enforced budget."""
        known = self._regrets.get(weights.tobytes())
        if known is None and (known := self.task.candidate(weights).measure(enforced())) is not None:
            self.remember(weights, known)
        return known

    def remember(self, weights: Array, regret: float) -> None:
        """Take note of a ``regret`` that was recomputed elsewhere."""
        self._regrets = dict([*self._regrets.items(), (weights.tobytes(), regret)][-_REMEMBERED:])

    def _recompute(self, weights: Array) -> float:
        return self.task.regret(weights)


class Explicit(Formulation):
    """A formulation with rows, which go into ``block.lower_level``."""

    has_rows = True
    too_large: ClassVar[str] = "The optimality conditions of these samples are too large to write."
    """What "auto" says where it raises TooLargeError."""

    @classmethod
    def obstacle(cls, task: Task) -> str:
        """Why it is not worth trying on a ``task`` that it accepts, if that can be seen at a glance."""
        return ""

    @abstractmethod
    def write(self, block: Any, budget: Budget) -> Any:
        """Add the rows, and return the mean regret that they charge."""

    def strengthen(self, block: Any, task: Task, near: Array, budget: Budget) -> None:
        """Add rows that every predictor in the region of ``task`` meets. Good weights ``near`` steer them."""

    @abstractmethod
    def sides_at(self, block: Any, position: Array, share: float) -> Values:
        """The binaries, for the disjuncts that hold by ``share`` of the margin at ``position``, or else nearly."""

    @abstractmethod
    def values_at(self, block: Any, weights: Array) -> Values:
        """The variables of the lower level, with the true regret of ``weights``. The margin may be missed."""

    @abstractmethod
    def start_at(self, block: Any, position: Array) -> Values | None:
        """The variables of the lower level, as a solution at ``position`` has them. None if there is none."""

    @abstractmethod
    def claimed_regret(self, block: Any) -> tuple[float, float]:
        """The mean regret that the solution in ``block`` stands for, and by how much tolerances may have lowered it."""

    @abstractmethod
    def disjuncts_hold(self, block: Any) -> bool:
        """Whether the values in ``block`` meet the chosen disjuncts, the margin aside."""

    def pairwise_big_m(self, block: Any) -> dict[tuple[Any, Any], Any]:
        """For each row and each other disjunct, the M that it needs there: far quicker than gdp.mbigm's own solves."""
        lower_level = block.lower_level
        return {
            (row, other): lower_level.BigM[row]
            for choice in lower_level.choice.values()
            for disjunct, other in permutations(choice.disjuncts, 2)
            for row in disjunct.holds.values()
        }

    def pin_decisions(self, block: Any) -> bool:
        """Add what it takes for ``decision`` to be optimal at the predicted costs. Returns whether rows were added."""
        return False

    def is_decided(self, block: Any) -> bool:
        """Whether the solution's ``decision`` is optimal at its predicted costs."""
        return True

    def sides_off_ties(self, block: Any) -> Values:
        """The binaries that keep the decisions of the solution in ``block``, and leave its point the most room."""
        return [(y, y.value) for sides in block.lower_level.sides() for y in sides]

    def resting_on_the_box(self, block: Any) -> list[Any]:
        """The rows, outside the disjuncts, that some predictor outside the box or within the margin may break."""
        return []


class WithDecisions(Explicit):
    """A formulation whose block has the Var ``decision``."""

    decisions: Decisions

    @abstractmethod
    def worst_decisions(self, weights: Array) -> Array:
        """(N, variables) the worst decisions that ``weights`` make optimal."""
