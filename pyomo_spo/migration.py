"""Reading the pickles of the two layouts that had no version, and that named private classes.

Their modules are stood in for. A public class is found at its present place, and any other becomes a ``Record`` of its
attributes, from which the public object's plain data are made.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import pyomo.environ as pyo

from pyomo_spo.data.pickles import UPGRADES, plain_columns

_OLD_MODULES = {
    "": "tables predictor result estimator weights",
    "casetree.": "program cases diagram envelope neighbours",
    "estimator.": "regressor scorer selection stacking forecaster",
    "problem.": (
        "problem argmin matrices components extraction formula given template table diagram forks gibbs oracle "
        "reading deciders"
    ),
    "problem.reading.": "components domains extraction formula given template two_stage",
    "problem.deciders.": "table selection paths paths.graph paths.route paths.gibbs oracle oracle.route",
    "weights.": "predictor family_predictor",
}
_KEPT_CLASSES = {
    "Argmin": "deciders.argmin.Argmin",
    "BlockResult": "training.result.BlockResult",
    "Columns": "data.tables.Columns",
    "FamilyPredictor": "predictors.family_predictor.FamilyPredictor",
    "Predictor": "predictors.predictor.Predictor",
    "Problem": "problem.Problem",
    "Progress": "training.result.Progress",
    "RegretScorer": "estimators.scorer.RegretScorer",
    "_RegretScorer": "estimators.scorer.RegretScorer",
    "Result": "training.result.Result",
    "SPORegressor": "estimators.regressor.SPORegressor",
    "SolveResult": "training.result.SolveResult",
}


class Record:
    """The attributes of an object of a private class."""

    def __init__(self, *arguments: Any) -> None:
        """Only what can be derived again was pickled as arguments."""


def _old_class(name: str) -> type:
    if not name.lstrip("_")[:1].isupper():
        raise AttributeError(name)
    if name not in _KEPT_CLASSES:
        return Record
    module, _, kind = f"pyomo_spo.{_KEPT_CLASSES[name]}".rpartition(".")
    return getattr(importlib.import_module(module), kind)


def _complete(address: Any, ctype: type) -> None:
    """An address held a ComponentUID, which pickles as the names and indices on the way to the component."""
    *blocks, (name, _) = address.component.__getstate__()["_cids"]
    steps = [(block, (index[0] if len(index) == 1 else index) if index else None) for block, index in blocks]
    address.path, address.ctype = (*steps, (name, address.index)), ctype


def _problem(state: Mapping[str, Any]) -> dict[str, Any]:
    from pyomo_spo.model.plain import plain_level

    level = state["_level"]
    vars(level).update({"two_stage": None, "signed_totals": (), "carry": None, **vars(level)})
    level.other_roles = {"variable_bounds": dict(level.variable_bounds)}
    level.named_costs, level.present = len(level.cost_addresses) if level.two_stage is None else 0, {}
    if level.two_stage is not None:
        level.two_stage.penalties = {}
    level.symbolic = level.program if level.template is None else level.template.symbolic
    for address, is_variable in zip(level.cost_addresses, level.costs_are_variables, strict=True):
        _complete(address, pyo.Var if is_variable else pyo.Param)
    for address in (*level.variable_addresses, *(total.variable for total in level.totals)):
        _complete(address, pyo.Var)
    for address in (address for param in level.given for address in param.addresses):
        _complete(address, pyo.Param)
    for total in level.totals:
        _complete(total.row, pyo.Constraint)
    _complete(level.objective_address, pyo.Objective)
    options = {"route": state["_route_name"], "max_cases": state["_max_cases"], "argmin": state["_argmin"]}
    return {"level": plain_level(level), **options}


def _argmin(state: Mapping[str, Any]) -> dict[str, Any]:
    return {"costs": plain_columns(state["_costs"]), "solution": state["_solution"].to_dict()}


def _predictor(state: Mapping[str, Any]) -> dict[str, Any]:
    features = None if state["_features"] is None else plain_columns(state["_features"])
    return {**state, "_costs": plain_columns(state["_costs"]), "_features": features}


def _estimator(state: Mapping[str, Any]) -> dict[str, Any]:
    plain = {**dict.fromkeys(["base", "intercept_bounds", "prediction_bounds", "n_jobs", "progress"]), **state}
    if "method_" not in state:
        return plain
    choice = {"shares": {state["method_"]: 1.0}, "regrets": state["cv_regret_"]}
    plain["_choice"] = choice if state.get("_choice") is None else vars(state["_choice"])
    if (stack := state.get("_stack")) is not None:
        stack = {**vars(stack), "forecasters": [forecaster.models for forecaster in stack.forecasters]}
    return {**plain, "_stack": stack, "_columns": None}


def install() -> None:
    """Let ``pickle`` find the old modules, and the public classes their upgrades."""
    UPGRADES.update(Problem=_problem, Argmin=_argmin, Predictor=_predictor, SPORegressor=_estimator)
    for package, modules in _OLD_MODULES.items():
        for name in (package + module for module in modules.split()):
            # A plain module, since cloudpickle refuses a subclass.
            stand_in = sys.modules[f"pyomo_spo.{name}"] = ModuleType(f"pyomo_spo.{name}")
            vars(stand_in)["__getattr__"] = _old_class
