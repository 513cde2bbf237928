"""The work of ``spo.exact``: read its options, check the model, and build the training block."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.base.block import BlockData

from pyomo_spo.casetree import fingerprint
from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.threads import one_thread
from pyomo_spo.data.tables import listing
from pyomo_spo.gdp.formulations.choice import NAMES, automatic_block, named_block
from pyomo_spo.gdp.formulations.enumerated.formulation import Enumerated
from pyomo_spo.gdp.hooks import without_hooks
from pyomo_spo.gdp.original import Original
from pyomo_spo.gdp.weights import refit_box, restrict
from pyomo_spo.model.components import find_component, is_inside, root_of
from pyomo_spo.model.extraction import extract
from pyomo_spo.model.roles import Roles
from pyomo_spo.model.rows import rows_outside
from pyomo_spo.model.structure import check_block
from pyomo_spo.predictors.reading import read_history
from pyomo_spo.predictors.region import Region
from pyomo_spo.predictors.restrictions import Restrictions
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.training.task import Task


def _target(model: Any, targets: Any) -> Any:
    if targets is not None:
        chosen = list(targets) if isinstance(targets, list | tuple | ComponentSet) else [targets]
        if len(chosen) != 1:
            raise InputError(f"targets= names {len(chosen)} blocks. Transform one at a time, each with its data.")
        check_block(chosen[0])
        if not is_inside(chosen[0], model):
            raise InputError(f"The target {chosen[0].name} is not part of {model.name}. Name one of its Blocks.")
        model = chosen[0]
    check_block(model)
    if hasattr(model, "spo"):
        raise InputError(f"{model.name} already has a component named spo. Rename it, or wrap the model in a Block.")
    return model


def _given_params(block: Any, given: Any) -> list[Any]:
    """The Params whose names are the keys of ``given``."""
    if not isinstance(given, Mapping):
        raise InputError(
            f"given is a {type(given).__name__}. Pass the values by the name of their Param, as in "
            "given={'demand': table}."
        )
    params = {name: find_component(block, name) if isinstance(name, str) else None for name in given}
    if unknown := [repr(name) for name, param in params.items() if param is None]:
        raise InputError(
            f"given= names {listing(unknown)}, which {block.name} lacks. Key it by names of mutable Params."
        )
    return list(params.values())


def _problem(block: Any, config: Mapping[str, Any]) -> tuple[Problem, Any]:
    """The lower level, and ``given`` keyed as that expects."""
    given, problem = config["given"], config["problem"]
    # Here given= holds the values, and its keys name the Params.
    names = (field.name for field in fields(Roles) if field.name != "given")
    roles = {name: config[name] for name in names if config.get(name) is not None}
    if {"carry", "counted"} & set(roles) or (problem is not None and check_problem(problem)._level.carry is not None):
        raise InputError(
            "With carry= or counted= the samples depend on each other, which rules out the formulations of the "
            "transformation: they have one lower level for each sample alone. Use spo.fit or SPORegressor."
        )
    if problem is None and given is None:
        return Problem(block, **roles), None
    if problem is None:
        params = _given_params(block, given)
        # Inside a Block, a Param may be named without the Block's prefix.
        named = {param.parent_component().name: values for param, values in zip(params, given.values(), strict=True)}
        return Problem(block, given=params, **roles), named
    level = check_problem(problem)._level
    current = extract(block, replace(level.roles_in(block), **roles))
    if fingerprint(current.program) != fingerprint(level.program) or current.formulas != level.formulas:
        raise InputError(
            f"problem= belongs to another model: its variables, constraints, objective or costs differ from those "
            f"of {block.name} as it is now. Make a new spo.Problem, or leave problem= out."
        )
    return problem, given


def _check_host(block: Any, problem: Problem, takes_objective: bool) -> None:
    root = root_of(block)
    others = [o.name for o in root.component_data_objects(pyo.Objective, active=True) if not is_inside(o, block)]
    if takes_objective and others:
        raise InputError(
            f"The objective {listing(others)} would stay active beside the regret. Deactivate it, or pass "
            "objective=False and use spo.regret in an objective of your own."
        )
    if root is block:
        return
    decided = ComponentSet(address.entry_in(block).data for address in problem._level.variable_addresses)
    for row, variable in rows_outside(block, decided).items():
        raise InputError(
            f"The constraint {row}, outside {block.name}, uses {variable}, which the lower level "
            "decides anew for each sample; training would ignore it. Move it into the block, deactivate "
            "it, fix the variable, or constrain spo.decision with formulation='tree' or 'complementarity'."
        )


def _within_box(region: Region, box: float) -> Region:
    bounds = np.array([np.maximum(region.bounds[0], -box), np.minimum(region.bounds[1], box)])
    if (bounds[0] > bounds[1]).any():
        raise InputError(f"intercept_bounds lie outside box={box:g}. Widen either.")
    return replace(region, bounds=bounds, names=["box"] * region.size + ["prediction_bounds"] * region.rows.shape[0])


@without_hooks()
def prepare(model: Any, defaults: dict[str, Any], kwds: dict[str, Any]) -> tuple[Any, Any, list[Any]]:
    """The block that holds the lower level, its training block, and its frozen Params. The model is left as it is."""
    if unknown := sorted(set(kwds) - set(defaults)):
        raise InputError(f"spo.exact has no option {listing(unknown)}. Its options: {', '.join(defaults)}.")
    # Pyomo's ConfigValue would compare and copy the arrays, so the values are read beside it.
    config = {**defaults, **{name: value for name, value in kwds.items() if value is not None}}
    if not isinstance(model, BlockData):
        check_block(model)
    block = _target(model, config["targets"])
    name = options.one_of("formulation", config["formulation"], NAMES)
    strengthen = options.flag("strengthen", config["strengthen"])
    margin = options.number("margin", config["margin"], high=1.0)
    box = None if config["box"] is None else options.number("box", config["box"])
    takes_objective = options.flag("objective", config["objective"])
    problem, given = _problem(block, config)
    level, features, observed = problem._level, config["features"], config["observed"]
    layout, samples = read_history(level.costs, features, observed, config["intercept"], families=level.families)
    region = Restrictions(None, config["intercept_bounds"], config["prediction_bounds"]).region(layout, samples)
    region = region if box is None else _within_box(region, box)
    _check_host(block, problem, takes_objective)
    task = Task(problem._bind(given, samples), samples, layout, Region.free(layout.size))
    with one_thread():
        training = automatic_block(task, margin) if name == "auto" else named_block(name, task, margin)
    training.record.strengthen = strengthen
    if isinstance(training.record.formulation, Enumerated):
        task.linear_decider.use_tables()
    if not takes_objective:
        training.objective.deactivate()
    if not region.is_free:
        restrict(training, region, "prediction_bounds")
        if region.rows.nnz:
            # The rows may need weights that change no decision, and that the box would otherwise leave no room for.
            training.record.box.holding = replace(task, region=region).least_squares()
        refit_box(training)
    params = root_of(block).component_objects(pyo.Param)
    return block, training, [param for param in params if param.name in level.frozen]


def attach(block: Any, training: Any, frozen: list[Any]) -> None:
    """Put ``training`` in the place of the lower level in ``block``."""
    training.record.original = Original.of(block, ComponentSet(frozen))
    for component in list(block.component_objects((pyo.Constraint, pyo.Objective), active=True)):
        component.deactivate()
    for suffix in block.component_objects(pyo.Suffix):
        # Training is a MILP, and some solver interfaces raise when asked for the duals of one.
        if suffix.local_name in ("dual", "rc"):
            suffix.direction = pyo.Suffix.LOCAL
    block.add_component("spo", training)
