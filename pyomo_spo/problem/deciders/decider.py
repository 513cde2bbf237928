"""The lower level for a batch of samples, with or without given data: all that training needs of a problem."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pyomo_spo.casetree import MAX_CASES, Program
from pyomo_spo.data.tables import Array, Table
from pyomo_spo.errors import InputError
from pyomo_spo.problem.argmin import Argmin
from pyomo_spo.problem.conditioning.violations import first_fault
from pyomo_spo.problem.deciders.differences import known_terms_differ, usage_directions
from pyomo_spo.problem.deciders.oracle.route import Oracle, OracleRoute
from pyomo_spo.problem.deciders.routes import Route
from pyomo_spo.problem.deciders.table import DecisionTable
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.reading.given import sample_name
from pyomo_spo.problem.reading.signed_totals import SignedTotal


def value_of(images: Array, costs: Array) -> Array:
    """(N,) objective under ``costs`` of the decisions that have these ``images``."""
    return (images[:, :-1] * costs).sum(axis=1) + images[:, -1]


class Decider(ABC):
    """Solves the lower level, as a minimisation, for N samples: their decisions, values and regret.

    Costs are (N, d). Row n of every array is sample n, unless ``samples`` (M,) names the sample of each row.
    """

    has_unproved_ties = False
    """Whether a regret so far was that of the plan which ``decide`` makes, since the worst tie was out of reach."""

    def __init__(self, count: int, program: Program, given: Table | None = None) -> None:
        self._count, self._program = count, program
        self.given = given
        """The (N, entries) values of the given Params, if there are any."""
        self.n_jobs = 1
        """The threads over which a solver's work is spread."""
        self.max_cases = MAX_CASES
        """The most cases that ``argmin`` lists for one part."""
        self.signed_totals: tuple[SignedTotal, ...] = ()
        """The totals whose sign bounds the program leaves out."""

    def __getstate__(self) -> dict[str, Any]:
        # A copy or a pickle starts without the solvers and the bases that an oracle remembers.
        return {name: value for name, value in vars(self).items() if name != "_remembering"}

    def __len__(self) -> int:
        return self._count

    @property
    @abstractmethod
    def route(self) -> Route | None:
        """The route that all samples share, or None where their programs differ."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of the route, or of the one that most samples take."""

    @abstractmethod
    def decide(self, costs: Array) -> Array:
        """(N, variables) optimal decisions. Ties go by a fixed rule that sees only that sample."""

    @abstractmethod
    def best(self, costs: Array, samples: Array | None = None) -> Array:
        """(M, variables) decisions of least value, with no allowance for ties."""

    def optima(self, observed: Array, samples: Array | None = None) -> Array:
        """As ``best``, for the costs that a regret will be measured under. A solver remembers them."""
        return self.best(observed, samples)

    def sweep(self, costs: Array, samples: Array) -> Array:
        """As ``best``, for long runs of costs that change little from row to row, and to nine digits of their terms."""
        return self.best(costs, samples)

    @abstractmethod
    def regret(self, predicted: Array, observed: Array, samples: Array | None = None) -> Array:
        """(M,) regret of the worst decision that ``predicted`` makes optimal."""

    def checked_regret(self, predicted: Array, observed: Array, *, worst_tie: bool = True) -> Array:
        """``regret`` as it may be reported. It refuses a decision that breaks the sign bound of a total.

        With ``worst_tie`` it also refuses where that is out of reach, and the plan of ``decide`` would stand in.
        """
        self.check_totals(observed, "observed costs")
        self.check_totals(predicted, "predicted costs")
        return self.regret(predicted, observed)

    @abstractmethod
    def images(self, decisions: Array, samples: Array | None = None) -> Array:
        """(M, d + 1): the usage of each decision and then its known terms, constants included."""

    @abstractmethod
    def matrices(self, sample: int) -> Matrices:
        """The program of one sample, as arrays."""

    def program(self, sample: int) -> Program:
        """The program of one sample, in exact numbers."""
        return self._program

    @property
    def variables(self) -> list[str]:
        """The names of the decisions' columns."""
        return [variable.name for variable in self._program.variables]

    @abstractmethod
    def argmin(self, sample: int) -> Argmin:
        """The argmin of one sample, shared with those equal to it. Raises TooLargeError."""

    @abstractmethod
    def tables(self, max_cases: int) -> list[DecisionTable] | None:
        """Each sample's table, or None if a part has more than ``max_cases`` decisions or listing takes long."""

    @abstractmethod
    def use_tables(self) -> None:
        """Decide by each sample's table from now on, whatever the route was. Raises TooLargeError."""

    @abstractmethod
    def take(self, samples: Array) -> Decider:
        """The decider for ``samples`` alone."""

    def relaxed(self) -> Decider | None:
        """The decider without integrality, if a solver has to search for integers and that can be left out."""
        return None

    def directions(self) -> Array | sparse.csr_array:
        """(m, d) independent rows whose span holds every difference of usage between two decisions of a sample."""
        return usage_directions(self._program)

    @cached_property
    def has_known_terms(self) -> bool:
        """Whether the known terms can differ between two decisions of a sample."""
        return known_terms_differ(self._program)

    def value(self, decisions: Array, costs: Array) -> Array:
        """(N,) objective of ``decisions``. One row of either argument stands for every sample."""
        images = self.images(np.broadcast_to(decisions, (len(self), decisions.shape[1])))
        return value_of(images, costs)

    def optimal_value(self, costs: Array) -> Array:
        """(N,) the least objective."""
        return self.value(self.optima(costs), costs)

    def check_totals(self, costs: Array, what: str) -> None:
        """Refuse the first sample whose decision under ``costs``, which are ``what``, breaks a total's sign bound."""
        for total in self.signed_totals:
            if not len(samples := np.flatnonzero(total.may_break(costs))):
                continue
            given = np.empty((len(samples), 0)) if self.given is None else self.given.values[samples]
            decisions = self.take(samples).decide(costs[samples])
            for sample in samples[total.breaks(decisions, costs[samples], given)].tolist():
                raise InputError(
                    f"Under the {what} of {sample_name(sample, None)}, the best decision breaks the sign bound of the "
                    f"total {total.name}. That bound is then a budget on the costs, which cannot be predicted. Declare "
                    f"{total.name} within=Reals if it may have either sign, or keep the costs' signs, as "
                    "prediction_bounds= does in training."
                )

    def first_fault(self, plans: Array) -> tuple[int, list[str]] | None:
        """The first sample whose plan is infeasible, and what it misses. One plan stands for every sample."""
        if self.given is None:
            return first_fault(self._program, self.matrices(0), plans)
        for sample, plan in enumerate(np.broadcast_to(plans, (len(self), plans.shape[1]))):
            if (fault := first_fault(self._program, self.matrices(sample), plan[None])) is not None:
                return sample, fault[1]
        return None


