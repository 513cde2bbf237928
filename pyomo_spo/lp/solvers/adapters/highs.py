"""HiGHS, through highspy."""

import math
import threading
from typing import Any

import highspy
import numpy as np

from pyomo_spo.core.budget import StopReason
from pyomo_spo.lp.solvers.adapters.running import run_in_thread
from pyomo_spo.lp.solvers.matrix import Matrix
from pyomo_spo.lp.solvers.outcome import ABSOLUTE_GAP, INTEGRALITY_TOLERANCE, Answer, Request

STOPS: dict[highspy.HighsModelStatus, StopReason] = {
    highspy.HighsModelStatus.kOptimal: "optimal",
    highspy.HighsModelStatus.kInfeasible: "infeasible",
    highspy.HighsModelStatus.kUnbounded: "unbounded",
    highspy.HighsModelStatus.kUnboundedOrInfeasible: "unbounded",
    highspy.HighsModelStatus.kTimeLimit: "time_limit",
}


def solve(matrix: Matrix, request: Request) -> Answer:
    """Minimise with HiGHS."""
    highs = highspy.Highs()
    # HiGHS keeps one scheduler per calling thread and refuses to resize it. On a thread of its own, this
    # solve neither depends on nor disturbs other users of highspy in the process.
    _set_options(highs, output_flag=False, threads=1, mip_feasibility_tolerance=INTEGRALITY_TOLERANCE)
    _set_options(highs, mip_rel_gap=float(request.gap), mip_abs_gap=ABSOLUTE_GAP)
    # A warning means dropped coefficients. `Matrix.misread` judges those, and the bounds that HiGHS reads as infinite.
    _check(_pass_model(highs, matrix), "the model. Look for numbers of 1e15 or more, and rescale")
    if request.start is not None:
        known = np.flatnonzero(~np.isnan(request.start)).astype(np.int32)
        _check(highs.setSolution(len(known), known, request.start[known]), "the start")

    cancelled = threading.Event()

    def poll(event: Any) -> None:
        if cancelled.is_set():
            event.data_in.user_interrupt = True

    for callback in (highs.cbMipInterrupt, highs.cbSimplexInterrupt, highs.cbIpmInterrupt):
        callback.subscribe(poll)
    _set_options(highs, time_limit=request.seconds_left())
    # A run that fails also leaves a model status that is none of `STOPS`.
    interrupted = run_in_thread(highs.run, cancelled.set)

    status, info = highs.getModelStatus(), highs.getInfo()
    stop = "interrupted" if interrupted else STOPS.get(status, "error")
    solved = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    point = np.array(highs.getSolution().col_value) if solved or stop == "optimal" else None
    if matrix.integer.any():
        # Until the search begins, the field holds a default of zero, which is no bound.
        bound = info.mip_dual_bound if info.mip_node_count >= 0 else -math.inf
    else:
        bound = info.objective_function_value if stop == "optimal" else -math.inf
    return Answer(stop, highs.modelStatusToString(status), point, bound)


def _check(status: highspy.HighsStatus, what: str) -> None:
    if status == highspy.HighsStatus.kError:
        raise RuntimeError(f"HiGHS refused {what}.")


def _set_options(highs: highspy.Highs, **options: float) -> None:
    for name, value in options.items():
        _check(highs.setOptionValue(name, value), f"the option {name}={value}")


def _pass_model(highs: highspy.Highs, matrix: Matrix) -> highspy.HighsStatus:
    coefficients = matrix.rows.coefficients
    rows, columns = coefficients.shape
    return highs.passModel(
        columns,
        rows,
        coefficients.nnz,
        int(highspy.MatrixFormat.kRowwise),
        int(highspy.ObjSense.kMinimize),
        matrix.offset,
        matrix.cost,
        matrix.lower,
        matrix.upper,
        matrix.rows.lower,
        matrix.rows.upper,
        coefficients.indptr.astype(np.int32),
        coefficients.indices.astype(np.int32),
        coefficients.data,
        matrix.integer.astype(np.int32),
    )
