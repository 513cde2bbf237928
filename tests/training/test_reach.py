"""Bounds for many samples and without enumerated decisions, who gets the time, and what a result says of it."""

import gc
import warnings

import joblib
import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import choice, task_of
from true_bounds import Unimproved, bounds, poor

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.decisions.pool import Pool
from pyomo_spo.training.parallel import in_parallel
from pyomo_spo.training.proof.branch_and_cut import BranchAndCut, TreeSettings
from pyomo_spo.training.proof.simplices import SimplexSearch
from pyomo_spo.training.proof.splits import by_conflicts
from pyomo_spo.training.proof.subsets import Blocks, SubsetSettings
from pyomo_spo.training.run import Prover, Run, Trainer


def with_settings(prover, settings):
    return type(prover.__name__, (prover,), {"settings": settings})


def grid_run(samples, methods, degree=1):
    m, data = spo.library.grid_shortest_path(), spo.library.grid_data(samples, degree=degree, noise=0.25)
    task = task_of(spo.Problem(m, cost=m.cost), data.features, data.observed)
    instance = Instance.of(task.table, task)
    run = Run(instance, [instance.space.point(task.least_squares())], methods, 1e-4, 0, Budget())
    return run, 100 / abs(spo.Problem(m, cost=m.cost).optimal_value(data.observed)).mean()


def work_for(run, work):
    while work > 0 and not run.done:
        work -= run.step()


def least_on_the_circle(task):
    """With two weights and no known terms: the least regret between any two directions at which decisions tie."""
    features = task.layout.features
    normals = (features[:, :, None] - features[:, None]).reshape(-1, 2)
    angles = np.sort(np.arctan2(normals[:, 0], -normals[:, 1]))
    middles = (angles + np.r_[angles[1:], angles[0] + 2 * np.pi]) / 2
    chosen = (features @ np.array([np.cos(middles), np.sin(middles)])).argmin(axis=1)
    observed = task.samples.observed
    return (np.take_along_axis(observed, chosen, axis=1) - observed.min(axis=1, keepdims=True)).mean(axis=0).min()


def noisy(samples, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(samples, 3, 2))
    return features, features @ [1.0, -0.5] + rng.normal(size=(samples, 3))


@pytest.mark.parametrize(("penalty", "unit"), [(None, 1.0), (1e9, 1.0), (1e9, 1e-5), (1e13, 1.0)])
def test_solver_calls_alone_come_near_the_optimum_and_stay_below_it(penalty, unit):
    m = pyo.ConcreteModel()
    m.c, m.x = pyo.Param(range(3), mutable=True), pyo.Var(range(4), bounds=(0, 1))
    m.one = pyo.Constraint(expr=sum(m.x.values()) == 1)
    m.goal = pyo.Objective(expr=sum(m.c[i] * m.x[i] for i in range(3)) + (penalty or 0) * m.x[3])
    if penalty is None:
        m.x[3].fix(0)
    features, observed = noisy(30)
    task = task_of(spo.Problem(m, cost=m.c, route="oracle"), features, unit * observed, False)
    found = max(bounds(SimplexSearch(poor(Pool(task), Unimproved)), 60))
    assert (0.9 if penalty is None else 0.0) <= found / least_on_the_circle(task) <= 1


def test_fit_bounds_a_battery_that_cannot_be_listed(steady_clock):
    m, data = spo.library.battery(slots=12), spo.library.energy_data(40, slots=12)
    problem, features = spo.Problem(m, cost=m.price, route="oracle"), data.features[..., :2]
    result = spo.fit(problem, features, data.observed, time_limit=40, gap=0.5)
    assert result.status == "optimal" and 0.5 * result.regret <= result.lower_bound < result.regret


