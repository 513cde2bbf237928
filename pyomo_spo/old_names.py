"""Modules and classes that have moved since a release, under the names that its pickles and its manual use."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any

_MOVED = {
    "tables": "data.tables",
    "predictor": "weights.predictor",
    "result": "training.result",
    "compare": "evaluation.compare",
    "casetree.cases": "casetree.output.cases",
    "casetree.diagram": "casetree.output.diagram",
    "casetree.envelope": "casetree.vertices.envelope",
    "casetree.neighbours": "casetree.vertices.neighbours",
    "casetree.elimination": "casetree.calculus.elimination",
    "casetree.pruning": "casetree.calculus.pruning",
    "casetree.argmin": "casetree.calculus.variable_elimination",
    "casetree.symbolic": "casetree.calculus.symbolic",
    "problem.components": "problem.reading.components",
    "problem.extraction": "problem.reading.extraction",
    "problem.formula": "problem.reading.formula",
    "problem.given": "problem.reading.given",
    "problem.template": "problem.reading.template",
    "problem.table": "problem.deciders.table",
    "problem.diagram": "problem.deciders.paths.route",
    "problem.forks": "problem.deciders.paths.graph",
    "problem.gibbs": "problem.deciders.paths.gibbs",
    "problem.oracle": "problem.deciders.oracle.route",
}
_RENAMED = {"Forks": "BinaryDiagram"}


class _Forward(ModuleType):
    """Stands under an old name, and imports the new module when it is first asked for something."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        new = importlib.import_module(f"pyomo_spo.{_MOVED[self.__name__.removeprefix('pyomo_spo.')]}")
        return getattr(new, _RENAMED.get(name, name))


sys.modules.update({f"pyomo_spo.{old}": _Forward(f"pyomo_spo.{old}") for old in _MOVED})
