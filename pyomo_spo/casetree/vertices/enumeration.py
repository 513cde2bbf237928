"""The methods that enumerate the vertices of one connected program, and the order in which they are tried.

A *corner* is an extreme point of the feasible polyhedron. It need not be a vertex, since no cost may prefer it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial

from pyomo_spo.casetree.limits import OutOfWork, WorkLimit
from pyomo_spo.casetree.presolve import activity, bound_integers, is_fixed, minus, simplify, split
from pyomo_spo.casetree.simplex import Infeasible, Unbounded, feasible_tableau
from pyomo_spo.casetree.vectors import Decision, Vector, independent, integral, negated, sparse
from pyomo_spo.casetree.vertices.branching import branch_and_bound
from pyomo_spo.casetree.vertices.cone import Cone
from pyomo_spo.casetree.vertices.envelope import Objective, cheapest, probe, vertices
from pyomo_spo.casetree.vertices.layers import Layers, build_layers
from pyomo_spo.casetree.vertices.parametric import by_walking
from pyomo_spo.lp.program import Program, Row

Method = Callable[[Program, WorkLimit], list[Decision] | None]
"""Returns one decision for each vertex, or None for a kind of program that it does not cover."""

FEW_COSTS = 6
"""Up to this many costs the value function has few breakpoints, so that ``by_probing`` is tried early."""

LINEAR_WORK = 4
"""A linear program with few costs gets this many times the work, since ``by_walking`` makes steady progress."""


def find_vertices(program: Program, work_limit: WorkLimit) -> list[Decision]:
    """One decision for each vertex. Each method that suits the program is tried on a share of the work that is left."""
    has_few_costs = len(program.costs) <= FEW_COSTS
    integers = [v for v in program.variables if v.integer]
    plan: list[tuple[Method, float]]
    if len(integers) == len(program.variables):
        is_binary = all(minus(v.upper, v.lower) in (0, 1) for v in integers)
        plan = [(by_layers, 0.7)] if is_binary else [(by_corners, 0.05), (by_layers, 0.7)]
    elif integers:
        plan = [(by_probing, 0.15), (by_enumeration, 0.5)] if has_few_costs else [(by_enumeration, 0.5)]
    elif has_few_costs:
        work_limit = replace(work_limit, work=LINEAR_WORK * work_limit.work)
        plan = [(by_corners, 0.005), (by_probing, 0.01), (by_walking, 0.75)]
    else:
        plan = [(by_corners, 0.5)]
    for method, fraction in plan:
        with suppress(OutOfWork):
            if (decisions := method(program, work_limit.share(fraction))) is not None:
                return decisions
    return by_probing(program, work_limit)


def by_corners(program: Program, work_limit: WorkLimit) -> list[Decision] | None:
    """Linear programs, and integer ones whose relaxation has integral corners: enumerate them by double description."""
    objective, corners = Objective(program), _corners(program, work_limit)
    if any(v.integer and x.denominator != 1 for c in corners for v, x in zip(program.variables, c, strict=True)):
        return None
    equalities = [sparse(_above(row, Fraction(0), len(corners[0]))) for row in program.rows if is_fixed(row)]
    rank = len(list(independent([*equalities, *map(dict, objective.forms[:-1])])))
    # Where the usage determines the decision, every corner is a vertex.
    return corners if rank == len(program.variables) else vertices(objective, corners, work_limit)


def by_probing(program: Program, work_limit: WorkLimit) -> list[Decision]:
    """Any program: outer approximation of the value function, with exact branch and bound as the oracle."""
    root = feasible_tableau(program.variables, program.rows, work_limit)
    return probe(Objective(program), partial(branch_and_bound, root), work_limit)


def by_layers(program: Program, work_limit: WorkLimit) -> list[Decision] | None:
    """Bounded integer programs: dynamic programming over the variables."""
    layers = _integer_layers(program, work_limit.share(0.4))
    if layers is None:
        return None
    priced = {form.terms[0][0] for form in program.usage if len(form.terms) == 1}
    values = [{value for _, value, _ in layer} for layer in layers.arcs]
    if all(len(taken) <= (2 if j in priced else 1) for j, taken in enumerate(values)):
        # Each path is then a different corner of a box of usages, so each is a vertex.
        work_limit.check_cases(layers.count())
    objective = Objective(program)
    with suppress(OutOfWork):
        attempt = work_limit.share(0.05 if len(program.costs) <= FEW_COSTS else 0.7)
        return vertices(objective, layers.distinct(objective, attempt), attempt)
    return probe(objective, partial(layers.best, work_limit=work_limit), work_limit)


def by_enumeration(program: Program, work_limit: WorkLimit) -> list[Decision] | None:
    """Mixed programs with bounded integers: for each assignment of those, find the corners of the LP that is left."""
    layers = _integer_layers(program, work_limit)
    if layers is None:
        return None
    return vertices(Objective(program), _mixed_corners(program, layers, work_limit), work_limit)


def _integer_layers(program: Program, work_limit: WorkLimit) -> Layers | None:
    """The layered graph of the integer assignments that each row allows on its own. None if one is unbounded."""
    variables = bound_integers(program, work_limit).variables
    place = {j: k for k, j in enumerate(j for j, v in enumerate(variables) if v.integer)}
    sides = [(variables[j].lower, variables[j].upper) for j in place]
    domains = [(int(lower), int(upper)) for lower, upper in sides if lower is not None and upper is not None]
    if len(domains) < len(place):
        return None
    rows = []
    for row in program.rows:
        least, most = activity(tuple(term for term in row.terms if term[0] not in place), variables)
        terms = tuple((place[j], a) for j, a in row.terms if j in place)
        rows.append(Row(row.name, terms, minus(row.lower, most), minus(row.upper, least)))
    return build_layers(domains, rows, work_limit)


def _mixed_corners(program: Program, layers: Layers, work_limit: WorkLimit) -> Iterator[Decision]:
    integers = [j for j, v in enumerate(program.variables) if v.integer]

    @cache
    def options(piece: Program) -> list[Decision]:
        return list(cheapest(Objective(piece), _corners(piece, work_limit), work_limit).values())

    for assignment in layers.paths(work_limit):
        variables = list(program.variables)
        for j, value in zip(integers, assignment, strict=True):
            variables[j] = replace(variables[j], lower=value, upper=value)
        try:
            pieces = split(simplify(replace(program, variables=tuple(variables)), work_limit))
            work_limit.spend(200 * len(variables))
            choices = [options(piece) for _, piece in pieces]
        except Infeasible:
            continue
        positions = [j for group, _ in pieces for j in group]
        order = sorted(range(len(positions)), key=positions.__getitem__)
        for choice in itertools.product(*choices):
            values = list(itertools.chain(*choice))
            yield tuple([values[k] for k in order])


def _corners(program: Program, work_limit: WorkLimit) -> list[Decision]:
    """The corners of the linear relaxation. Raises Unbounded if some cost has no optimum among them."""
    count = len(program.variables)
    bounds = [Row("", ((j, Fraction(1)),), v.lower, v.upper) for j, v in enumerate(program.variables)]
    work_limit.spend(8 * count * (count + len(program.rows)))
    # The polyhedron is the slice of a cone where one more coordinate is 1.
    cone = Cone(count + 1, work_limit)
    for row in program.rows:
        if row.lower is not None and is_fixed(row):
            cone.add_equality(_above(row, row.lower, count))
    cone.add((0,) * count + (1,))
    inequalities = [row for row in program.rows if not is_fixed(row)]
    for side in (
        *[_above(row, row.lower, count) for row in (*bounds, *inequalities) if row.lower is not None],
        *[negated(_above(row, row.upper, count)) for row in (*inequalities, *bounds) if row.upper is not None],
    ):
        cone.add(side)
    work_limit.spend(10 * count * len(cone.rays))
    points = [tuple([Fraction(v, ray[-1]) for v in ray[:-1]]) for ray in cone.rays if ray[-1]]
    if not points:
        raise Infeasible
    forms = Objective(program).forms
    for ray in (ray for ray in cone.generators() if not ray[-1]):
        *usage, known = (sum(a * ray[j] for j, a in form) for form in forms)
        if any(usage) or known < 0:
            raise Unbounded(*[v.name for v, step in zip(program.variables, ray, strict=False) if step])
    return points


def _above(row: Row, bound: Fraction, count: int) -> Vector:
    """``row ≥ bound`` in homogeneous coordinates."""
    terms = dict(row.terms)
    return integral([*[terms.get(j, 0) for j in range(count)], -bound])
