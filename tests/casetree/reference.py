"""Random programs, and answers for them that use none of the package's algorithms."""

import itertools
import random
from fractions import Fraction
from functools import partial

import numpy as np
from casetree.programs import build
from scipy.optimize import Bounds, LinearConstraint, milp


def random_program(seed, size=4, integer_share=0.5, floats=False, span=3):
    """Feasible and bounded. Small whole data gives many degenerate vertices and exact ties."""
    rng = random.Random(seed)

    def number():
        return rng.choice([0, 0.1, -471.4, rng.uniform(-3, 3)]) if floats else rng.randint(-2, 2)

    variables, inside = {}, {}
    for j in range(rng.randint(2, size)):
        low = rng.randint(-1, 1)
        variables[j] = (low, low + rng.randint(1, span), rng.random() < integer_share)
        inside[j] = rng.randint(*variables[j][:2])
    rows = []
    for _ in range(rng.randint(1, 3)):
        form = {j: Fraction(str(number())) for j in variables}
        level = sum(a * inside[j] for j, a in form.items())
        below, above = rng.choice([(0, 0), (None, 0), (None, 1), (1.5, None), (1, 2), (None, 0.5)])
        rows.append(
            (
                form,
                None if below is None else level - Fraction(below),
                None if above is None else level + Fraction(above),
            )
        )
    if rng.random() < 0.3:
        rows.append(rows[0])
    usage = None if rng.random() < 0.3 else [{j: number() for j in variables} for _ in range(rng.randint(1, 3))]
    return build(variables, rows, usage, {j: number() for j in variables} if rng.random() < 0.6 else None)


def total(terms, values):
    return sum(a * values[j] for j, a in terms)


def image(program, decision):
    return tuple(total(form.terms, decision) for form in (*program.usage, program.known))


def value(program, decision, costs):
    return sum(c * u for c, u in zip((*costs, 1), image(program, decision), strict=True))


def within(item, level):
    return (item.lower is None or level >= item.lower) and (item.upper is None or level <= item.upper)


def feasible(program, decision):
    return all(
        within(v, x) and (not v.integer or x == int(x)) for v, x in zip(program.variables, decision, strict=True)
    ) and all(within(row, total(row.terms, decision)) for row in program.rows)


def integer_points(program):
    ranges = [range(int(v.lower), int(v.upper) + 1) for v in program.variables]
    return [point for point in itertools.product(*ranges) if feasible(program, point)]


def dense(terms, size):
    return [float(dict(terms).get(j, 0)) for j in range(size)]


def limits(items):
    return (
        [-np.inf if item.lower is None else float(item.lower) for item in items],
        [np.inf if item.upper is None else float(item.upper) for item in items],
    )


def highs_optimum(program, costs):
    size = len(program.variables)
    forms = np.array([dense(form.terms, size) for form in (*program.usage, program.known)])
    solve = partial(
        milp,
        np.array([*map(float, costs), 1.0]) @ forms,
        constraints=LinearConstraint([dense(row.terms, size) for row in program.rows], *limits(program.rows)),
        integrality=[v.integer for v in program.variables],
        bounds=Bounds(*limits(program.variables)),
    )
    # Depending on its version, SciPy's HiGHS can miss the optimum with presolve or without it.
    results = [solve(options={"mip_rel_gap": 0, "presolve": presolve}) for presolve in (False, True)]
    return min(result.fun for result in results if result.success)


def has_interior(forms):
    """Whether some costs make every form (coefficients, then a constant) negative. For small whole data."""
    rows = np.array(forms, dtype=float)
    lower = [-np.inf] * (rows.shape[1] - 1) + [1]
    constraints = LinearConstraint(rows, ub=-1)
    return milp(np.zeros(rows.shape[1]), constraints=constraints, bounds=Bounds(lower, np.inf)).success


def decide(solution, costs):
    """The decision that the diagrams give."""
    values = {}
    for part in solution.parts:
        values.update(zip(part.variables, part.decisions[part.diagram.decide(costs)], strict=True))
    return tuple(values[j] for j in range(len(values)))


def some_costs(program, count, seed=0):
    """Zero, then small whole costs, which often lie on boundaries, then generic ones."""
    rng = random.Random(seed)
    draws = [lambda: rng.randint(-2, 2), lambda: Fraction(rng.randint(-5000, 5000), 997)]
    return [[0] * len(program.costs)] + [[draws[k % 2]() for _ in program.costs] for k in range(count)]
