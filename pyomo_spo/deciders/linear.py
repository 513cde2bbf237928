"""Deciders whose objective is linear in the forecast, over decisions that do not depend on it: predicted costs."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pyomo_spo.casetree import MAX_CASES
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, Table
from pyomo_spo.deciders.argmin import Argmin
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.deciders.diagram.route import DiagramRoute
from pyomo_spo.deciders.differences import known_terms_differ, usage_directions
from pyomo_spo.deciders.oracle.route import Oracle, OracleRoute
from pyomo_spo.deciders.routes import Route
from pyomo_spo.deciders.selection import SelectionRoute
from pyomo_spo.deciders.table import DecisionTable
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.program import Program
from pyomo_spo.lp.ties import tie_tolerance
from pyomo_spo.lp.violations import faults
from pyomo_spo.model.domains import Domains
from pyomo_spo.model.given import sample_name
from pyomo_spo.model.signed_totals import SignedTotal

# A forecast leans towards the truth by this share of its size.
_LEAN = 1e-4


def value_of(images: Array, costs: Array) -> Array:
    """(N,) objective under ``costs`` of the decisions that have these ``images``."""
    return (images[:, :-1] * costs).sum(axis=1) + images[:, -1]


class LinearDecider(Decider):
    """A decision's cost under any forecast follows from its *image*: what each cost multiplies, and the known terms.

    So decisions can be enumerated or pooled, the optimal value is concave, and many forecasts decide alike.
    """

    def __init__(self, count: int, program: Program, given: Table | None = None) -> None:
        super().__init__(count, program, given)
        self.max_cases = MAX_CASES
        """The most cases that ``argmin`` enumerates for one part."""
        self.signed_totals: tuple[SignedTotal, ...] = ()
        """The totals whose sign bounds the program leaves out."""

    @property
    @abstractmethod
    def route(self) -> Route | None:
        """The route that all samples share, or None where their programs differ."""

    @abstractmethod
    def best(self, costs: Array, samples: Array | None = None) -> Array:
        """(M, variables) decisions of least value, with no allowance for ties."""

    def roughly_best(self, costs: Array, samples: Array) -> Array:
        """As ``best``, for a step of a descent. A solver may miss a gain that is tiny beside the largest cost."""
        return self.best(costs, samples)

    def optima(self, observed: Array, samples: Array | None = None) -> Array:
        """As ``best``, for the costs that a regret will be measured under. A solver remembers them."""
        return self.best(observed, samples)

    def sweep(self, costs: Array, samples: Array) -> Array:
        """As ``best``, for long runs of costs that change little from row to row, and to nine digits of their terms."""
        return self.best(costs, samples)

    @abstractmethod
    def images(self, decisions: Array, samples: Array | None = None) -> Array:
        """(M, d + 1): the usage of each decision and then its known terms, constants included."""

    @abstractmethod
    def matrices(self, sample: int) -> Matrices:
        """The program of one sample, as arrays."""

    def program(self, sample: int) -> Program:
        """The program of one sample, in exact numbers."""
        return self._program

    @abstractmethod
    def argmin(self, sample: int) -> Argmin:
        """The argmin of one sample, shared with those equal to it. Raises TooLargeError."""

    @abstractmethod
    def tables(self, max_cases: int) -> list[DecisionTable] | None:
        """Each sample's table, or None if a part has more than ``max_cases`` decisions or enumerating is slow."""

    @abstractmethod
    def use_tables(self) -> None:
        """Decide by each sample's table from now on, whatever the route was. Raises TooLargeError."""

    @abstractmethod
    def take(self, samples: Array) -> LinearDecider: ...

    def relaxed(self) -> LinearDecider | None:
        return None

    def directions(self) -> Array | sparse.csr_array:
        """(m, d) independent rows whose span holds every difference of usage between two decisions of a sample."""
        return usage_directions(self._program)

    @cached_property
    def has_known_terms(self) -> bool:
        """Whether the known terms can differ between two decisions of a sample."""
        return known_terms_differ(self._program)

    @property
    def domains(self) -> Domains:
        return Domains.unrestricted(len(self._program.costs))

    @property
    def outline(self) -> Matrices:
        return self.matrices(0)

    @property
    def solve_work(self) -> float:
        return self.route.work if isinstance(self.route, DiagramRoute | SelectionRoute) else super().solve_work

    def settle(self, plans: Array, observed: Array) -> Array:
        return np.broadcast_to(plans, (len(self), plans.shape[1])).copy()

    def value(self, plans: Array, observed: Array) -> Array:
        return value_of(self.images(np.broadcast_to(plans, (len(self), plans.shape[1]))), observed)

    def optimal_value(self, observed: Array) -> Array:
        return self.value(self.optima(observed), observed)

    def regret_of_plans(self, plans: Array, observed: Array) -> Array:
        # A large cost that both decisions pay would take digits from a difference of values.
        return np.maximum(value_of(self.images(plans) - self.images(self.optima(observed)), observed), 0.0)

    def checked_regret(self, forecasts: Array, observed: Array, *, worst_tie: bool = True) -> Array:
        self.check_totals(observed, "observed costs")
        self.check_totals(forecasts, "predicted costs")
        return self.regret(forecasts, observed)

    def settled_cost(
        self, forecasts: Array, observed: Array, samples: Array, *, slopes: bool = False
    ) -> tuple[Array, Array]:
        return value_of(self.images(self.best(forecasts, samples), samples), observed), np.zeros(forecasts.shape)

    def smoothed_regret(
        self, forecasts: Array, observed: Array, width: float, samples: Array | None = None
    ) -> tuple[Array, Array]:
        """The mean regret of ``(forecasts + t × observed) / (1 + t)`` for t within ±``width``.

        Along that path the slope of ``(1 + t)`` times the optimal value is what the decision really costs, so the mean
        is a difference of two optimal values (Gupta and Huang, 2024).
        """
        optimal = self.images(self.optima(observed, samples), samples)
        leaning = ((forecasts + t * observed) / (1 + t) for t in (width, -width))
        towards, away = (self.images(self.best(costs, samples), samples) for costs in leaning)
        slopes = (towards - away) / (2 * width)
        losses = value_of(slopes, forecasts) + value_of((towards + away) / 2 - optimal, observed)
        return np.maximum(losses, 0.0), slopes[:, :-1]

    def spo_plus(
        self, forecasts: Array, observed: Array, optimal: Array | None = None, samples: Array | None = None
    ) -> tuple[Array, Array]:
        """The (M,) SPO+ losses of Elmachtoub and Grigas, and their (M, d) subgradients.

        A loss is the regret of the truly best decision under the costs ``2 × forecasts − observed``. ``optimal`` holds
        the images of those decisions, if they are at hand.
        """
        if optimal is None:
            optimal = self.images(self.optima(observed, samples), samples)
        mirrored = 2 * forecasts - observed
        excess = optimal - self.images(self.best(mirrored, samples), samples)
        return np.maximum(value_of(excess, mirrored), 0.0), 2 * excess[:, :-1]

    def scenario(self, sample: int, observed: Array) -> Matrices:
        matrices = self.matrices(sample)
        constant = matrices.known_constant + observed @ matrices.usage_constant
        return replace(matrices, known=matrices.known + observed @ matrices.usage, known_constant=constant)

    def varying(self, sample: int, scenarios: Array) -> dict[str, Array]:
        matrices = self.matrices(sample)
        fields = {name: values[None] for name, values in matrices.fields().items()}
        constants = matrices.known_constant + scenarios @ matrices.usage_constant
        return fields | {
            "known": matrices.known + (matrices.usage.T @ scenarios.T).T,
            "known_constant": constants[:, None],
        }

    def check_totals(self, values: Array, what: str) -> None:
        for total in self.signed_totals:
            if not len(samples := np.flatnonzero(total.may_break(values))):
                continue
            given = np.empty((len(samples), 0)) if self.given is None else self.given.values[samples]
            decisions = self.take(samples).plan(values[samples])
            for sample in samples[total.breaks(decisions, values[samples], given)].tolist():
                raise InputError(
                    f"Under the {what} of {sample_name(sample, None)}, the best decision breaks the sign bound of the "
                    f"total {total.name}. That bound is then a budget on the costs, which cannot be predicted. Declare "
                    f"{total.name} within=Reals if it may have either sign, or keep the costs' signs, as "
                    "prediction_bounds= does in training."
                )

    def faults(self, plans: Array) -> Iterator[tuple[int, list[str]]]:
        if self.given is None:
            yield from faults(self._program, self.matrices(0), plans)
            return
        for sample, plan in enumerate(np.broadcast_to(plans, (len(self), plans.shape[1]))):
            yield from ((sample, names) for _, names in faults(self._program, self.matrices(sample), plan[None]))

    def best_tied_cost(self, forecasts: Array, observed: Array) -> Array:
        """A forecast that leans a little towards the observed costs picks that plan."""
        chosen, sizes = self.images(self.best(forecasts)), abs(observed).max(axis=1, keepdims=True)
        lean = _LEAN * np.minimum(abs(forecasts).max(axis=1, keepdims=True) / np.where(sizes > 0, sizes, 1.0), 1.0)
        lean[lean == 0] = _LEAN
        change = self.images(self.best((forecasts + lean * observed) / (1 + lean))) - chosen
        ties = value_of(change, forecasts) <= tie_tolerance(value_of(abs(change), abs(forecasts)))
        return value_of(chosen, observed) + np.where(ties, value_of(change, observed), 0.0).clip(None, 0.0)


