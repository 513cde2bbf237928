"""Read what the user has added to a transformed model into Regions, and find what does not fit one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.expr.visitor import identify_variables
from pyomo.gdp import Disjunction
from pyomo.repn import generate_standard_repn
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.milp.user_disjunctions import variables_of
from pyomo_spo.gdp.weights import user_bounds, weight_vars
from pyomo_spo.lp.solvers.reading import read_row
from pyomo_spo.predictors.interior import EmptyRegion
from pyomo_spo.predictors.region import Region

# More auxiliary variables than this many for each weight are a model of their own, and are left to the MILP solver.
_AUXILIARIES_PER_WEIGHT = 10


@dataclass(frozen=True)
class Group:
    """Blocks that linear rows tie together, by their numbers, and the region of their weights.

    ``variables`` are the entries of ``region``: the blocks' weights in turn, then the continuous auxiliary variables
    that its rows use. ``rows`` are its constraints.
    """

    blocks: list[int]
    region: Region
    variables: list[Any]
    rows: list[Any]


def _natural_sizes(known: Array, rows: sparse.csr_array, sides: Array) -> Array:
    """``known``, followed by a size for each auxiliary variable at which it balances the other terms of its rows."""
    sizes, terms = np.r_[known, np.zeros(rows.shape[1] - len(known))], sparse.csc_array(abs(rows))
    constants = np.where(np.isfinite(sides), abs(sides), 0.0).max(axis=0, initial=0.0)
    for extra in (0.0, 0.0, constants):
        others = terms @ sizes + extra
        for j in np.flatnonzero(sizes == 0).tolist():
            span = slice(*terms.indptr[j : j + 2])
            ratios = others[terms.indices[span]] / terms.data[span]
            sizes[j] = np.median(ratios[ratios > 0]) if ratios.any() else 0.0
    return np.where(sizes > 0, sizes, 1.0)


def _linear_rows(model: Any, fits: Callable[[Any], bool]) -> tuple[list[Any], list[Any], list[Any]]:
    """The active rows that are linear in variables of which each ``fits``; their terms; and the other rows."""
    rows, terms, others = [], [], []
    for row in model.component_data_objects(pyo.Constraint, active=True):
        form = generate_standard_repn(row.body, quadratic=False)
        if not math.isfinite(sum(form.linear_coefs, form.constant)):
            raise InputError(f"{row.name} holds NaN or infinity. Give it finite numbers.")
        if form.is_constant() and read_row(row).is_impossible:
            raise EmptyRegion([row.name])
        if form.nonlinear_expr is None and all(map(fits, form.linear_vars)):
            rows.append(row)
            terms.append(form)
        else:
            others.append(row)
    return rows, terms, others


def _components(members: sparse.csr_array, rows: sparse.csr_array) -> list[Array]:
    """Labels on the blocks, whose variables are their ``members``, on the ``rows`` and on the variables."""
    links = sparse.vstack([members, abs(rows)])
    labels = connected_components(sparse.bmat([[None, links], [links.T, None]]))[1]
    return np.split(labels, [members.shape[0], links.shape[0]])


def read_groups(model: Any, blocks: Sequence[Any], decided: ComponentSet) -> tuple[list[Group], list[str]]:
    """The groups of ``blocks``, and the names of what bears on their weights or on ``decided`` and fits no region.

    ``model`` is a copy without the lower levels, whose weights are freed here. ``decided`` are the variables that
    depend on the decisions. A region leaves out what does not fit, and so holds every predictor that the model allows.
    """
    by_block = [weight_vars(block) for block in blocks]
    variables = [w for weights in by_block for w in weights]
    owners = np.repeat(range(len(by_block)), [len(w) for w in by_block])
    bounds, count = [np.array(user_bounds(block)) for block in blocks], len(variables)
    # Fixed weights stay variables, so that a message can name them.
    for weight in variables:
        weight.unfix()
    place = ComponentMap((weight, j) for j, weight in enumerate(variables))
    rows, terms, others = _linear_rows(
        model, lambda v: v in place or (v.is_continuous() and v not in decided and v.model() is model)
    )
    for variable in (variable for form in terms for variable in form.linear_vars):
        if place.setdefault(variable, len(variables)) == len(variables):
            variables.append(variable)
    columns = [place[variable] for form in terms for variable in form.linear_vars]
    values = [c for form in terms for c in form.linear_coefs]
    starts = np.cumsum([0, *(len(form.linear_vars) for form in terms)])
    matrix = sparse.csr_array((values, columns, starts), shape=(len(rows), len(variables)), dtype=float)
    matrix.eliminate_zeros()
    sides = _open_ended([(row.lb, row.ub) for row in rows]) - [form.constant for form in terms]
    limits = np.hstack([*bounds, _open_ended([variable.bounds for variable in variables[count:]])])

    members = sparse.csr_array((np.ones(count), (owners, range(count))), shape=(len(by_block), len(variables)))
    of_blocks, of_rows, of_variables = _components(members, matrix)
    # Only tasks that are linear in costs can be trained as one. Otherwise the rows between them fit no region.
    alone = np.array([not block.record.formulation.task.is_linear_in_costs for block in blocks])
    crowded = [label for label in of_blocks[alone] if (of_blocks == label).sum() > 1]
    within_one = (abs(matrix).sign() @ members.T).toarray().max(axis=1, initial=0) == np.diff(matrix.indptr)
    if (between := np.isin(of_rows, crowded) & ~within_one).any():
        kept = np.flatnonzero(~between)
        others, rows = others + [rows[i] for i in np.flatnonzero(between)], [rows[i] for i in kept]
        matrix, sides = matrix[kept], sides[:, kept]
        of_blocks, of_rows, of_variables = _components(members, matrix)
    groups = []
    for label in dict.fromkeys(of_blocks.tolist()):
        numbers, entries, kept = (np.flatnonzero(each == label) for each in (of_blocks, of_variables, of_rows))
        if (entries >= count).sum() > _AUXILIARIES_PER_WEIGHT * (entries < count).sum():
            entries, auxiliary = entries[entries < count], np.diff(matrix[kept][:, count:].indptr) > 0
            others, kept = others + [rows[i] for i in kept[auxiliary]], kept[~auxiliary]
        tasks, part = [blocks[number].record.formulation.task for number in numbers.tolist()], matrix[kept][:, entries]
        natural = np.concatenate([task.layout.natural_sizes(task.samples.observed) for task in tasks])
        names = [*(f"the bounds of {variables[j].name}" for j in entries), *(rows[i].name for i in kept)]
        region = Region(limits[:, entries], part, sides[:, kept], _natural_sizes(natural, part, sides[:, kept]), names)
        groups.append(Group(numbers.tolist(), region, [variables[j] for j in entries], [rows[i] for i in kept]))

    inside = ComponentSet([*decided, *(variable for group in groups for variable in group.variables)])
    uses = [(row, identify_variables(row.expr, include_fixed=False)) for row in others]
    uses += [(each, variables_of(each)) for each in model.component_data_objects(Disjunction, active=True)]
    uses += [(each, each.variables) for each in model.component_data_objects(pyo.SOSConstraint, active=True)]
    needs_milp = [each.parent_component().name for each, used in uses if any(variable in inside for variable in used)]
    needs_milp += [f"the domain of {w.parent_component().name}" for w in variables[:count] if not w.is_continuous()]
    return groups, list(dict.fromkeys(needs_milp))


def _open_ended(pairs: Sequence[tuple[float | None, float | None]]) -> Array:
    """(2, pairs) with infinity for None."""
    sides = np.array(pairs, dtype=float).reshape(-1, 2).T
    return np.where(np.isnan(sides), [[-np.inf], [np.inf]], sides)
