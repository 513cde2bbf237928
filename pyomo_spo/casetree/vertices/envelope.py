"""Which decisions are vertices: those that form the value function, the lower envelope of all decisions' values.

An image is held as the integer vector ``q · (usage, known, 1)``, for the least q > 0 that clears its denominators.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from math import lcm

from pyomo_spo.casetree.limits import OutOfWork, WorkLimit
from pyomo_spo.casetree.simplex import Infeasible
from pyomo_spo.casetree.vectors import Decision, Vector, combine, dot, primitive, unit
from pyomo_spo.casetree.vertices.cone import Cone
from pyomo_spo.casetree.vertices.separation import strict_point
from pyomo_spo.lp.program import Program

Oracle = Callable[[dict[int, int], Fraction | None], Decision | None]
"""Given an objective and a value, an optimal decision if the optimum is below that value, else None."""


class Objective:
    """The objective in integers: ``forms`` is ``scale`` times each usage and then the known terms, less constants."""

    def __init__(self, program: Program) -> None:
        forms = (*program.usage, program.known)
        self.scale = lcm(*[a.denominator for form in forms for _, a in form.terms])
        self.forms = [[(j, int(a * self.scale)) for j, a in form.terms] for form in forms]
        self.work = 20 + 4 * (len(program.variables) + sum(2 + len(form) for form in self.forms))

    def image(self, decision: Decision) -> Vector:
        common = lcm(*[v.denominator for v in decision])
        whole = [v.numerator * (common // v.denominator) for v in decision]
        return primitive([*[sum([a * whole[j] for j, a in form]) for form in self.forms], common * self.scale])

    def at(self, costs: Sequence[int]) -> dict[int, int]:
        """``scale`` times the coefficient of each variable, at homogeneous costs."""
        total: dict[int, int] = {}
        for cost, form in zip(costs, self.forms, strict=True):
            if cost:
                for j, a in form:
                    total[j] = total.get(j, 0) + cost * a
        return total


def value_gap(image: Vector, other: Vector) -> Vector:
    """``value(image) − value(other)`` as a linear form in homogeneous costs, up to a positive factor."""
    return combine(other[-1], image[:-1], -image[-1], other[:-1])


def coordinates(image: Vector) -> tuple[Fraction | int, ...]:
    """An image as the rational point ``(usage, known)``."""
    return image[:-1] if image[-1] == 1 else tuple([Fraction(v, image[-1]) for v in image[:-1]])


def value_cone(size: int, work_limit: WorkLimit) -> Cone:
    """The cone of ``(c, λ, −t)`` with λ ≥ 0. Adding images as rows cuts it to the hypograph of their envelope."""
    cone = Cone(size, work_limit)
    cone.add(unit(size, size - 2))
    return cone


def probe(objective: Objective, oracle: Oracle, work_limit: WorkLimit) -> list[Decision]:
    """The vertices, by outer approximation: call the oracle at each extreme point of the envelope found so far.

    The value function is concave, so an envelope that is right at all of its extreme points is right everywhere.
    """
    cone = value_cone(len(objective.forms) + 1, work_limit)
    found: list[Decision] = []
    confirmed: set[Vector] = set()
    decision = oracle(objective.at(unit(cone.size - 1, cone.size - 2)), None)
    if decision is None:
        raise Infeasible
    while decision is not None:
        found.append(decision)
        cone.add(objective.image(decision))
        work_limit.spend((len(cone.rays) + 3 * len(cone.lines)) * (1 + cone.size / 8))
        decision = None
        for corner in cone.generators():
            if corner not in confirmed:
                work_limit.spend(objective.work)
                decision = oracle(objective.at(corner[:-1]), Fraction(-corner[-1] * objective.scale))
                if decision is not None:
                    break
                confirmed.add(corner)
    return [found[row - 1] for row in cone.facets() if row]


def cheapest(objective: Objective, candidates: Iterable[Decision], work_limit: WorkLimit) -> dict[Vector, Decision]:
    """For each usage among the candidates, the first decision with the least known cost, by its image."""
    best: dict[Vector, tuple[Vector, Decision]] = {}
    for decision in candidates:
        work_limit.spend(objective.work)
        image = objective.image(decision)
        usage = primitive((*image[:-2], image[-1]))
        if usage not in best or value_gap(image, best[usage][0])[-1] < 0:
            best[usage] = image, decision
    if not best:
        raise Infeasible
    return dict(best.values())


def vertices(objective: Objective, candidates: Iterable[Decision], work_limit: WorkLimit) -> list[Decision]:
    """One decision for each vertex of the lower envelope of the candidates."""
    decisions = cheapest(objective, candidates, work_limit)
    points = {image: coordinates(image) for image in decisions}
    ranges = [(min(column), max(column)) for column in zip(*points.values(), strict=True)][:-1]
    # A corner of the box around all usages is a vertex, whatever its known cost.
    sure = [image for image, p in points.items() if all(v in ends for v, ends in zip(p, ranges, strict=False))]
    work_limit.check_cases(len(sure))
    if len(sure) == len(decisions):
        return list(decisions.values())
    images = sorted(points, key=points.__getitem__)
    with suppress(OutOfWork):
        cone = value_cone(len(images[0]), work_limit.share(0.15))
        for image in images:
            cone.add(image)
        return [decisions[images[row - 1]] for row in cone.facets() if row]
    return [decisions[image] for image in vertices_by_separation(images, sure, work_limit)]


def vertices_by_separation(images: list[Vector], sure: list[Vector], work_limit: WorkLimit) -> list[Vector]:
    """The vertices among ``images``, by Clarkson's method, given some that are ``sure`` to be vertices.

    Costs at which an image beats every known vertex reveal a new one. The images are in lexicographic order, so
    that the first of several tied ones is a vertex.
    """
    size = len(images[0]) - 1
    found = dict.fromkeys(sure)
    for image in images:
        while image not in found:
            work_limit.spend(2 * len(found) * size)
            costs = strict_point([unit(size, size - 1), *[value_gap(v, image) for v in found]], work_limit)
            if costs is None:
                break
            work_limit.spend(len(images) * (20 + size))
            found[min(images, key=lambda v: Fraction(dot(costs, v), v[-1]))] = None
            work_limit.check_cases(len(found))
    return list(found)
