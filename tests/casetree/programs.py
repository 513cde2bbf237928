"""Programs for the tests of the symbolic argmin."""

import itertools
import random
from fractions import Fraction

from pyomo_spo.casetree import Affine, Program, Row, Variable

BINARY = (0, 1, True)
POSITIVE = (0, None, False)
FREE = (None, None, False)


def exact(value):
    return None if value is None else Fraction(str(value))


def build(variables, rows, usage=None, known=None):
    """variables: {key: (lower, upper, integer)}; rows: [({key: a}, lower, upper)]; usage: [{key: a}]."""
    place = {key: j for j, key in enumerate(variables)}

    def terms(form):
        return tuple(sorted((place[key], exact(a)) for key, a in form.items() if a))

    usage = [{key: 1} for key in variables] if usage is None else usage
    return Program(
        tuple(Variable(str(key), exact(low), exact(high), whole) for key, (low, high, whole) in variables.items()),
        tuple(Row(f"r{r}", terms(form), exact(low), exact(high)) for r, (form, low, high) in enumerate(rows)),
        tuple(f"c{i + 1}" for i in range(len(usage))),
        tuple(Affine(terms(form)) for form in usage),
        Affine(terms(known or {})),
    )


def worked_example():
    return build({"x1": POSITIVE, "x2": (0, 1, False)}, [({"x1": 1, "x2": 1}, None, 2)])


def classes(n):
    return build(dict.fromkeys(range(n), POSITIVE), [(dict.fromkeys(range(n), 1), 1, 1)])


def grid(n, kind=POSITIVE):
    edges = []
    for r in range(n):
        edges += [(r * n + k, r * n + k + 1) for k in range(n - 1)]
        edges += [(r * n + k, r * n + k + n) for k in range(n) if r < n - 1]
    supply = [(v == 0) - (v == n * n - 1) for v in range(n * n)]
    rows = [({e: (e[0] == v) - (e[1] == v) for e in edges}, s, s) for v, s in enumerate(supply)]
    return build(dict.fromkeys(edges, kind), rows)


def knapsack(n, seed=0, costs=None):
    rng = random.Random(seed)
    weights = {j: rng.randint(10, 99) for j in range(n)}
    usage = costs and [{j: rng.randint(1, 30) for j in range(n)} for _ in range(costs)]
    return build(dict.fromkeys(weights, BINARY), [(weights, None, sum(weights.values()) // 2)], usage)


def transport(supplies, demands, kind=POSITIVE, balanced=False):
    arcs = list(itertools.product(range(len(supplies)), range(len(demands))))
    rows = [({a: 1 for a in arcs if a[0] == i}, s if balanced else None, s) for i, s in enumerate(supplies)]
    rows += [({a: 1 for a in arcs if a[1] == j}, d, d if balanced else None) for j, d in enumerate(demands)]
    return build(dict.fromkeys(arcs, kind), rows)


def assignment(n, kind=BINARY):
    return transport([1] * n, [1] * n, kind, balanced=True)


def scheduling(tasks, slots, machines, capacity):
    """tasks: [(length, first start, last start, power, resource use)]."""
    starts = [(k, m, s) for k, t in enumerate(tasks) for m in range(machines) for s in range(t[1], t[2] + 1)]
    running = [[x for x in starts if x[2] <= slot < x[2] + tasks[x[0]][0]] for slot in range(slots)]
    rows = [({x: 1 for x in starts if x[0] == k}, 1, 1) for k in range(len(tasks))]
    rows += [
        ({x: tasks[x[0]][4] for x in now if x[1] == m}, None, capacity) for now in running for m in range(machines)
    ]
    return build(dict.fromkeys(starts, BINARY), rows, [{x: tasks[x[0]][3] for x in now} for now in running])


def energy():
    return scheduling([(5, 1, 7, 471.4, 2610), (12, 4, 11, 426.43, 2361)], 24, 1, 5481)


def battery(slots, efficiency=0.9):
    variables, rows = {}, []
    for t in range(slots):
        variables |= {("in", t): (0, 2, False), ("out", t): (0, 2, False), ("level", t): (0, 5, False)}
        form = {("level", t): 1, ("in", t): -efficiency, ("out", t): 1} | ({("level", t - 1): -1} if t else {})
        rows.append((form, int(t == 0), int(t == 0)))
    return build(variables, rows, [{("in", t): 1, ("out", t): -1} for t in range(slots)])


def lot_sizing(demands, capacity=200):
    variables, rows, known = {}, [], {}
    for t, demand in enumerate(demands):
        variables |= {("make", t): POSITIVE, ("stock", t): POSITIVE, ("setup", t): BINARY}
        rows.append(({("make", t): 1, ("stock", t): -1} | ({("stock", t - 1): 1} if t else {}), demand, demand))
        rows.append(({("make", t): 1, ("setup", t): -capacity}, None, 0))
        known |= {("stock", t): 0.4, ("setup", t): 54}
    return build(variables, rows, [{("make", t): 1} for t in range(len(demands))], known)


def location(sites, customers, medians=None, site_costs=False, seed=0):
    """With site_costs the opening costs are unknown, and otherwise the costs of serving."""
    rng = random.Random(seed)
    arcs = list(itertools.product(range(sites), range(customers)))
    variables = dict.fromkeys(arcs, (0, 1, False)) | dict.fromkeys(range(sites), BINARY)
    rows = [({a: 1 for a in arcs if a[1] == j}, 1, 1) for j in range(customers)]
    rows += [({a: 1, a[0]: -1}, None, 0) for a in arcs]
    if medians:
        rows.append((dict.fromkeys(range(sites), 1), medians, medians))
    unknown, priced = (range(sites), arcs) if site_costs else (arcs, [] if medians else range(sites))
    return build(variables, rows, [{key: 1} for key in unknown], {key: rng.randint(5, 60) for key in priced})


def diet(foods, nutrients, costs=None, seed=0):
    rng = random.Random(seed)
    rows = [({j: rng.random() for j in range(foods)}, 2 + 3 * rng.random(), None) for _ in range(nutrients)]
    usage = [{j: 1} for j in range(costs or foods)]
    known = {j: rng.random() for j in range(len(usage), foods)}
    return build(dict.fromkeys(range(foods), (0, 10, False)), rows, usage, known)
