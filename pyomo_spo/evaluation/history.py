"""The checked samples of a backtest, and the forms in which its models get them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyomo_spo.data.arrays import Marks, Trust, mark
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Table
from pyomo_spo.estimators.folds import read_groups
from pyomo_spo.estimators.forecaster import Inputs, InputsByFamily, as_features, read_inputs, take
from pyomo_spo.problem import Problem
from pyomo_spo.training.policies import Runs


@dataclass(frozen=True)
class Data:
    """Some of the samples."""

    problem: Problem
    inputs: InputsByFamily
    of_states: InputsByFamily
    """The features that are for an end value."""
    observed: Array
    given: Array
    """(N, entries), without the carried ones."""
    groups: Array | None
    positions: Array
    index: Any
    """The samples' places among all, and the labels of all."""

    @classmethod
    def read(cls, problem: Problem, features: Any, observed: Any, given: Any, groups: Any) -> tuple[Data, Samples]:
        """All samples, from the user's arguments."""
        if features is None and observed is not None:
            features = np.empty((len(problem._read_costs(observed, "observed")), 0))
        runs, of_states = Runs.read(problem, features, observed), {}
        inputs, samples = read_inputs(
            problem, features if runs is None else runs.state_features.for_costs(features), observed
        )
        if runs is None:
            known = (problem._bind(given, samples).given or Table(np.empty((len(samples), 0)))).values
        else:
            known, nothing = problem._loop(given, samples).given, problem._level.costs
            for name, labels in runs.state_features.labels().items():
                of_states[name] = Inputs(
                    runs.own[name], runs.state_features.own[name][1] and labels, nothing, np.zeros(0)
                )
        everyone = np.arange(len(samples))
        return cls(
            problem, inputs, of_states, samples.observed, known, read_groups(groups, samples), everyone, samples.index
        ), samples

    def take(self, rows: Array) -> Data:
        """Those at ``rows``."""
        return replace(
            self,
            inputs=take(self.inputs, rows),
            of_states=take(self.of_states, rows),
            observed=self.observed[rows],
            given=self.given[rows],
            groups=None if self.groups is None else self.groups[rows],
            positions=self.positions[rows],
        )

    @property
    def form(self) -> Table:
        """What gives an answer the form of the user's tables."""
        return Table(self.observed, index=None if self.index is None else self.index[self.positions])

    def features(self, problem: Problem | None = None) -> Any:
        """As ``features=`` takes them, with those of each cost in the order of ``problem``."""
        level, arranged = (problem or self.problem)._level, dict(self.inputs)
        for name, part in self.inputs.items():
            if part.by_cost:
                costs = level.families[name].columns if name else level.costs
                order = costs.order(part.costs.labels, "the backtest's problem")
                arranged[name] = replace(part, values=part.values[:, order], costs=costs)
        if self.of_states and level.carry is not None:
            arranged = {name or next(iter(level.families)): part for name, part in arranged.items()} | dict(
                self.of_states
            )
        return as_features(arranged, self.form.index if self.form.is_pandas else None)

    def given_by_name(self, states: Array | None = None) -> dict[str, Array]:
        """The given tables, with the ``states`` (N, k) if those are passed. Their columns have labels."""
        level = self.problem._level
        params, values = (
            (level.not_carried, self.given) if states is None else (level.given, np.hstack([self.given, states]))
        )
        tables = np.split(values, np.cumsum([len(param.columns) for param in params])[:-1], axis=1)
        return {
            p.name: mark(table, Marks(p.columns.labels, Trust.FIRM)) for p, table in zip(params, tables, strict=False)
        }
