"""The parametric simplex method: from one optimal basis of a linear program to the next, through cost space."""

from __future__ import annotations

from collections import deque
from math import lcm

from pyomo_spo.casetree.limits import WorkLimit, integer_work
from pyomo_spo.casetree.simplex import Tableau, feasible_tableau
from pyomo_spo.casetree.vectors import Decision, Vector, negated, primitive, unit
from pyomo_spo.casetree.vertices.cone import Cone
from pyomo_spo.casetree.vertices.envelope import Objective
from pyomo_spo.lp.program import Program


def by_walking(program: Program, work_limit: WorkLimit) -> list[Decision]:
    """The vertices of a linear program. Each basis is optimal on a cone of costs, and every facet of each is crossed.

    Only columns whose reduced cost is zero all over a facet may enter while crossing it. So the new basis is
    optimal on the whole facet, and degeneracy leaves no gaps.
    """
    objective = Objective(program)
    start = feasible_tableau(program.variables, program.rows, work_limit)
    forms = [start.add_row(dict(form)) for form in objective.forms]
    # A lexicographic optimum is optimal on a cone of full dimension.
    frozen: set[int] = set()
    for form in reversed(forms):
        start.minimise({form: 1}, frozen)
        frozen.update(start.rows[form][1])
    positive = unit(len(forms), len(forms) - 1)
    found: dict[Vector, Decision] = {}
    seen: set[frozenset[Vector]] = set()
    crossed: set[tuple[Vector, frozenset[Vector]]] = set()
    queue = deque([start])
    while queue:
        tableau = queue.popleft()
        normals = _normals(tableau, forms)
        if frozenset(normals.values()) in seen:
            continue
        seen.add(frozenset(normals.values()))
        work_limit.spend(objective.work)
        found.setdefault(objective.image(tableau.point()), tableau.point())
        work_limit.check_cases(len(found))
        facets = list(dict.fromkeys([positive, *normals.values()]))
        cone = Cone(len(forms), work_limit)
        for facet in facets:
            cone.add(facet)
        for k in cone.facets():
            rays = frozenset(ray for ray, tight in cone.rays.items() if tight >> k & 1)
            if k and (negated(facets[k]), rays) not in crossed:
                crossed.add((facets[k], rays))
                beyond = tableau.copy()
                outwards = {form: -a for form, a in zip(forms, facets[k], strict=True) if a}
                beyond.minimise(outwards, {j for j, normal in normals.items() if normal != facets[k]})
                queue.append(beyond)
    return list(found.values())


def _normals(tableau: Tableau, forms: list[int]) -> dict[int, Vector]:
    """Each nonbasic variable's reduced cost, as a form in the costs that is nonnegative where the basis is optimal."""
    rows = [tableau.rows[form] for form in forms]
    common = lcm(*[scale for scale, _ in rows])
    columns = sorted({j for _, row in rows for j in row if tableau.span(j) != 0})
    tableau.work_limit.spend(len(columns) * (20 + 4 * len(rows) * integer_work(common)))
    normals = {j: primitive([row.get(j, 0) * (common // scale) for scale, row in rows]) for j in columns}
    return {j: negated(n) if tableau.values[j] == tableau.upper[j] else n for j, n in normals.items()}
