"""What several test files need: small models, solver checks, and a model's state."""

import io

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget
from pyomo_spo.lp.solvers import find_solver
from pyomo_spo.predictors.reading import read_history
from pyomo_spo.predictors.restrictions import Restrictions
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.method import Settings
from pyomo_spo.training.scheduler import Training
from pyomo_spo.training.task import Task

SOLVERS = {"highs": "highs", "scip": "scip_direct", "cbc": "cbc", "glpk": "glpk", "gurobi": "gurobi_direct"}
"""The package's name for each solver, and Pyomo's."""


def pyomo_solver(solver):
    """Pyomo's own interface to ``solver``."""
    if SOLVERS[solver] not in pyo.SolverFactory:
        pytest.skip(f"this version of Pyomo has no {SOLVERS[solver]}")
    return pyo.SolverFactory(SOLVERS[solver])


def require(solver):
    try:
        find_solver(solver)
    except spo.SPOError:
        pytest.skip(f"{solver} is not installed")


def state(model):
    """Everything that Pyomo can print about ``model``."""
    text = io.StringIO()
    model.pprint(ostream=text)
    return text.getvalue()


def fill_choice(block, labels="abc"):
    """Make ``block`` choose the cheapest of ``labels``."""
    block.options = pyo.Set(initialize=list(labels))
    block.price = pyo.Param(block.options, mutable=True)
    block.x = pyo.Var(block.options, within=pyo.NonNegativeReals)
    block.one = pyo.Constraint(expr=sum(block.x.values()) == 1)
    block.total = pyo.Objective(expr=sum(block.price[i] * block.x[i] for i in block.options))
    return block


def choice(labels="abc"):
    return fill_choice(pyo.ConcreteModel(), labels)


def switch():
    """Minimise c·x with x in {0, 1}."""
    m = pyo.ConcreteModel()
    m.c = pyo.Param(mutable=True)
    m.x = pyo.Var(within=pyo.Binary)
    m.total = pyo.Objective(expr=m.c * m.x)
    return m


def history(samples=7, seed=3):
    """Features and costs for ``choice()`` that no linear predictor gets all right."""
    rng = np.random.default_rng(seed)
    return rng.integers(-4, 5, (samples, 1)).astype(float), rng.integers(1, 10, (samples, 3)).astype(float)


def exact(model, features, observed, **options):
    """A transformed copy of ``model``, whose cost is ``price`` unless the options say otherwise."""
    if "cost" not in options and "problem" not in options:
        options["cost"] = model.price
    return pyo.TransformationFactory("spo.exact").create_using(model, features=features, observed=observed, **options)


def task_of(problem, features, observed, intercept=True, *, coef_bounds=None, given=None):
    layout, samples = read_history(problem._level.costs, features, observed, intercept)
    return Task(problem._bind(given, samples), samples, layout, Restrictions(coef_bounds).region(layout, samples))


def leave_to_the_milp_solver(model, terms):
    """Require each of ``terms`` to be 0, through an integer variable, so that only a MILP solver can prove it."""
    model.zero = pyo.Var(within=pyo.Integers, bounds=(-0.5, 0.5))
    model.hidden = pyo.ConstraintList(rule=[term == model.zero for term in terms])
    return model


def solve_by_hand(model, solver="highs", relaxation="bigm"):
    """Relax and solve with nothing but Pyomo."""
    options = {"solver": pyo.SolverFactory("highs"), "threads": 1} if relaxation == "mbigm" else {}
    pyo.TransformationFactory(f"gdp.{relaxation}").apply_to(model, **options)
    pyo.assert_optimal_termination(pyomo_solver(solver).solve(model))
    return model


def trained_until(task, regret, work=0.2, turns=200):
    """The first of some short, exact trainings in a row that reaches `regret`."""
    training, methods = Training(task, Settings()), exact_methods()
    results = (training.run(methods, Budget(work=work)) for _ in range(turns))
    return next(trained for trained in results if trained.best.regret <= regret + 1e-9)