def as_linear(decider: Decider) -> LinearDecider:
    """``decider``, for code that has asked for a linear one before."""
    assert isinstance(decider, LinearDecider)
    return decider


def is_small_table(route: object, max_cases: int) -> bool:
    """Whether ``route`` is a table with at most ``max_cases`` decisions in each part."""
    return isinstance(route, DecisionTable) and all(len(part) <= max_cases for part in route.parts)


class UniformDecider(LinearDecider):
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
    def _solvers(self) -> Oracle | None:
        return self.route.for_samples(len(self)) if isinstance(self.route, OracleRoute) else None

    @property
    def _oracle(self) -> Oracle | None:
        if self._solvers is not None:
            self._solvers.n_jobs = self.n_jobs
        return self._solvers

    def use_tables(self) -> None:
        self._chosen, self._solvers = self._argmin()._table, None

    def take(self, samples: Array) -> LinearDecider:
        taken = copy.copy(self)
        taken._count = len(samples)
        return taken

    def relaxed(self) -> LinearDecider | None:
        if self._oracle is None or not self._matrices.integer.any():
            return None
        matrices = self._oracle.programs.relaxed().outline
        relaxed = UniformDecider(len(self), self._program, matrices, lambda: OracleRoute(matrices), self._argmin)
        relaxed.n_jobs = self.n_jobs
        return relaxed

    @property
    def name(self) -> str:
        return self.route.name

    def plan(self, forecasts: Array) -> Array:
        return (self._oracle or self.route).decide(forecasts)

    def best(self, costs: Array, samples: Array | None = None) -> Array:
        return self.route.best(costs) if self._oracle is None else self._oracle.best(costs, samples)

    def roughly_best(self, costs: Array, samples: Array) -> Array:
        return self.route.best(costs) if self._oracle is None else self._oracle.roughly_best(costs, samples)

    def sweep(self, costs: Array, samples: Array) -> Array:
        return self.route.best(costs) if self._oracle is None else self._oracle.sweep(costs, samples)

    def optima(self, observed: Array, samples: Array | None = None) -> Array:
        return self.route.best(observed) if self._oracle is None else self._oracle.optima(observed, samples)

    def regret(self, forecasts: Array, observed: Array, samples: Array | None = None) -> Array:
        oracle = self._oracle
        return self.route.regret(forecasts, observed) if oracle is None else oracle.regret(forecasts, observed, samples)

    def images(self, decisions: Array, samples: Array | None = None) -> Array:
        return self._matrices.images(decisions)

    def matrices(self, sample: int) -> Matrices:
        return self._matrices

    def prices(self, observed: Array) -> Array:
        return self._matrices.known + (self._matrices.usage.T @ observed.T).T

    def argmin(self, sample: int) -> Argmin:
        return self._argmin()

    def tables(self, max_cases: int) -> list[DecisionTable] | None:
        return [self._argmin()._table] * len(self) if is_small_table(self.route, max_cases) else None
