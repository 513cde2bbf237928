"""A `Matrix` as a file in the LP format, for the solvers that are programs."""

import contextlib
import math
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from pyomo_spo.lp.solvers.matrix import Matrix


@contextlib.contextmanager
def lp_folder(matrix: Matrix) -> Iterator[Path]:
    """Yield a temporary folder that holds the problem as ``model.lp``, with these columns in this order.

    - ``x0``, ``x1``, ...: the matrix's own.
    - ``one``: an integer fixed at 1. It carries the objective's constant into the solver's gap, and makes
      every problem a MILP, so that there is one kind of output to read.
    - ``s0``, ``on0``, ``s1``, ...: for each switched row an SOS1 pair, of its slack and a continuous column
      that is at least its binary. CBC aborts when a set holds a column that it has branched up.
    """
    with tempfile.TemporaryDirectory(prefix="pyomo_spo_") as folder:
        with Path(folder, "model.lp").open("w", encoding="ascii") as file:
            file.writelines(_lines(matrix))
        yield Path(folder)


def _terms(columns: Iterable[int], values: Iterable[float]) -> str:
    return "".join([f"{value:+.17g} x{column}\n" for column, value in zip(columns, values, strict=True)])


def _lines(matrix: Matrix) -> Iterator[str]:
    # Readers number the columns as they meet them, so the objective lists all of them.
    yield f"minimize\nobjective:\n{_terms(range(len(matrix.cost)), matrix.cost)}{matrix.offset:+.17g} one\n"
    yield from (f"+0 s{row} +0 on{row}\n" for row in range(len(matrix.switches)))

    yield "subject to\nconstant: +1 one = 1\n"
    for row, (lower, upper) in enumerate(zip(matrix.rows.lower, matrix.rows.upper, strict=True)):
        body = _terms(*matrix.rows.terms(row))
        sides = [("e", "=", upper)] if lower == upper else [("l", ">=", lower), ("u", "<=", upper)]
        for label, sense, side in sides:
            if math.isfinite(side):
                yield f"r{label}{row}:\n{body}{sense} {side:.17g}\n"
    for row, (upper, switch) in enumerate(zip(matrix.switched.upper, matrix.switches, strict=True)):
        yield f"copy{row}: +1 on{row} -1 x{switch} >= 0\n"
        yield f"switched{row}:\n{_terms(*matrix.switched.terms(row))}-1 s{row}\n<= {upper:.17g}\n"

    yield "bounds\n1 <= one <= 1\n"
    for column, (lower, upper) in enumerate(zip(matrix.lower, matrix.upper, strict=True)):
        yield f"{lower:+.17g} <= x{column} <= {upper:+.17g}\n"
    yield "general\none\n"
    yield from (f"x{column}\n" for column in np.flatnonzero(matrix.integer))
    if len(matrix.switches):
        yield "sos\n"
        yield from (f"pair{row}: S1:: on{row}:1 s{row}:2\n" for row in range(len(matrix.switches)))
    yield "end\n"
