"""The public face of the symbolic argmin: evaluating, printing and saving it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyomo_spo.casetree import Case, Solution
from pyomo_spo.data import files
from pyomo_spo.data.matching import read_table
from pyomo_spo.data.pickles import Versioned, plain_columns, read_columns
from pyomo_spo.data.tables import Columns
from pyomo_spo.deciders.table import DecisionTable


@dataclass(frozen=True, repr=False, eq=False)
class Argmin(Versioned):
    """The optimal decision as a piecewise constant function of the costs. Made by ``Problem.argmin()``."""

    _solution: Solution
    _costs: Columns

    def _to_plain(self) -> dict[str, Any]:
        return {"costs": plain_columns(self._costs), "solution": self._solution.to_dict()}

    def _from_plain(self, plain: Mapping[str, Any]) -> None:
        vars(self).update(_solution=Solution.from_dict(plain["solution"]), _costs=read_columns(plain["costs"]))

    @cached_property
    def _table(self) -> DecisionTable:
        return DecisionTable.of(self._solution)

    @property
    def variables(self) -> list[str]:
        """The Pyomo names of the decisions' columns."""
        return [variable.name for variable in self._solution.program.variables]

    @property
    def cases(self) -> Sequence[Case]:
        """One case per vertex, each with its ``conditions`` on the costs and its ``decision``."""
        return self._solution.cases

    def __call__(self, costs: Any) -> Any:
        """The (N, variables) decisions for ``costs`` (N, d), as ``Problem.decide`` gives them."""
        table = read_table(costs, self._costs, "costs")
        return table.answer(self._table.decide(table.values), Columns.of(self.variables))

    def to_sympy(self) -> dict[str, Any]:
        """A SymPy ``Piecewise`` for each variable name, over real symbols named as the costs."""
        return self._solution.to_sympy()

    def to_dot(self) -> str:
        """The decision diagram as Graphviz DOT."""
        return self._solution.to_dot()

    def to_latex(self) -> str:
        """The cases as LaTeX."""
        return self._solution.to_latex()

    def _repr_latex_(self) -> str:
        return f"$${self.to_latex()}$$"

    def __repr__(self) -> str:
        return self._solution.to_text()

    def save(self, path: files.PathLike) -> None:
        """Write versioned JSON, for ``spo.load`` or ``Problem(..., argmin=path)``."""
        content = {"costs": files.encode_columns(self._costs), "solution": self._solution.to_dict()}
        files.write(path, "argmin", content)


def read_argmin(content: Mapping[str, Any]) -> Argmin:
    """Rebuild what ``Argmin.save`` wrote."""
    solution, costs = Solution.from_dict(content["solution"]), files.decode_columns(content["costs"])
    if costs.names != solution.program.costs:
        raise ValueError("its labels are not those of its costs")
    return Argmin(solution, costs)
