"""The formulations, and the block of the one that the user names or that ``"auto"`` takes."""

from __future__ import annotations

from typing import Any

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.deciders.decider import refuse_nonlinear
from pyomo_spo.gdp.block import build_block
from pyomo_spo.gdp.formulations.base import Explicit, Formulation
from pyomo_spo.gdp.formulations.enumerated.dominance import Dominance
from pyomo_spo.gdp.formulations.enumerated.tree import Tree
from pyomo_spo.gdp.formulations.implicit import Implicit
from pyomo_spo.gdp.formulations.optimality.complementarity import Complementarity
from pyomo_spo.gdp.formulations.optimality.integrality import NotIntegral
from pyomo_spo.gdp.formulations.optimality.polytope import BadlyScaled
from pyomo_spo.gdp.formulations.recourse.formulation import RecourseComplementarity
from pyomo_spo.training.task import Task

FORMULATIONS: tuple[type[Formulation], ...] = (Dominance, Tree, Complementarity, RecourseComplementarity, Implicit)
# Both kinds of complementarity have one name. No task suits the two of them.
NAMES = (*dict.fromkeys(kind.name for kind in FORMULATIONS), "auto")
_PREFERRED: tuple[type[Explicit], ...] = (Dominance, Complementarity, RecourseComplementarity)


def preferred(task: Task) -> list[type[Explicit]]:
    """The formulations that accept ``task`` and write constraints for a MILP solver, the best first."""
    return [kind for kind in _PREFERRED if kind.accepts(task)]


def named_block(name: str, task: Task, margin: float) -> Any:
    """The training block with the formulation called ``name``."""
    kinds = [kind for kind in FORMULATIONS if kind.name == name and kind.accepts(task)]
    if not kinds and name == RecourseComplementarity.name:
        raise InputError(
            f"{task.decider.why_no_conditions}. With a recourse, the complementarity formulation needs an LP whose "
            "costs and right-hand sides are predicted, within intervals. Use formulation='auto' with spo.solve, or "
            "spo.fit."
        )
    if not kinds:
        refuse_nonlinear(f"formulation={name!r}", "Choose 'auto', 'complementarity' or 'implicit'.")
    return build_block(kinds[0](task, margin), Budget())


def automatic_block(task: Task, margin: float, seconds: float = 30.0) -> Any:
    """The block with the first preferred formulation whose rows can be written in ``seconds``, or the implicit one."""
    reasons = [] if preferred(task) else [f"{task.decider.why_no_conditions}."]
    for kind in preferred(task):
        try:
            formulation, budget = kind(task, margin), Budget(seconds)
            with budget.attempt():
                return build_block(formulation, budget, " ".join(reasons))
            reasons.append(f"The rows of the {kind.name} formulation take over {seconds:g} s to write.")
        except TooLargeError:
            reasons.append(kind.too_large)
        except NotIntegral:
            reasons.append("The model has integers, and its relaxation is not known to be integral.")
        except BadlyScaled:
            reasons.append("The model is too badly scaled for optimality conditions.")
    return build_block(Implicit(task, margin), Budget(), " ".join(reasons))
