"""Force small training problems through each prover, and compare every bound with the optimum by brute force.

    python tests/true_bounds.py COUNT [FIRST_SEED]

The problems are in small whole numbers, so ties abound. Many have known terms, a third have given data, and half have
rows or bounds on the weights. The incumbent starts poor and in half of them stays so, so that it caps no bound.
"""

import sys
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pyomo.environ as pyo
from brute_force import designs, least_regret
from helpers import task_of
from scipy import sparse
from training.small_cases import Case, random_rows

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget
from pyomo_spo.predictors.region import Region
from pyomo_spo.training import search_and_proof
from pyomo_spo.training.incumbent import Incumbent
from pyomo_spo.training.proof.boxes import BoxSearch
from pyomo_spo.training.proof.branch_and_cut import BranchAndCut
from pyomo_spo.training.proof.simplices import SimplexSearch
from pyomo_spo.training.proof.subsets import Blocks, ConflictSubsets
from pyomo_spo.training.run import Run


class Unimproved(Incumbent):
    """Reports what it is offered, but keeps its poor point, so that no bound is capped by the optimum."""

    def offer(self, point):
        return Incumbent(self.decisions, self.point).offer(point)


def poor(decisions, kind, methods=()):
    """A run without methods, whose incumbent is the worst of some random points."""
    space, rng = decisions.space, np.random.default_rng(0)
    point = max((space.admit(space.random_point(rng)) for _ in range(20)), key=decisions.regret)
    run = Run(decisions, [point], methods, 0.0, 0, Budget())
    run.incumbent = kind(decisions, point)
    return run


def bounds(prover, steps):
    found = [prover.bound]
    while not prover.done and len(found) < steps:
        prover.step()
        found.append(prover.bound)
    return found


class SmallBlocks(Blocks):
    @classmethod
    def _sizes(cls, run):
        return 2, 4

    @classmethod
    def accepts(cls, run):
        return run.instance.count > 3


class SubsetsAtOnce(ConflictSubsets):
    """Has the root of the whole solved first, as it would be by the time of its first turn."""

    def __init__(self, run):
        super().__init__(run)
        run.provers = [tree := BranchAndCut(run)]
        for _ in range(10):
            if tree.root_conflicts is None and not tree.done:
                tree._advance()
        # On so few samples the root's optimum is mostly whole, and it closes without a record of its cuts.
        tree.root_conflicts = [
            (tree.columns.samples[members], weight) for members, _, weight in tree.master.tight_cuts()
        ]

    @property
    def done(self):
        return self._exhausted


# Each with the routes that it is tried on, and its steps.
PROVERS = {
    "branch and cut": (BranchAndCut, ["table"], 15),
    "boxes": (BoxSearch, ["table"], 25),
    "blocks": (SmallBlocks, ["table"], 25),
    "conflict subsets": (SubsetsAtOnce, ["table"], 15),
    "simplices": (SimplexSearch, ["oracle", "diagram"], 50),
}


@cache
def problem_of(seed):
    """The case, its given data or None, its rows on the weights, and its least regret."""
    case, rng = Case.random(seed), np.random.default_rng([seed, 15])
    if len(case.judge.known) > 6:
        # Brute force grows with the decisions to the power of the samples.
        case = replace(case, features=case.features[:4], observed=case.observed[:4])
    program, (count, costs), given = case.program, case.observed.shape, None
    judges, matrices = [case.judge] * count, designs(case.features, costs, case.intercept)
    if seed % 3 == 0:
        given = {"room": rng.integers(1, 4, count), "fee": rng.integers(-1, 2, count) * rng.integers(2)}
        rows, first = np.vstack([program.rows, np.ones_like(program.upper)]), np.arange(len(program.upper)) == 0
        judges = [
            replace(program, rows=rows, sides=np.r_[program.sides, room], known=program.known + fee * first).judge()
            for room, fee in zip(*given.values(), strict=True)
        ]
    rows = random_rows(rng, matrices[0].shape[1]) if rng.random() < 0.5 else []
    samples = [(*each, 1 / count) for each in zip(judges, matrices, case.observed, strict=True)]
    return case, given, rows, least_regret(samples, rows)


def task_on(route, case, given, rows):
    m = case.program.model()
    if given is not None:
        m.room, m.fee = pyo.Param(mutable=True), pyo.Param(mutable=True)
        m.fits = pyo.Constraint(expr=sum(m.x.values()) <= m.room)
        m.goal.expr += m.fee * m.x[0]
    problem = spo.Problem(m, cost=m.c, route=route, given=given and [m.room, m.fee])
    task = task_of(problem, case.features, case.observed, case.intercept, given=given)
    if not rows:
        return task
    coefficients, *sides = map(np.array, zip(*rows, strict=True))
    region = Region(task.region.bounds, sparse.csr_array(coefficients), np.array(sides, dtype=float), task.region.scale)
    return replace(task, region=region)


def check(seed, names=PROVERS):
    """For each prover that takes the problem: its highest bound, and the least regret."""
    (case, given, rows, least), found = problem_of(seed), {}
    for name in names if least < np.inf else ():
        make, routes, steps = PROVERS[name]
        whole = case.program.integers == len(case.program.upper)
        if not (routes := [route for route in routes if route != "diagram" or whole]):
            continue
        task = task_on(route := routes[seed % len(routes)], case, given, rows)
        tables = [table for table, _ in search_and_proof.decision_tables(task)] if route == "table" else None
        parts = search_and_proof.independent_problems(task, tables)
        kind = Unimproved if seed // 2 % 2 else Incumbent
        runs = [poor(decisions, kind, search_and_proof.PROVERS) for decisions, _ in parts if decisions.space.deciding]
        if runs := [run for run in runs if run.regret and make.accepts(run)]:
            found[name] = sum(max(bounds(make(run), steps)) for run in runs), least
    return found


if __name__ == "__main__":
    count, seed = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    tally, done = {name: Counter() for name in PROVERS}, 0
    while done < count:
        found = check(seed)
        case, given, rows, _ = problem_of(seed)
        kinds = {"given data": given is not None, "rows": bool(rows), "known terms": bool(case.program.known.any())}
        for name, (bound, least) in found.items():
            bound, least = float(bound), float(least)
            wrong = bound > least + 1e-9
            tally[name].update(
                problems=1, wrong=wrong, positive=bound > 1e-9, closed=bound > 0.999 * least > 0, **kinds
            )
            if wrong:
                print(f"Seed {seed}: {name} gave {bound}, and the optimum is {least}", flush=True)
        done, seed = done + bool(found), seed + 1
    for name, counts in tally.items():
        print(f"{name:17}", ", ".join(f"{key} {int(value)}" for key, value in counts.items()))
    sys.exit(any(counts["wrong"] for counts in tally.values()))