def is_small_table(route: object, max_cases: int) -> bool:
    """Whether ``route`` is a table with at most ``max_cases`` decisions in each part."""
    return isinstance(route, DecisionTable) and all(len(part) <= max_cases for part in route.parts)


class UniformDecider(Decider):
    """Samples that differ in their costs alone. ``route`` and ``argmin`` are called only when they are needed."""

    def __init__(
        self, count: int, program: Program, matrices: Matrices, route: Callable[[], Route], argmin: Callable[[], Argmin]
    ) -> None:
        super().__init__(count, program)
        self._matrices, self._route, self._argmin = matrices, route, argmin

    @cached_property
    def _chosen(self) -> Route:
        return self._route()

    @property
    def route(self) -> Route:
        return self._chosen

    @cached_property
    def _remembering(self) -> Oracle | None:
        return self.route.for_samples(len(self)) if isinstance(self.route, OracleRoute) else None

    @property
    def _oracle(self) -> Oracle | None:
        if self._remembering is not None:
            self._remembering.n_jobs = self.n_jobs
        return self._remembering

    def use_tables(self) -> None:
        self._chosen, self._remembering = self._argmin()._table, None

    def take(self, samples: Array) -> Decider:
        taken = copy.copy(self)
        taken._count = len(samples)
        return taken

    def relaxed(self) -> Decider | None:
        if self._oracle is None or not self._matrices.integer.any():
            return None
        matrices = self._oracle.programs.relaxed().outline
        relaxed = UniformDecider(len(self), self._program, matrices, lambda: OracleRoute(matrices), self._argmin)
        relaxed.n_jobs = self.n_jobs
        return relaxed

    @property
    def name(self) -> str:
        return self.route.name

    def decide(self, costs: Array) -> Array:
        return (self._oracle or self.route).decide(costs)

    def best(self, costs: Array, samples: Array | None = None) -> Array:
        return self.route.best(costs) if self._oracle is None else self._oracle.best(costs, samples)

    def sweep(self, costs: Array, samples: Array) -> Array:
        return self.route.best(costs) if self._oracle is None else self._oracle.sweep(costs, samples)

    def optima(self, observed: Array, samples: Array | None = None) -> Array:
        return self.route.best(observed) if self._oracle is None else self._oracle.optima(observed, samples)

    def regret(self, predicted: Array, observed: Array, samples: Array | None = None) -> Array:
        oracle = self._oracle
        return self.route.regret(predicted, observed) if oracle is None else oracle.regret(predicted, observed, samples)

    def images(self, decisions: Array, samples: Array | None = None) -> Array:
        return self._matrices.images(decisions)

    def matrices(self, sample: int) -> Matrices:
        return self._matrices

    def argmin(self, sample: int) -> Argmin:
        return self._argmin()

    def tables(self, max_cases: int) -> list[DecisionTable] | None:
        return [self._argmin()._table] * len(self) if is_small_table(self.route, max_cases) else None
