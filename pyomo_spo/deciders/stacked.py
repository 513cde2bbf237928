"""The samples of several lower levels as one batch, for predictors that are trained together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from pyomo_spo.casetree import fingerprint
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.argmin import Argmin
from pyomo_spo.deciders.linear import LinearDecider
from pyomo_spo.deciders.oracle.programs import rows_by_group
from pyomo_spo.deciders.routes import Route
from pyomo_spo.deciders.table import DecisionTable
from pyomo_spo.lp.matrices import Matrices


def stack_deciders(deciders: Sequence[LinearDecider]) -> LinearDecider:
    """One decider for the samples of all ``deciders`` in turn. Copies of one model share the first one's route."""
    if all(d.given is None for d in deciders) and len({fingerprint(d._program) for d in deciders}) == 1:
        return deciders[0].take(np.zeros(sum(map(len, deciders)), dtype=int))
    return _Stacked(deciders)


class _Stacked(LinearDecider):
    """Sample n is sample ``_places[n]`` of decider ``_owners[n]``. Costs and decisions are padded with zeros."""

    def __init__(self, deciders: Sequence[LinearDecider]) -> None:
        counts = [len(decider) for decider in deciders]
        super().__init__(sum(counts), deciders[0]._program)
        self._deciders, self._owners = deciders, np.repeat(np.arange(len(counts)), counts)
        self._places = np.concatenate([np.arange(count) for count in counts])
        self._shapes = np.array([decider.matrices(0).usage.shape for decider in deciders])
        self._costs, self._variables = self._shapes.max(axis=0).tolist()

    @property
    def route(self) -> Route | None:
        return None

    @property
    def name(self) -> str:
        return max(self._deciders, key=len).name

    def _split(self, samples: Array | None) -> Iterator[tuple[LinearDecider, Array, Array, int, int]]:
        """Each decider among ``samples``, with its rows, their places in it, and its counts of costs and variables."""
        samples = np.arange(len(self)) if samples is None else samples
        for number, rows in rows_by_group(self._owners[samples]):
            costs, variables = self._shapes[number]
            yield self._deciders[number], rows, self._places[samples[rows]], costs, variables

    def _decisions(
        self, costs: Array, samples: Array | None, solve: Callable[[LinearDecider, Array, Array], Array]
    ) -> Array:
        decisions = np.zeros((len(costs), self._variables))
        for decider, rows, places, count, variables in self._split(samples):
            decisions[rows, :variables] = solve(decider, costs[rows, :count], places)
        return decisions

    def plan(self, forecasts: Array) -> Array:
        return self._decisions(forecasts, None, lambda decider, part, _: decider.plan(part))

    def best(self, costs: Array, samples: Array | None = None) -> Array:
        return self._decisions(costs, samples, lambda decider, part, places: decider.best(part, places))

    def optima(self, observed: Array, samples: Array | None = None) -> Array:
        return self._decisions(observed, samples, lambda decider, part, places: decider.optima(part, places))

    def regret(self, forecasts: Array, observed: Array, samples: Array | None = None) -> Array:
        regret = np.empty(len(forecasts))
        for decider, rows, places, costs, _ in self._split(samples):
            regret[rows] = decider.regret(forecasts[rows, :costs], observed[rows, :costs], places)
        return regret

    def images(self, decisions: Array, samples: Array | None = None) -> Array:
        images = np.zeros((len(decisions), self._costs + 1))
        for decider, rows, places, costs, variables in self._split(samples):
            found = decider.images(decisions[rows, :variables], places)
            images[rows, :costs], images[rows, -1] = found[:, :-1], found[:, -1]
        return images

    def matrices(self, sample: int) -> Matrices:
        return self._deciders[self._owners[sample]].matrices(self._places[sample])

    def argmin(self, sample: int) -> Argmin:
        return self._deciders[self._owners[sample]].argmin(self._places[sample])

    def tables(self, max_cases: int) -> list[DecisionTable] | None:
        found = [decider.tables(max_cases) for decider in self._deciders]
        return None if None in found else [table for tables in found for table in tables or ()]

    def use_tables(self) -> None:
        for decider in self._deciders:
            decider.use_tables()

    def take(self, samples: Array) -> LinearDecider:
        owners = self._owners[samples]
        assert (np.diff(owners) >= 0).all(), "each decider's samples must stay together"
        return stack_deciders([self._deciders[k].take(self._places[samples[owners == k]]) for k in np.unique(owners)])

    def directions(self) -> Array:
        each = (sparse.csr_array(decider.directions()).toarray() for decider in self._deciders)
        return np.vstack([np.pad(rows, [(0, 0), (0, self._costs - rows.shape[1])]) for rows in each])

    @cached_property
    def has_known_terms(self) -> bool:
        return any(decider.has_known_terms for decider in self._deciders)
