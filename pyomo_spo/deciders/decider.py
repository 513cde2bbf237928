"""The Decider: what training and evaluation know of a problem.

It *plans* on a forecast, and *settles* the plan at the observed values: the committed variables stay, and the others
are decided again. *Regret* is how much worse that ends than perfect information. Predicted costs are the case in which
everything is committed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, Table, listing
from pyomo_spo.deciders.oracle.compiled import QUANTITY_WORK
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.program import Program
from pyomo_spo.model.domains import Domains
from pyomo_spo.model.given import sample_name

# A solve takes this many times more with integers.
_INTEGER_FACTOR = 8


def refuse_nonlinear(what: str, remedy: str) -> NoReturn:
    """Refuse ``what``, which needs an objective that is linear in the forecast."""
    raise InputError(
        f"{what} exists only for predicted costs with every Var committed, and this has a recourse. {remedy}"
    )


class Decider(ABC):
    """Solves the lower level, as a minimisation, for N samples.

    Forecasts and observed values are (N, d). Row n of every array is sample n, unless ``samples`` (M,) names the
    sample of each row. A method of training asks for the capabilities that it needs: a ``LinearDecider``,
    ``has_slopes`` or ``has_conditions``.
    """

    _index: Any = None
    fingerprint = ""
    """Of the model, for the record of a training."""
    has_ties = False
    """Whether a regret so far has met tied plans that settle differently. ``settled_cost`` then leans to the worse."""
    has_unproved_ties = False
    """Whether a regret so far was that of the plan which ``plan`` makes, since the worst tie was out of reach."""

    def __init__(self, count: int, program: Program, given: Table | None = None) -> None:
        self._count, self._program = count, program
        self._positions, self.given = np.arange(count), given
        """The (N, entries) values of the given Params, if there are any."""
        self.n_jobs = 1
        """The threads over which a solver's work is spread."""

    def __getstate__(self) -> dict[str, Any]:
        # A copy or a pickle starts without the solvers and the bases that an oracle remembers.
        return {name: value for name, value in vars(self).items() if name != "_solvers"}

    def __len__(self) -> int:
        return self._count

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of the route, or of the one that most samples take."""

    @property
    def variables(self) -> list[str]:
        """The names of the plans' columns."""
        return [variable.name for variable in self._program.variables]

    @property
    def committed(self) -> Array:
        """The positions of the variables that settling leaves as they were planned."""
        return np.arange(len(self._program.variables))

    @property
    @abstractmethod
    def domains(self) -> Domains:
        """The values that a forecast is moved to before anything is planned on it."""

    @property
    def may_fail(self) -> bool:
        """Whether a forecast might leave no plan, or a plan without a recourse."""
        return False

    @property
    def has_slopes(self) -> bool:
        """Whether ``settled_cost`` gives slopes in the forecast."""
        return False

    @property
    def without_slopes(self) -> Array:
        """(d,) flags on the entries whose slopes even that leaves out, since they move a plan by jumps."""
        return np.ones(len(self.domains.steps), dtype=bool)

    @property
    def has_some_slopes(self) -> bool:
        """Whether it has slopes in any entry."""
        return self.has_slopes and not self.without_slopes.all()

    @property
    def has_all_slopes(self) -> bool:
        """Whether the slopes describe the settled cost near a forecast, in every entry."""
        return self.has_slopes and self.domains.are_intervals and not self.without_slopes.any()

    @property
    def why_no_conditions(self) -> str:
        """Where a model with a recourse lacks ``has_conditions``, the cause."""
        return ""

    @property
    def has_conditions(self) -> bool:
        """Whether linear optimality conditions lead from a forecast to its plan, and on to the settled cost."""
        return False

    @property
    @abstractmethod
    def outline(self) -> Matrices:
        """A program with the shape and the integers of every sample's."""

    @property
    def solve_work(self) -> float:
        """The work units that a solver takes for one sample."""
        return float(
            QUANTITY_WORK * sum(self.outline.rows.shape) * (_INTEGER_FACTOR if self.outline.integer.any() else 1)
        )

    @abstractmethod
    def plan(self, forecasts: Array) -> Array:
        """(N, variables) optimal decisions. Ties go by a fixed rule that sees only that sample."""

    @abstractmethod
    def settle(self, plans: Array, observed: Array) -> Array:
        """(N, variables) ``plans`` after the recourse at the ``observed`` values. One row of either stands for all."""

    @abstractmethod
    def value(self, plans: Array, observed: Array) -> Array:
        """(N,) what ``plans`` cost once they are settled."""

    @abstractmethod
    def optimal_value(self, observed: Array) -> Array:
        """(N,) the cost with perfect information."""

    def regret_of_plans(self, plans: Array, observed: Array) -> Array:
        """(N,) regret of these very ``plans``."""
        return np.maximum(self.value(plans, observed) - self.optimal_value(observed), 0.0)

    @abstractmethod
    def regret(self, forecasts: Array, observed: Array, samples: Array | None = None) -> Array:
        """(M,) regret of the worst plan that ``forecasts`` make optimal. Infinite without a plan or a recourse."""

    @abstractmethod
    def checked_regret(self, forecasts: Array, observed: Array, *, worst_tie: bool = True) -> Array:
        """``regret`` as it may be reported. A sample that has none is refused, with the cause.

        With ``worst_tie`` it also refuses where that is out of reach, and the result of ``plan`` would stand in.
        """

    @abstractmethod
    def settled_cost(
        self, forecasts: Array, observed: Array, samples: Array, *, slopes: bool = False
    ) -> tuple[Array, Array]:
        """For a search: the (M,) cost of one of the tied plans once it is settled, and if asked its (M, d) slopes."""

    @abstractmethod
    def smoothed_regret(
        self, forecasts: Array, observed: Array, width: float, samples: Array | None = None
    ) -> tuple[Array, Array]:
        """The (N,) regret, smoothed over a ``width`` relative to the observed values, and its (N, d) gradients."""

    @abstractmethod
    def scenario(self, sample: int, observed: Array) -> Matrices:
        """The program of one sample at its ``observed`` values (d,), with the whole objective in ``known``."""

    @abstractmethod
    def varying(self, sample: int, scenarios: Array) -> dict[str, Array]:
        """The fields of that ``scenario`` which may vary, each with a first axis for the ``scenarios`` (S, d)."""

    def prices(self, observed: Array) -> Array:
        """(N, variables) what a unit of each variable costs at the ``observed`` values."""
        return np.array([self.scenario(n, values).known for n, values in enumerate(observed)])

    @abstractmethod
    def take(self, samples: Array) -> Decider:
        """The decider for ``samples`` alone."""

    def relaxed(self) -> Decider | None:
        """The decider without integrality, if a solver has to search for integers and that can be left out."""
        return None

    def has_plan(self, forecasts: Array, samples: Array) -> Array:
        """(M,) flags on the ``forecasts``, within their domains, at which the model has an optimum."""
        return np.ones(len(forecasts), dtype=bool)

    def feasibility_cut(self, sample: int, forecast: Array, scale: Array) -> tuple[Array, float] | None:
        """``normal · values ≤ side`` for all values that leave a plan, but not for ``forecast``; if one is known."""
        return None

    def recourse_cut(self, sample: int, forecast: Array, observed: Array, scale: Array) -> tuple[Array, float] | None:
        """The same for values near ``forecast`` whose plan has a recourse at the ``observed`` ones. It is a guess."""
        return None

    def check_totals(self, values: Array, what: str) -> None:  # noqa: B027
        """Refuse the first sample whose plan for ``values``, which are ``what``, breaks a total's sign bound."""

    def faults(self, plans: Array) -> Iterator[tuple[int, list[str]]]:
        """Each sample whose plan is infeasible and yet can be settled, and what it misses."""
        return iter(())

    def outcome(self, plans: Array, observed: Array) -> tuple[Array, Array]:
        """``settle`` and ``value``, with NaN and infinity where a plan is NaN, is infeasible or has no recourse."""
        settled, costs = self.settle(plans, observed), self.value(plans, observed)
        failed = [*np.flatnonzero(np.isnan(costs)), *(sample for sample, _ in self.faults(plans))]
        settled[failed], costs[failed] = np.nan, np.inf
        return settled, costs

    def failure(self, sample: int, plan: Array | None, forecast: Array | None, observed: Array) -> InputError:
        """Why a ``sample`` has no outcome: on account of its ``plan``, or without one of its ``forecast``."""
        assert plan is not None
        missed = [name for _, names in self.take(np.array([sample])).faults(plan[None]) for name in names]
        return InputError(f"The plan of {self.sample_name(sample)} is infeasible: it misses {listing(missed)}.")

    @abstractmethod
    def best_tied_cost(self, forecasts: Array, observed: Array) -> Array:
        """(N,) the settled cost of the best among the plans that ``forecasts`` make optimal."""

    def name_samples(self, positions: Array, index: Any) -> None:
        """Before any solve: have messages name the samples as those at ``positions`` of a table with this ``index``."""
        self._positions, self._index = positions, index

    def sample_name(self, sample: int) -> str:
        """How a message names it."""
        return sample_name(int(self._positions[sample]), self._index)
