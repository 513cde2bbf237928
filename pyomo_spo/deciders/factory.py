"""Making the Decider that suits a lower level. This is the one place that asks what kind of values are predicted."""

from __future__ import annotations

import hashlib
import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from pyomo_spo.casetree import derive
from pyomo_spo.core.budget import enforced
from pyomo_spo.data.tables import Array, Table
from pyomo_spo.deciders.argmin import Argmin
from pyomo_spo.deciders.closed_loop.programs import LoopPrograms
from pyomo_spo.deciders.decider import Decider, refuse_nonlinear
from pyomo_spo.deciders.given_data import GivenDataDecider
from pyomo_spo.deciders.linear import LinearDecider, UniformDecider
from pyomo_spo.deciders.oracle.route import OracleRoute
from pyomo_spo.deciders.recourse.decider import RecourseDecider
from pyomo_spo.deciders.recourse.infeasibility import check_given
from pyomo_spo.deciders.recourse.templates import Templates
from pyomo_spo.deciders.routes import Route, choose_route, choosing_budget, in_time
from pyomo_spo.deciders.solvability import check_bounded, check_feasible, check_plans_bounded
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.model.domains import Domains
from pyomo_spo.model.lower_level import LowerLevel

# Checking the samples may take this share of the time.
_CHECKING_SHARE = 0.25


class DeciderFactory:
    """Makes a Decider for each set of samples. It keeps what they share: the route, and the symbolic ``argmin``."""

    def __init__(self, level: LowerLevel, route_name: str | None, max_cases: int, argmin: Argmin | None = None) -> None:
        self.level, self.route_name, self.max_cases, self.argmin = level, route_name, max_cases, argmin
        self._route: Route | None = None
        # The most seconds that have proved too few to choose a route.
        self._too_few_seconds = 0.0
        # The digest of the given values that were last found solvable.
        self._solvable = b""
        if route_name not in (None, OracleRoute.name):
            self.require_linear(f"route={route_name!r}", "Leave route= out.")

    @cached_property
    def matrices(self) -> Matrices:
        """Those of a model whose program is the same in every sample."""
        return Matrices.of(self.level.program)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the model's numbers and names. It changes with the order of its variables and rows."""
        model, template = self.level.two_stage, self.level.template if self.level.two_stage is None else None
        outline = Templates.of(model).plan.outline if model else self.matrices if template is None else template.outline
        arrays = [
            *outline.fields().values(),
            outline.rows.indices,
            outline.usage.indices,
            outline.integer,
            self.level.committed,
        ]
        names = [*self.level.costs.names, *(address.name for address in self.level.variable_addresses)]
        return hashlib.sha256(
            np.concatenate([np.ravel(a) for a in arrays]).tobytes() + repr(names).encode()
        ).hexdigest()[:16]

    @cached_property
    def loop_programs(self) -> LoopPrograms:
        """Those of a model whose samples run in order."""
        return LoopPrograms(self.level)

    @property
    def domains(self) -> Domains:
        """Those of what is predicted."""
        return (
            Domains.unrestricted(len(self.level.costs))
            if self.level.two_stage is None
            else self.level.two_stage.domains
        )

    @property
    def is_linear(self) -> bool:
        """Whether the deciders are linear in the forecast."""
        return self.level.two_stage is None

    def require_linear(self, what: str, remedy: str) -> None:
        """Refuse ``what`` unless they are."""
        if not self.is_linear:
            refuse_nonlinear(what, remedy)

    def check_solvable(self) -> None:
        """Refuse a model that is infeasible or unbounded, as far as that does not depend on the samples."""
        if self.level.carry is not None:
            _ = self.loop_programs
        if self.level.given:
            return
        if (model := self.level.two_stage) is None:
            check_feasible(self.level.program, self.matrices)
            check_bounded(self.level.program, self.matrices)
        elif not model.in_formulas.any():
            check_plans_bounded(model.joint, Templates.of(model).plan.outline)

    def derive(self) -> Argmin:
        """The symbolic argmin of a model without given data. It is derived once."""
        if self.argmin is None:
            self.argmin = Argmin(derive(self.level.program, max_cases=self.max_cases), self.level.costs)
        return self.argmin

    def route(self) -> Route:
        """The route of a model without given data. An oracle that stands in for lack of time is not kept."""
        name = self.route_name or (None if self.argmin is None else "table")
        budget = choosing_budget(named=name is not None)
        if self._route is None and (name is not None or budget.limit > self._too_few_seconds):
            program = self.level.program
            choose = partial(choose_route, program, self.matrices, lambda: self.derive()._table, name, self.max_cases)
            self._route = in_time(choose, budget)
            self._too_few_seconds = max(self._too_few_seconds, budget.elapsed if budget.left else budget.limit)
        return self._route or OracleRoute(self.matrices)

    def decider(self, count: int, given: Table | None, index: Any = None, observed: Array | None = None) -> Decider:
        """The Decider for ``count`` samples with their ``given`` values. ``index`` names them in messages.

        The samples are checked, with their ``observed`` values if those are passed, as far as there is time.
        """
        decider = self._decider(count, given, index, observed)
        decider.fingerprint = "" if observed is None else self.fingerprint
        return decider

    def _decider(self, count: int, given: Table | None, index: Any, observed: Array | None) -> Decider:
        level = self.level
        if level.two_stage is not None:
            if observed is not None:
                level.check_signs(observed)
            if given is not None:
                check_given(level, given)
            return RecourseDecider(level.program, level.two_stage, count, given, index)
        decider: LinearDecider
        if level.template is None or given is None:
            decider = UniformDecider(count, level.program, self.matrices, self.route, self.derive)
        else:
            decider = GivenDataDecider(level, level.template, given, self.route_name, self.max_cases)
        decider.max_cases, decider.signed_totals = self.max_cases, level.signed_totals
        # A sample that there is no time to check is named by the solver that fails on it, or when a regret is reported.
        with enforced().share(_CHECKING_SHARE).attempt():
            if isinstance(decider, GivenDataDecider):
                self._check_given(decider)
            if observed is not None and level.signed_totals:
                # Within this short budget the oracle might stand in for the route, so a copy takes the check.
                decider.take(np.arange(count)).check_totals(observed, "observed costs")
        if observed is not None and enforced().limit < math.inf:
            # Later the route would be chosen within one method's turn, which may be short.
            _ = decider.route
        return decider

    def _check_given(self, decider: GivenDataDecider) -> None:
        assert decider.given is not None
        if (digest := hashlib.sha256(decider.given.values.tobytes()).digest()) != self._solvable:
            decider.check_solvable()
            self._solvable = digest
