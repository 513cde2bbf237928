"""What every Method promises, on every task that it accepts."""

import numpy as np
import pytest
from helpers import choice, task_of
from two_stage import newsvendor, problem_of

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget, enforcing
from pyomo_spo.gdp.milp.handover import Handover, MilpSolver
from pyomo_spo.lp.solvers import find_solver
from pyomo_spo.training.baselines.methods import BASELINES, LeastSquares
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.feature_subsets import FeatureSubsets
from pyomo_spo.training.method import Method, Settings
from pyomo_spo.training.minibatch import MinibatchDescent
from pyomo_spo.training.polishing import Polishing
from pyomo_spo.training.regularised import RegularisedDescent, RegularisedSoftmin
from pyomo_spo.training.safety_margin import SafetyMargin
from pyomo_spo.training.scheduler import train
from pyomo_spo.training.search_and_proof import SearchAndProof
from pyomo_spo.training.turns import Turn

pytestmark = pytest.mark.usefixtures("steady_clock")

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(10, 2))
OBSERVED = np.exp(FEATURES @ RNG.normal(size=(2, 3))) + RNG.uniform(size=(10, 3))


def buying(route):
    m = choice()
    return spo.Problem(m, cost=m.price, route=route)


PROBLEMS = {
    "table": lambda: buying("table"),
    "oracle": lambda: buying("oracle"),
    "linear recourse": lambda: problem_of(newsvendor([5, 3, 9], [1, 2, 1])),
    "integer recourse": lambda: problem_of(newsvendor([5, 3, 9], [1, 2, 1], whole=True)),
}
METHODS = {
    "least squares": lambda: [LeastSquares()],
    **{name: lambda make=make: [LeastSquares(), make(0.0)] for name, make in BASELINES.items()},
    "search and proof": lambda: [LeastSquares(), Turn(SearchAndProof(), work=0.3)],
    "minibatch descent": lambda: [LeastSquares(quick_share=0.0, quick_seconds=0.0), MinibatchDescent()],
    "regularised softmin": lambda: [LeastSquares(), RegularisedSoftmin(0.1, 0.3)],
    "regularised descent": lambda: [LeastSquares(), RegularisedDescent(0.3, 0.3, 0.15, 20)],
    "safety margin": lambda: [LeastSquares(), SafetyMargin(10)],
    "polishing": lambda: [LeastSquares(), Polishing()],
    "feature subsets": lambda: [FeatureSubsets(1, lambda task: exact_methods())],
    "MILP solver": lambda: [LeastSquares(), MilpSolver(Handover(find_solver("highs"), "bigm"))],
}


def last(methods):
    return getattr(methods[-1], "method", methods[-1])


@pytest.fixture(params=PROBLEMS)
def problem(request):
    return PROBLEMS[request.param]()


@pytest.fixture
def task(problem):
    return task_of(problem, FEATURES, OBSERVED, coef_bounds={0: (-0.5, 0.5)})


@pytest.fixture(params=METHODS)
def make(request, task):
    if not last(METHODS[request.param]()).accepts(task):
        pytest.skip("the decider lacks a capability")
    return METHODS[request.param]


def run(task, methods, limit=2.0, **options):
    budget = Budget.catching_ctrl_c(limit)
    with enforcing(budget.with_grace()):
        return train(task, methods, budget, settings=Settings(), **options), budget


def assert_true(trained, task, problem):
    regret = problem.regret(task.layout.predictor(trained.weights).predict(FEATURES), OBSERVED).mean()
    assert task.region.contains(trained.weights)
    assert trained.best.finish() == pytest.approx(regret)
    assert trained.bound <= trained.restricted_bound <= regret + 1e-9


def test_every_method_is_tried():
    def below(kind):
        return {kind.__name__} | {name for subclass in kind.__subclasses__() for name in below(subclass)}

    tried = {type(last(make())).__name__ for make in METHODS.values()}
    assert below(Method) - tried == {"Method", "SeparatingSolver"}


@pytest.mark.parametrize("limit", [0.0, 2.0])
def test_it_ends_on_time_with_allowed_weights_and_true_figures(problem, task, make, limit):
    trained, budget = run(task, make(), limit)
    assert budget.elapsed <= 1.05 * limit + 1.5
    assert_true(trained, task, problem)


def test_an_exact_method_is_never_worse_than_its_start(task, make):
    if not last(methods := make()).is_exact:
        pytest.skip("it has another criterion")
    start = run(task, METHODS["feature subsets"]())[0].best
    assert run(task, methods, 0.5, starts=[start.weights])[0].best.finish() <= start.finish() + 1e-9


def test_ctrl_c_in_its_step_leaves_a_true_result(problem, task, make):
    method = last(methods := make())

    def interrupted(training, budget):
        del method.step
        with (brief := budget.share(1.0, at_most=0.3)).attempt():
            method.step(training, brief)
        raise KeyboardInterrupt

    method.step = interrupted
    trained, budget = run(task, methods, 600)
    assert trained.stop == "interrupted" and budget.is_cancelled
    assert_true(trained, task, problem)
