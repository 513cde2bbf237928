"""Solving a batch of samples on some threads: by the kernel where it succeeds and is quicker, and else by HiGHS."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pyomo_spo.core.budget import enforced, now
from pyomo_spo.core.errors import SPOError
from pyomo_spo.core.threads import in_threads, thread_count
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.compiled import QUANTITY_WORK, CompiledSolver, Requests
from pyomo_spo.deciders.oracle.programs import Programs
from pyomo_spo.deciders.oracle.relaxation import Infeasible, SolverFailure, Unbounded
from pyomo_spo.deciders.oracle.stack import Stack
from pyomo_spo.deciders.oracle.tableau import guess_bases, wants_tableau
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.kernels.layouts import LARGEST_USAGE, ROUGHLY, WORST_TIE
from pyomo_spo.kernels.running import interpreter
from pyomo_spo.kernels.simplex.arrays import AT_LOWER, BASIC, DOUBTFUL, INFEASIBLE, SOLVED, TOO_LONG, UNKNOWN
from pyomo_spo.model.given import sample_name

# The least and the most operations that the kernel may spend on a sample, and how many it does in a second.
_LEAST_WORK, _MOST_WORK, _WORK_PER_SECOND = 3e7, 4e8, 5e8
# A solve from no basis takes about this much work for each pair of a row and a quantity.
_COLD_WORK = 4
# The work for a decision of ``decide``, which plain Python does in about a second.
DECIDING_WORK = 3e6
# While HiGHS is the quicker, the kernel is still tried on one sample in this many.
_RETRY = 16


@dataclass
class Speeds:
    """Moving averages of the seconds that the kernel and HiGHS take. Those of HiGHS are 0 before its first turn.

    No fixed limit on the kernel would do: it is far quicker on hard knapsacks, and HiGHS is on long lot-sizing models.
    """

    kernel_seconds: float = 0.0
    kernel_solved: float = 1.0
    highs_seconds: float = 0.0
    turns: int = 0

    @property
    def work_limit(self) -> float:
        """The kernel may take about as long on a sample as HiGHS would."""
        return min(max(self.highs_seconds * _WORK_PER_SECOND, _LEAST_WORK), _MOST_WORK)

    def is_kernels_turn(self) -> bool:
        """Whether the kernel takes the next samples."""
        self.turns += 1
        is_slower = 0 < self.highs_seconds * self.kernel_solved < self.kernel_seconds
        return not is_slower or self.turns % _RETRY == 0

    def record_kernel(self, seconds: float, solved: int) -> None:
        """Record a call of the kernel."""
        self.kernel_seconds = 0.8 * self.kernel_seconds + seconds
        self.kernel_solved = 0.8 * self.kernel_solved + solved

    def record_highs(self, seconds: float) -> None:
        """Record a solve by HiGHS that the kernel was too slow for."""
        self.highs_seconds = 0.8 * (self.highs_seconds or seconds) + 0.2 * seconds


@dataclass(frozen=True)
class Batch:
    """M samples with their programs and costs. ``bases`` and ``decisions`` hold starts, and then what was found."""

    samples: Array
    programs: Array
    costs: Array
    second: Array
    """The costs under which the worst tie is worst."""
    bases: Array
    decisions: Array
    tie: int
    may_be_infeasible: bool = False
    """Whether a program may be infeasible or unbounded. Its decision is then NaN or infinite. Bases come back too."""


class Workers:
    """A Worker for each thread. All the programs that they are given must have one outline."""

    def __init__(self, index: Any) -> None:
        self._index = index
        self._workers: list[Worker] = []

    def solve(self, programs: Programs, batch: Batch, n_jobs: int) -> None:
        """Fill in ``batch``. Each thread takes a fixed share, so the result does not depend on which is quicker."""
        interpreter.expect(len(batch.samples) * QUANTITY_WORK * sum(programs.outline.rows.shape))
        jobs = min(thread_count(n_jobs), len(batch.samples))
        self._workers += [Worker(programs, self._index) for _ in range(jobs - len(self._workers))]
        for worker in self._workers:
            worker.load(programs)
        shares = np.array_split(np.arange(len(batch.samples)), jobs)
        try:
            in_threads([partial(w.solve, batch, rows) for w, rows in zip(self._workers, shares, strict=False)], jobs)
        except BaseException:
            if jobs > 1:
                # The threads still finish the solve under way, so their workers cannot be used again.
                self._workers.clear()
            raise
        if batch.tie != ROUGHLY:
            programs.cross_check(batch.programs, batch.costs, batch.decisions)


class Worker:
    """Keeps its two solvers from call to call. A failure names the sample, and its label in the pandas ``index``."""

    def __init__(self, programs: Programs, index: Any) -> None:
        self._programs, self._index, self._speeds = programs, index, Speeds()
        self._compiled = CompiledSolver(programs.outline)
        self._highs: VertexSolver | None = None
        self._highs_program: int | None = None

    def load(self, programs: Programs) -> None:
        """Switch to ``programs``, which have the same outline."""
        if programs is not self._programs:
            self._highs_program = None
            self._programs = programs

    def solve(self, batch: Batch, rows: Array) -> None:
        """Fill in ``rows`` of ``batch``. Raises OutOfTime when the enforced budget runs out."""
        for some, stack, places in self._programs.stacks(batch.programs[rows], batch.tie):
            if stack is not None:
                self._solve_stack(batch, rows[some], stack, places)
            else:
                for row in rows[some].tolist():
                    self._by_highs(batch, row)

    def _solve_stack(self, batch: Batch, rows: Array, stack: Stack, places: Array) -> None:
        outcomes = np.full(len(rows), TOO_LONG, dtype=np.int8)
        starts = batch.bases[rows], batch.decisions[rows] / stack.units
        requests = Requests(places, batch.costs[rows], batch.second[rows], *starts, outcomes)
        # Many samples without a basis get one from a tableau, which starts from that of the first sample.
        without_basis = int(np.count_nonzero(requests.bases[:, 0] == UNKNOWN))
        guessing = batch.tie != LARGEST_USAGE and wants_tableau(stack, without_basis)
        waiting = np.arange(len(rows))
        while len(waiting):
            enforced().check()
            tried = self._by_kernel(stack, requests, waiting[:1] if guessing else waiting, batch.tie)
            done, waiting = waiting[:tried], waiting[tried:]
            if guessing and requests.bases[done[0], 0] != UNKNOWN:
                cold = waiting[requests.bases[waiting, 0] == UNKNOWN]
                requests.bases[cold] = guess_bases(stack, requests.costs[cold], requests.bases[done[0]])
                guessing = False
            solved = done[outcomes[done] == SOLVED]
            found = requests.decisions[solved] * stack.units
            outcomes[solved[stack.missed(places[solved], found)]] = DOUBTFUL
            batch.decisions[rows[solved]], batch.bases[rows[done]] = found, requests.bases[done]
            answered = (outcomes[done] == SOLVED) | ((outcomes[done] == INFEASIBLE) & batch.may_be_infeasible)
            for place in done[~answered].tolist():
                started = now()
                self._by_highs(batch, int(rows[place]))
                if outcomes[place] == TOO_LONG:
                    self._speeds.record_highs(now() - started)

    def _by_kernel(self, stack: Stack, requests: Requests, waiting: Array, tie: int) -> int:
        """Give the kernel the first samples ``waiting``, or skip one, which stays TOO_LONG. Returns how many."""
        # What ``decide`` returns depends on its sample alone, so no timing may have a say in it.
        alone = tie == LARGEST_USAGE
        work_limit = DECIDING_WORK if alone else self._speeds.work_limit
        count, width = stack.outline.rows.shape
        if _COLD_WORK * count * (count + width) > work_limit or not (alone or self._speeds.is_kernels_turn()):
            return 1
        started = now()
        tried = self._compiled.solve(stack, requests, waiting, tie, work_limit)
        self._speeds.record_kernel(now() - started, int(np.count_nonzero(requests.outcomes[waiting[:tried]] == SOLVED)))
        return tried

    def _by_highs(self, batch: Batch, row: int) -> None:
        enforced().check()
        program, costs = int(batch.programs[row]), batch.costs[row]
        # The solver is put back only at the end, so that it is made anew after Ctrl-C.
        solver, self._highs = self._highs, None
        if solver is None:
            solver = VertexSolver(self._programs.matrices(program))
        elif program != self._highs_program:
            solver.load(self._programs.matrices(program))
        try:
            if batch.tie == WORST_TIE:
                batch.decisions[row] = solver.worst(costs, batch.second[row])
            else:
                batch.decisions[row] = solver.decide(costs) if batch.tie == LARGEST_USAGE else solver.best(costs)
        except SolverFailure as failure:
            if not (batch.may_be_infeasible and isinstance(failure, Infeasible | Unbounded)):
                raise SPOError(
                    f"HiGHS found no optimal decision for {sample_name(int(batch.samples[row]), self._index)}: "
                    f"{failure}. Check that the model is feasible. If it holds a huge M or penalty, lower that, or "
                    "bound the variables beside it."
                ) from None
            batch.decisions[row] = np.nan if isinstance(failure, Infeasible) else np.inf
        else:
            if batch.may_be_infeasible and (basic := solver.basis) is not None:
                batch.bases[row] = AT_LOWER
                batch.bases[row, basic] = BASIC
        self._highs_program = program
        self._highs = solver
