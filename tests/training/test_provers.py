"""Each prover alone, from a poor incumbent, so that search cannot hide a wrong cut or prune."""

import numpy as np
import pytest
from training.small_cases import Case

from pyomo_spo.clock import Clock
from pyomo_spo.training.incumbent import Incumbent
from pyomo_spo.training.proof.boxes import BoxSearch
from pyomo_spo.training.proof.branch_and_cut import BranchAndCut
from pyomo_spo.training.run import Run


class Unimproved(Incumbent):
    """Reports what it is offered, but keeps its poor point, so that no bound is capped by the optimum."""

    def offer(self, point):
        return Incumbent(self.decisions, self.point).offer(point)


def poor(instance, kind):
    """A run without methods, whose incumbent is the worst of some random points."""
    space, rng = instance.space, np.random.default_rng(0)
    point = max((space.admit(space.random_point(rng)) for _ in range(20)), key=instance.regret)
    run = Run(instance, [point], (), 0.0, 0, Clock())
    run.incumbent = kind(instance, point)
    return run


def bounds(prover, steps):
    found = [prover.bound]
    while not prover.done and len(found) < steps:
        prover.step()
        found.append(prover.bound)
    return found


CASES = [Case.random(seed, bounded=bounded) for seed in range(12) for bounded in (False, True)]


def cases(most):
    """Those with up to ``most`` coordinates, and a poor point that has regret."""
    for case in CASES:
        instance = case.instance()
        if instance is not None and 0 < instance.space.deciding <= most and poor(instance, Incumbent).regret:
            yield case, instance


@pytest.mark.parametrize(("make", "most"), [(BranchAndCut, np.inf), (BoxSearch, 3)])
def test_a_prover_alone_reaches_the_optimum(make, most):
    for case, instance in cases(most):
        prover = make(poor(instance, Incumbent))
        found = bounds(prover, 20_000)
        assert max(found) <= case.least_regret + 1e-9, case
        assert found[-1] == pytest.approx(case.least_regret), case
        assert prover.incumbent.regret == pytest.approx(case.least_regret), case


@pytest.mark.parametrize(("make", "most"), [(BranchAndCut, np.inf), (BoxSearch, 7)])
def test_the_bound_holds_when_the_incumbent_stays_poor(make, most):
    for case, instance in cases(most):
        assert max(bounds(make(poor(instance, Unimproved)), 40)) <= case.least_regret + 1e-9, case
