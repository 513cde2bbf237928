"""One thread's share of an oracle's samples: by the kernel where it succeeds and is quicker, and else by HiGHS."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyomo_spo.core.budget import Budget, OutOfTime, enforced
from pyomo_spo.core.errors import SPOError
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.compiled import CompiledSolver, Requests
from pyomo_spo.deciders.oracle.programs import Programs
from pyomo_spo.deciders.oracle.relaxation import Infeasible, SolverFailure
from pyomo_spo.deciders.oracle.stack import Stack
from pyomo_spo.deciders.oracle.tableau import guess_bases, wants_tableau
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.kernels.layouts import ANY_TIE, LARGEST_USAGE, WORST_TIE
from pyomo_spo.kernels.simplex.arrays import AT_LOWER, BASIC, DOUBTFUL, INFEASIBLE, SOLVED, TOO_LONG, UNKNOWN
from pyomo_spo.model.given import sample_name

# The least and the most work that the kernel may spend on a sample, and its work in a second.
_LEAST_BUDGET, _MOST_BUDGET, _WORK_PER_SECOND = 3e7, 4e8, 5e8
# A solve from no basis takes about this much work for each pair of a row and a quantity.
_COLD_WORK = 4
# While HiGHS is the quicker, the kernel is still tried on one sample in this many.
_RETRY = 16


@dataclass
class Race:
    """The recent seconds of the kernel and of HiGHS for a solved sample. Those of HiGHS are 0 before its first turn."""

    kernel_seconds: float = 0.0
    kernel_solved: float = 1.0
    highs_seconds: float = 0.0
    turns: int = 0

    @property
    def budget(self) -> float:
        """The kernel may take about as long as HiGHS would."""
        return min(max(self.highs_seconds * _WORK_PER_SECOND, _LEAST_BUDGET), _MOST_BUDGET)

    def kernel_goes(self) -> bool:
        """Whether the kernel takes the next samples."""
        self.turns += 1
        behind = 0 < self.highs_seconds * self.kernel_solved < self.kernel_seconds
        return not behind or self.turns % _RETRY == 0

    def note_kernel(self, seconds: float, solved: int) -> None:
        """Record a call of the kernel."""
        self.kernel_seconds, self.kernel_solved = 0.8 * self.kernel_seconds + seconds, 0.8 * self.kernel_solved + solved

    def note_highs(self, seconds: float) -> None:
        """Record a solve by HiGHS that the kernel was too slow for."""
        self.highs_seconds = 0.8 * (self.highs_seconds or seconds) + 0.2 * seconds


@dataclass(frozen=True)
class Batch:
    """M samples with their programs and costs. ``bases`` and ``decisions`` hold starts, and then what was found."""

    samples: Array
    programs: Array
    costs: Array
    second: Array
    bases: Array
    decisions: Array
    tie: int
    lenient: bool = False
    """Whether a program may be infeasible. Its decision then stays NaN. An LP's basis is returned by HiGHS too."""


class Worker:
    """Keeps its two solvers from call to call. A failure names the sample, and its label in the pandas ``index``."""

    def __init__(self, programs: Programs, index: Any) -> None:
        self._programs, self._index, self._race = programs, index, Race()
        self._compiled = CompiledSolver(programs.outline)
        self._highs: tuple[int, VertexSolver] | None = None

    def load(self, programs: Programs) -> None:
        """Switch to other ``programs`` with the same outline."""
        self._programs, self._highs = programs, self._highs and (-1, self._highs[1])

    def solve(self, batch: Batch, rows: Array, stop: threading.Event) -> None:
        """Fill in ``rows`` of ``batch``. Raises OutOfTime when the enforced budget runs out, or at ``stop``."""
        for own, stack, places in self._programs.stacks(batch.programs[rows], alone=batch.tie == LARGEST_USAGE):
            if stack is not None:
                self._solve_stack(batch, rows[own], stack, places, stop)
            for row in rows[own].tolist() if stack is None else ():
                self._by_highs(batch, row, stop)

    def _solve_stack(self, batch: Batch, rows: Array, stack: Stack, places: Array, stop: threading.Event) -> None:
        units, race, waiting = stack.units, self._race, np.arange(len(rows))
        outcomes = np.full(len(rows), DOUBTFUL, dtype=np.int8)
        starts = batch.bases[rows], batch.decisions[rows] / units
        requests = Requests(places, batch.costs[rows], batch.second[rows], *starts, outcomes)
        # What ``decide`` returns depends on its sample alone, so the race has no say in it.
        alone, (count, width) = batch.tie == LARGEST_USAGE, stack.outline.rows.shape
        guessing = not alone and wants_tableau(stack, int(np.count_nonzero(requests.bases[:, 0] == UNKNOWN)))
        cold_work = _COLD_WORK * count * (count + width)
        while len(waiting):
            _check(stop)
            tried, budget, watch = 1, _LEAST_BUDGET if alone else race.budget, Budget()
            outcomes[waiting[0]] = TOO_LONG
            if cold_work <= budget and (alone or race.kernel_goes()):
                tried = self._compiled.solve(stack, requests, waiting[: 1 if guessing else None], batch.tie, budget)
                race.note_kernel(watch.elapsed, int(np.count_nonzero(outcomes[waiting[:tried]] == SOLVED)))
            done, waiting = waiting[:tried], waiting[tried:]
            if guessing and (start := requests.bases[done[0]])[0] != UNKNOWN:
                cold, guessing = waiting[requests.bases[waiting, 0] == UNKNOWN], False
                requests.bases[cold] = guess_bases(stack, requests.costs[cold], start)
            solved = done[outcomes[done] == SOLVED]
            found = requests.decisions[solved] * units
            outcomes[solved[stack.missed(places[solved], found)]] = DOUBTFUL
            batch.decisions[rows[solved]], batch.bases[rows[done]] = found, requests.bases[done]
            settled = (outcomes[done] == SOLVED) | ((outcomes[done] == INFEASIBLE) & batch.lenient)
            for place in done[~settled].tolist():
                watch = Budget()
                self._by_highs(batch, int(rows[place]), stop)
                if outcomes[place] == TOO_LONG:
                    race.note_highs(watch.elapsed)

    def _by_highs(self, batch: Batch, row: int, stop: threading.Event) -> None:
        _check(stop)
        # After Ctrl-C in the middle of this, the solver is made anew.
        program, held, self._highs = int(batch.programs[row]), self._highs, None
        solver = VertexSolver(self._programs.matrices(program)) if held is None else held[1]
        if held is not None and held[0] != program:
            solver.load(self._programs.matrices(program))
        try:
            if batch.tie == WORST_TIE:
                batch.decisions[row] = solver.worst(batch.costs[row], batch.second[row])
            else:
                batch.decisions[row] = (solver.best if batch.tie == ANY_TIE else solver.decide)(batch.costs[row])
        except SolverFailure as failure:
            if batch.lenient and isinstance(failure, Infeasible):
                batch.decisions[row], self._highs = np.nan, (program, solver)
                return
            raise SPOError(
                f"HiGHS found no optimal decision for {sample_name(int(batch.samples[row]), self._index)}: {failure}. "
                "Check that the model is feasible. If it holds a huge M or penalty, lower that, or bound the variables "
                "beside it."
            ) from None
        if batch.lenient and (basic := solver.basis) is not None:
            batch.bases[row], batch.bases[row, basic] = AT_LOWER, BASIC
        self._highs = program, solver


def _check(stop: threading.Event) -> None:
    enforced().check()
    if stop.is_set():
        raise OutOfTime