@pytest.mark.parametrize("side_by_side", [0, 16])
def test_blocks_of_many_samples_add_up_to_nearly_the_optimum(side_by_side):
    blocks = with_settings(Blocks, SubsetSettings(box_entries=300, side_by_side=side_by_side))
    m = choice()
    task = task_of(spo.Problem(m, cost=m.price), *noisy(300), False)
    found = bounds(prover := blocks(poor(Instance.of(task.table, task), Unimproved)), 5000)
    assert prover.done and 0.8 <= found[-1] / least_on_the_circle(task) <= 1


def test_a_split_keeps_conflicts_whole_where_it_can():
    rng, order = np.random.default_rng(0), np.random.default_rng(1).permutation(60).reshape(3, 20)
    conflicts = [(rng.choice(order[k % 3], 5, replace=False), 1.0) for k in range(150)]
    split = by_conflicts(60, conflicts, 3, rng)
    assert sorted(part.tolist() for part in split) == sorted(np.sort(order).tolist())


@pytest.mark.parametrize("backend", ["threading", "dask", "multiprocessing"])
def test_other_processes_find_the_optimum_that_this_one_proves(backend, request):
    if backend == "dask":
        distributed = pytest.importorskip("distributed")
        client = distributed.Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None)
        request.addfinalizer(client.close)
    # This run has no workers at first, so only the others can improve it.
    run, percent = grid_run(50, [])
    assert run.regret * percent > 3
    with joblib.parallel_backend(backend), in_parallel([run], 2, 0.2, 60):
        pass
    assert run.regret * percent < 1
    run.workers = [BranchAndCut]
    work_for(run, np.inf)
    assert (run.regret * percent, run.bound * percent) == pytest.approx((0.6768, 0.6768), abs=2e-4)


def test_an_interrupted_round_neither_warns_nor_touches_the_filters(monkeypatch, recwarn):
    run, _ = grid_run(50, [BranchAndCut])
    work_for(run, 0.02)
    with monkeypatch.context() as patch, joblib.parallel_config(backend="threading"):
        # It swaps the process's filters, which another thread may be using.
        patch.delattr(warnings, "catch_warnings")
        with pytest.raises(KeyboardInterrupt), in_parallel([run], 2, 0.03, 60):
            raise KeyboardInterrupt
    gc.collect()
    assert not recwarn.list


def test_a_tree_that_has_no_memory_left_goes_depth_first():
    run, percent = grid_run(30, [with_settings(BranchAndCut, TreeSettings(memory=1e4))])
    work_for(run, np.inf)
    assert run.bound * percent == pytest.approx(0.4867, abs=2e-4)


class Idle(Trainer):
    def step(self):
        return 0.01


class Stuck(Prover):
    bound = 0.0

    def step(self):
        return 0.01


class Gaining(Stuck):
    @property
    def bound(self):
        return 0.05 * self.run.regret * np.log2(1 + self.spent)


def test_a_prover_gets_time_only_while_it_gains():
    stuck, gaining = (grid_run(30, methods)[0] for methods in ([Idle, Stuck], [Idle, Stuck, Gaining]))
    for run in (stuck, gaining):
        work_for(run, 50)
    assert stuck.provers[0].spent < 2
    assert gaining.provers[1].spent > 35 and gaining.provers[0].spent < 5


@pytest.mark.usefixtures("steady_clock")
def test_a_result_without_a_useful_bound_says_why():
    m, data = spo.library.grid_shortest_path(4), spo.library.grid_data(60, size=4, degree=1, noise=0.5)
    problem = spo.Problem(m, cost=m.cost, route="oracle")
    result = spo.fit(problem, data.features, data.observed, time_limit=3)
    reason = "No useful bound was within reach: there are too many weights. 54 independent ones change the decisions"
    assert result.gap == 1 and reason in result.message and reason in repr(result)
    assert "bound" not in spo.fit(problem, data.features, data.observed, method="two-stage").message
    exact = pyo.TransformationFactory("spo.exact")
    t = exact.create_using(m, problem=problem, features=data.features, observed=data.observed, formulation="implicit")
    assert reason in spo.solve(t, time_limit=2).message
