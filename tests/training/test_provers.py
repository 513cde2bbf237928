"""Each prover alone, from a poor incumbent, so that search cannot hide a wrong cut or prune."""

import numpy as np
import pytest
from training.small_cases import Case
from true_bounds import PROVERS, Unimproved, bounds, check, poor

from pyomo_spo.training.incumbent import Incumbent
from pyomo_spo.training.proof.boxes import BoxSearch
from pyomo_spo.training.proof.branch_and_cut import BranchAndCut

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


@pytest.mark.parametrize("name", PROVERS)
def test_no_bound_passes_the_optimum_with_ties_known_terms_given_data_and_rows(name):
    found = [pair for seed in range(1000, 1032) if (pair := check(seed, [name]).get(name))]
    assert [pair for pair in found if pair[0] > pair[1] + 1e-9] == []
    # A prover that proved nothing would pass too.
    assert sum(bound > 0.5 * least > 0 for bound, least in found) >= 2
