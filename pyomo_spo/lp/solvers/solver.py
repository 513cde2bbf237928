"""`Solver`: reads a linear Pyomo model, calls an adapter, checks its answer and loads the solution."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData

from pyomo_spo.core.budget import Budget, Cancellation
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.tolerances import BOUND_TOLERANCE
from pyomo_spo.lp.solvers.adapters import highs
from pyomo_spo.lp.solvers.milp import Milp
from pyomo_spo.lp.solvers.outcome import Answer, Outcome, Request
from pyomo_spo.lp.solvers.reading import UNKNOWN_UNITS, Indicator, Reading, Units, active_objective, read_model
from pyomo_spo.lp.solvers.scaling import Scaled, scale

# Completing a partial start may use this share of the time; the rest is kept for the search.
_COMPLETION_SHARE = 0.5
# The LP that repairs a solution may take this long, even when the time is up.
_REPAIR_SECONDS = 1.0


@dataclass(frozen=True)
class Solver:
    """An installed solver, as `find_solver` returns it."""

    name: str
    """The name that it was asked for by."""
    supports_indicators: bool
    pyomo_name: str
    """The name under which Pyomo runs the same solver."""
    adapter: Callable[[Milp, Request], Answer]

    def pyomo_solver(self) -> Any:
        """Return a new Pyomo solver object, such as ``gdp.mbigm`` takes: HiGHS, if Pyomo is too old for this."""
        return pyo.SolverFactory(self.pyomo_name if self.pyomo_name in pyo.SolverFactory else "highs")

    def solve(
        self,
        model: BlockData,
        *,
        time_limit: float,
        gap: float,
        warm_start: bool = False,
        indicators: Sequence[Indicator] = (),
        units: Units = UNKNOWN_UNITS,
    ) -> Outcome:
        """Solve a linear model, and load the best solution if there is one that passes a check of every row.

        A solver's failure and Ctrl-C are reported in the outcome, not raised.

        Parameters
        ----------
        model : Block
            With one active objective. Nothing in it changes but the values of the variables that it uses.
        time_limit : float
            Seconds from this call. May be infinite.
        gap : float
            The relative gap at which to stop.
        warm_start : bool
            Start from the variables' values. Those that are None are left to the solver.
        indicators : sequence of Indicator
            Constraints that hold only where their binary is 1.
        units : Units
            What is known of the model's units. The solver sees the model scaled.

        Raises
        ------
        InputError
            If the model is not linear, an option is out of range, or this solver takes no indicators.
        """
        _check_not_negative("time_limit", time_limit)
        _check_not_negative("gap", gap)
        if indicators and not self.supports_indicators:
            raise InputError(
                f"The solver {self.name!r} has no indicator constraints. Use 'scip', 'gurobi', 'cplex', "
                "'xpress' or 'cbc', or another relaxation, such as 'bigm'."
            )
        request = Request(_budget(float(time_limit)), float(gap))
        sign = int(active_objective(model).sense)
        try:
            reading = read_model(model, indicators, request.budget, units)
            if reading is None:
                return Outcome("time_limit", None, -sign * math.inf, "Time ran out while reading the model.")
            if reading.contradiction:
                return Outcome("infeasible", None, -sign * math.inf, reading.contradiction)
            scaled = scale(reading.milp, reading.sizes)
            start = _start(reading, scaled) if warm_start else None
            answer = self._answer(scaled.milp, replace(request, start=start))
        except KeyboardInterrupt:
            return Outcome("interrupted", None, -sign * math.inf, "Interrupted.")
        bound = answer.bound * scaled.objective
        if answer.point is None:
            return Outcome(answer.stop, None, sign * bound, answer.message)
        point = answer.point * scaled.columns
        for variable, value in zip(reading.variables, point.tolist(), strict=True):
            variable.set_value(value, skip_validation=True)
        objective = reading.milp.objective(point)
        return Outcome(answer.stop, sign * objective, sign * min(bound, objective), answer.message)

    def _answer(self, milp: Milp, request: Request) -> Answer:
        if not len(milp.cost):
            return Answer("optimal", "The model has no free variable.", np.empty(0), milp.offset)

        incumbent = None
        if request.start is not None:
            completed = self._complete(milp, request.start, request)
            if completed.stop == "interrupted":
                return replace(completed, bound=-math.inf)
            incumbent = completed.point
            request = request if incumbent is None else replace(request, start=incumbent)
        answer = self._run(milp, request)
        if answer.stop == "unbounded" and incumbent is None:
            # Presolve says this as soon as it sees a ray, whether or not any point is feasible.
            probe = self._run(replace(milp, cost=np.zeros_like(milp.cost)), request)
            return answer if probe.stop == "optimal" else Answer(probe.stop, probe.message)
        if answer.point is not None and _disproves(milp.objective(answer.point), answer.bound):
            answer = Answer("error", f"The bound of {self.name} is above its own solution.", answer.point)
        return answer if incumbent is None else _reconcile_with_start(incumbent, answer, milp)

    def _complete(self, milp: Milp, start: np.ndarray, request: Request) -> Answer:
        """Complete a start into a feasible point. Solvers differ too much in this for it to be left to them."""
        if milp.accepts(start, strictly=True):
            return Answer("optimal", "The start is feasible.", start)
        if np.isnan(start[milp.integer]).all():
            return Answer("infeasible", "The start sets no integer variable.")
        rest = milp.with_integers_at(start)
        # HiGHS is always installed and runs in this process, but has no switched rows.
        completer = self if len(rest.switches) else replace(self, adapter=highs.solve)
        return completer._run(rest, Request(request.budget.share(_COMPLETION_SHARE), request.gap))

    def _run(self, milp: Milp, request: Request) -> Answer:
        """Call the adapter, turn its exceptions into answers, and keep no more of its answer than can be trusted."""
        if not request.budget.left:
            return Answer("time_limit", "Time ran out before the solver started.")
        try:
            answer = self.adapter(milp, request)
        except KeyboardInterrupt:
            return Answer("interrupted", "Interrupted.")
        except Exception as error:  # Every solver has its own exceptions, for licences among other things.
            return Answer("error", f"{type(error).__name__}: {error}")
        if cause := milp.misread(answer.point, unbounded=answer.stop == "unbounded"):
            stop = answer.stop if answer.stop in ("interrupted", "time_limit") else "error"
            answer = Answer(stop, f"{self.name} cannot prove anything, since {cause}. Rescale the model.", answer.point)
        if answer.stop in ("infeasible", "unbounded"):
            return Answer(answer.stop, answer.message)
        if answer.stop == "error" or not math.isfinite(answer.bound):
            answer = replace(answer, bound=-math.inf)
        if answer.point is not None and milp.accepts(answer.point):
            return replace(answer, point=milp.snap(answer.point))
        point = None if answer.point is None else _repaired(answer.point, milp)
        if answer.stop != "optimal" or (point is not None and request.is_closed(milp.objective(point), answer.bound)):
            return replace(answer, point=point)
        if point is None:
            return Answer("error", f"{self.name} reported {answer.message!r} without a feasible solution.")
        cause = f"The optimum of {self.name} holds only within its tolerances. Use smaller Ms, or tighter bounds."
        return Answer("error", cause, point, answer.bound)


def _budget(seconds: float) -> Budget:
    """A budget that an earlier Ctrl-C does not shorten, since the solve may be what hands over a result after it."""
    return Budget(seconds, cancellation=Cancellation())


def _repaired(point: np.ndarray, milp: Milp) -> np.ndarray | None:
    """Solve for the continuous columns again, for a point that breaks a row once its integers are rounded."""
    if not milp.is_integral(point):
        return None
    found = highs.solve(milp.with_integers_at(milp.snap(point)), Request(_budget(_REPAIR_SECONDS), 0.0))
    if found.stop == "interrupted":
        raise KeyboardInterrupt
    return milp.snap(found.point) if found.point is not None and milp.accepts(found.point) else None


def _check_not_negative(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise InputError(f"{name} must be a number of at least 0, not {value!r}.")


def _start(reading: Reading, scaled: Scaled) -> np.ndarray | None:
    """Return the variables' values, of shape (columns,) with NaN for unset ones, or None if all are unset."""
    values = np.array([variable.value for variable in reading.variables], dtype=float)
    known = np.isfinite(values)
    return np.where(known, scaled.milp.snap(values / scaled.columns), np.nan) if known.any() else None


def _disproves(value: float, bound: float) -> bool:
    """Whether a solution of this ``value`` lies below ``bound`` by more than a solver's tolerance."""
    return bound > value + BOUND_TOLERANCE * max(1, abs(value))


def _reconcile_with_start(incumbent: np.ndarray, answer: Answer, milp: Milp) -> Answer:
    """Keep the feasible start if it is better, and report an error if it contradicts the solver's bound or status."""
    value = milp.objective(incumbent)
    if answer.stop == "unbounded":
        return answer
    if answer.stop == "infeasible" or _disproves(value, answer.bound):
        return Answer("error", f"The solver reported {answer.message!r}, which the start disproves.", incumbent)
    if answer.point is None or milp.objective(answer.point) > value:
        return replace(answer, point=incumbent)
    return answer
