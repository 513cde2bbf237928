"""The formulations by name, and the one that ``"auto"`` takes."""

from __future__ import annotations

from collections.abc import Callable

from pyomo_spo.core.errors import TooLargeError
from pyomo_spo.deciders.decider import refuse_nonlinear
from pyomo_spo.gdp.formulations.base import Formulation
from pyomo_spo.gdp.formulations.implicit import Implicit
from pyomo_spo.gdp.formulations.listed.dominance import Dominance
from pyomo_spo.gdp.formulations.listed.tree import Tree
from pyomo_spo.gdp.formulations.optimality.complementarity import Complementarity
from pyomo_spo.gdp.formulations.optimality.integrality import NotIntegral
from pyomo_spo.gdp.formulations.recourse.formulation import RecourseComplementarity
from pyomo_spo.training.task import Task

FORMULATIONS: dict[str, Callable[[Task, float], Formulation]] = {
    kind.name: kind for kind in (Dominance, Tree, Complementarity, Implicit)
}


def _for_forecasts(name: str, task: Task, margin: float) -> tuple[Formulation, str]:
    if name in (Dominance.name, Tree.name):
        refuse_nonlinear(f"formulation={name!r}", "Choose 'auto', 'complementarity' or 'implicit'.")
    if name != "auto":
        return (Implicit if name == Implicit.name else RecourseComplementarity)(task, margin), ""
    try:
        return RecourseComplementarity(task, margin), ""
    except TooLargeError:
        return Implicit(task, margin), "The optimality conditions of these samples are too large to write."
    except NotIntegral:
        return Implicit(task, margin), "A model with integers has no optimality conditions to write."


def formulate(name: str, task: Task, margin: float) -> tuple[Formulation, str]:
    """The formulation called ``name``, and why "auto" took no other."""
    if not task.is_linear_in_costs:
        return _for_forecasts(name, task, margin)
    if name != "auto":
        return FORMULATIONS[name](task, margin), ""
    try:
        return Dominance(task, margin), ""
    except TooLargeError:
        reason = "The decisions of these samples are too many to list"
    try:
        return Complementarity(task, margin), f"{reason}."
    except TooLargeError:
        reason += ", and their optimality conditions too large to write."
    except NotIntegral:
        reason += ", and the relaxation is not known to be integral."
    return Implicit(task, margin), reason
