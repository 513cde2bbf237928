"""Modules and classes that have moved since a release, under the names that its pickles and its manual use."""

from __future__ import annotations

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any

MOVED = {
    "tables": "data.tables",
    "predictor": "weights.predictor",
    "result": "training.result",
    "fit": "fitting",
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


def _find(module: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(importlib.import_module(f"pyomo_spo.{module}"), _RENAMED.get(name, name))


# Each is a plain module, since cloudpickle refuses a subclass, and imports its successor when first asked.
for _old, _new in MOVED.items():
    sys.modules[f"pyomo_spo.{_old}"] = ModuleType(f"pyomo_spo.{_old}")
    vars(sys.modules[f"pyomo_spo.{_old}"])["__getattr__"] = partial(_find, _new)
