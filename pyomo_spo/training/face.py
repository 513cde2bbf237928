"""The face of the feasible set on which a predictor's decisions lie, for all samples.

A penalty that no sample pays, or a demand that none exceeds, takes away the free scale and the idle directions.
On the face they are free again. A step along them can leave it, so the regret must be checked.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from pyomo_spo.casetree.presolve import is_fixed
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.program import Program
from pyomo_spo.training.task import Task

# Values that differ by less than this share of their size are the same.
_SAME = 1e-9
# A row counts as tight if it is so in this many samples, spread over all.
_SAMPLES = 200


def _settled_variables(task: Task, decisions: Array) -> Array:
    """Flags on the slacks and the variables with known costs, where the prediction makes no difference to them."""
    decider, matrices = task.linear_decider, task.linear_decider.matrices(0)
    settled, noise = np.ptp(decisions, axis=0), _SAME * abs(decisions).max(axis=0)
    unpriced = abs(matrices.usage).sum(axis=0) == 0
    if decider.given is not None:
        # Given values can force a penalty on some samples, which the best decision then pays as well.
        apart = abs(decisions - decider.optima(task.samples.observed)).max(axis=0)
        settled = np.where(unpriced & (matrices.known != 0), np.minimum(settled, apart), settled)
    return (settled <= noise) & (unpriced | (matrices.known != 0))


def _tight_rows(programs: list[Matrices], decisions: Array) -> Array:
    tight = []
    for matrices, decision in zip(programs, decisions, strict=True):
        slack = abs(np.array(matrices.row_bounds) - matrices.rows @ decision)
        tight.append(slack <= _SAME * (abs(matrices.rows) @ abs(decision)))
    return np.all(tight, axis=0).any(axis=0)


def _fixed(items: Sequence[Any], flags: Array) -> tuple[Any, ...]:
    """The variables or rows, with both sides of the flagged ones at 0: only the directions of the face matter."""
    pairs, zero = zip(items, flags, strict=True), Fraction(0)
    return tuple(replace(item, lower=zero, upper=zero) if flag and not is_fixed(item) else item for item, flag in pairs)


def face_of(task: Task, weights: Array) -> Program | None:
    """The program with that face's variables fixed and its rows as equations; None if it is no smaller."""
    program = task.linear_decider._program
    some = np.arange(0, len(task.samples), 1 + len(task.samples) // _SAMPLES)
    programs = [task.linear_decider.matrices(sample) for sample in some.tolist()]
    shape = len(program.rows), len(program.variables)
    if len(program.usage) != len(task.layout.costs) or any(matrices.rows.shape != shape for matrices in programs):
        # The samples come from different models.
        return None
    decisions = task.linear_decider.best(task.layout.predict(weights))
    settled, tight = _settled_variables(task, decisions), _tight_rows(programs, decisions[some])
    variables, rows = _fixed(program.variables, settled), _fixed(program.rows, tight)
    if (variables, rows) == (program.variables, program.rows):
        return None
    known = replace(program.known, terms=tuple(term for term in program.known.terms if not settled[term[0]]))
    return replace(program, variables=variables, rows=rows, known=known)
