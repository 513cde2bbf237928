"""The samples of several lower levels as one batch, for predictors that are trained together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from pyomo_spo.casetree import fingerprint
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.argmin import Argmin
from pyomo_spo.deciders.linear import LinearDecider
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

    def _ask(
        self, samples: Array | None, width: int, ask: Callable[[LinearDecider, Array, Array, int, int], Array]
    ) -> Array:
        """(M, width) from ``ask(decider, rows, their places, costs, variables)`` for each decider."""
        samples = np.arange(len(self)) if samples is None else samples
        answers = np.zeros((len(samples), width))
        for number in np.unique(self._owners[samples]).tolist():
            rows = np.flatnonzero(self._owners[samples] == number)
            answer = ask(self._deciders[number], rows, self._places[samples[rows]], *self._shapes[number])
            answers[rows, : answer.shape[1]] = answer
        return answers

    def plan(self, forecasts: Array) -> Array:
        return self._ask(None, self._variables, lambda d, rows, _, k, __: d.plan(forecasts[rows, :k]))

    def best(self, costs: Array, samples: Array | None = None) -> Array:
        return self._ask(samples, self._variables, lambda d, rows, own, k, _: d.best(costs[rows, :k], own))

    def optima(self, observed: Array, samples: Array | None = None) -> Array:
        return self._ask(samples, self._variables, lambda d, rows, own, k, _: d.optima(observed[rows, :k], own))

    def regret(self, forecasts: Array, observed: Array, samples: Array | None = None) -> Array:
        def own(decider: LinearDecider, rows: Array, places: Array, costs: int, variables: int) -> Array:
            return decider.regret(forecasts[rows, :costs], observed[rows, :costs], places)[:, None]

        return self._ask(samples, 1, own)[:, 0]

    def images(self, decisions: Array, samples: Array | None = None) -> Array:
        def padded(decider: LinearDecider, rows: Array, own: Array, costs: int, variables: int) -> Array:
            return np.insert(decider.images(decisions[rows, :variables], own), [costs] * (self._costs - costs), 0, 1)

        return self._ask(samples, self._costs + 1, padded)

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
