"""``fit``, the estimator and the tables with ``uncertain=``."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import task_of
from scipy.optimize import linprog
from sklearn.linear_model import LinearRegression, QuantileRegressor
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeRegressor
from two_stage import must_serve, newsvendor, problem_of, roster

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget
from pyomo_spo.training.baselines.methods import LeastSquares
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.method import Settings
from pyomo_spo.training.minibatch import MinibatchDescent
from pyomo_spo.training.scheduler import train

PRICES, COSTS = [10.0, 4.0], [1.0, 3.0]
SAME = spo.bounds.linear_predictor(np.eye(2))


def history(count=80, seed=0):
    random = np.random.default_rng(seed)
    features = random.uniform(0, 1, (count, 2))
    return features, 20 + features @ [[9, 2], [-3, 6]] + random.normal(0, 3, (count, 2))


def pinball(forecasts, observed):
    errors = np.maximum(forecasts, 0) - observed
    return (np.maximum(errors, 0) @ COSTS + np.maximum(-errors, 0) @ np.subtract(PRICES, COSTS)).mean()


def quantile_optimum(features, observed):
    fits = [QuantileRegressor(quantile=1 - c / p, alpha=0) for p, c in zip(PRICES, COSTS, strict=True)]
    return pinball(
        np.transpose([fit.fit(features, y).predict(features) for fit, y in zip(fits, observed.T, strict=True)]),
        observed,
    )


@pytest.fixture
def problem():
    return problem_of(newsvendor(PRICES, COSTS))


@pytest.mark.parametrize("method", ["quantile", "exact"])
def test_a_newsvendor_is_trained_to_its_quantile_regression(problem, method):
    features, observed = history()
    result = spo.fit(problem, features, observed, method=method)
    assert result.regret == pytest.approx(pinball(result.predictor.predict(features), observed))
    assert result.regret == pytest.approx(quantile_optimum(features, observed), rel=1e-3)
    assert (result.lower_bound, result.route) == (0, "oracle")
    assert [step.regret for step in result.history] == sorted((step.regret for step in result.history), reverse=True)


@pytest.mark.parametrize("whole", [False, True])
def test_under_a_capacity_the_search_beats_quantile_regression(whole):
    problem, (features, observed) = problem_of(newsvendor([10, 9], [1, 1], capacity=42, whole=whole)), history()
    first, second = (
        train(task_of(problem, features, observed), exact_methods(), Budget(work=0.8), settings=Settings(seed=3)).best
        for _ in range(2)
    )
    assert first.regret < 0.9 * spo.fit(problem, features, observed, method="quantile").regret
    assert first.regret == pytest.approx(
        problem.regret(task_of(problem, features, observed).layout.predict(first.weights), observed).mean()
    )
    assert first.regret == second.regret


@pytest.mark.parametrize("solver", ["kernel", "highs"])
def test_the_slopes_are_those_of_the_regret(solver, request):
    if solver == "highs":
        request.getfixturevalue("only_highs")
    problem, random = problem_of(newsvendor([10, 9, 4], [1, 2, 1], capacity=12)), np.random.default_rng(0)
    forecasts, observed = random.uniform(-1, 8, (30, 3)), random.uniform(0, 8, (30, 3))
    slopes = problem._deciders.decider(30, None).settled_cost(forecasts, observed, np.arange(30), slopes=True)[1]
    regrets = [problem.regret(forecasts + step, observed) for step in np.vstack([np.zeros(3), 1e-6 * np.eye(3)])]
    assert slopes == pytest.approx((np.transpose(regrets[1:]) - regrets[0][:, None]) / 1e-6, abs=1e-5)


@pytest.mark.parametrize("whole", [False, True])
def test_samples_with_equal_features_give_a_bound_that_is_reached(whole):
    observed, groups = history(60)[1].round(), np.arange(60) % 2
    weights = np.random.default_rng(0).uniform(1, 3, 60)
    result = spo.fit(
        problem_of(newsvendor(PRICES, COSTS, whole=whole)), groups[:, None], observed, sample_weight=weights
    )
    errors = np.arange(50)[:, None, None] - observed
    losses = np.maximum(errors * COSTS, -errors * np.subtract(PRICES, COSTS)) * weights[:, None]
    least = sum(losses[:, groups == group].sum(axis=1).min(axis=0).sum() for group in (0, 1)) / weights.sum()
    assert result.status == "optimal"
    assert result.lower_bound <= least + 1e-9
    assert result.regret == pytest.approx(least, rel=1e-4)


def test_the_region_holds(problem):
    features, observed = history()
    limits = {"coef_bounds": {0: (0, 1), (1, 1): (2, 2)}, "prediction_bounds": (None, 26)}
    result, plain = (spo.fit(problem, features, observed, method=method, **limits) for method in ("exact", "two-stage"))
    coef = result.predictor.coef
    assert coef[:, 0].tolist() == coef[:, 0].clip(0, 1).tolist()
    assert coef[1, 1] == 2
    assert result.predictor.predict(features).max() <= 26 + 1e-7
    assert result.regret < 0.9 * plain.regret


@pytest.mark.parametrize("options", [{"intercept": False}, {"trust_region": 0.5}, {"max_features": 1, "time_limit": 2}])
def test_other_options_are_taken(problem, options):
    features, observed = history()
    result = spo.fit(problem, features, observed, **options)
    plain = spo.fit(problem, features, observed, method="two-stage", intercept=options.get("intercept", True))
    assert result.regret == pytest.approx(pinball(result.predictor.predict(features), observed))
    assert result.regret < plain.regret


@pytest.mark.usefixtures("steady_clock")
def test_shared_weights_families_and_given_data_train_a_dispatch():
    m, random = spo.library.dispatch(slots=4), np.random.default_rng(0)
    load, wind = random.uniform(3000, 5000, (30, 4)), random.uniform(200, 900, (30, 4))
    noisy = load[..., None] + random.normal(0, 150, (30, 4, 1)), wind[..., None] + random.normal(0, 80, (30, 4, 1))
    commit = [m.on, m.output, m.reserve]
    for problem, features, observed, given in (
        (spo.Problem(m, uncertain=m.system_load, given=m.wind, commit=commit), noisy[0], load, {"wind": wind}),
        (
            spo.Problem(m, uncertain=[m.system_load, m.wind], commit=commit),
            {"system_load": noisy[0], "wind": noisy[1]},
            np.hstack([load, wind]),
            None,
        ),
    ):
        result, plain = (
            spo.fit(problem, features, observed, given=given, method=own, time_limit=8)
            for own in ("exact", "two-stage")
        )
        assert result.regret == pytest.approx(
            problem.regret(result.predictor.predict(features), observed, given=given).mean()
        )
        assert result.regret < 0.6 * plain.regret


def test_a_start_is_never_lost_and_no_time_leaves_least_squares(problem, tmp_path):
    features, observed = history()
    spo.fit(problem, features, observed, method="quantile").predictor.save(tmp_path / "start.json")
    start = spo.load(tmp_path / "start.json")
    resumed = spo.fit(problem, features, observed, start=start, time_limit=0)
    assert resumed.regret == pytest.approx(pinball(start.predict(features), observed))
    plain = LinearRegression().fit(features, observed).predict(features)
    assert spo.fit(problem, features, observed, time_limit=0).regret == pytest.approx(pinball(plain, observed))


@pytest.mark.usefixtures("steady_clock")
def test_slow_passes_are_searched_in_batches():
    problem, (features, observed) = problem_of(newsvendor(PRICES, COSTS, whole=True)), history()
    methods = [LeastSquares(quick_share=0.0, quick_seconds=0.0), MinibatchDescent()]
    trained = train(task_of(problem, features, observed), methods, Budget(30), settings=Settings())
    assert "small batches" in trained.note
    assert trained.best.regret < 0.8 * spo.fit(problem, features, observed, method="two-stage").regret


def test_a_search_that_gains_nothing_ends_and_says_so():
    features, observed = history(4)
    result = spo.fit(problem_of(newsvendor(PRICES, COSTS, whole=True)), features[:, :1], observed, time_limit=np.inf)
    assert result.status == "stalled"


@pytest.mark.parametrize("method", ["two-stage", "quantile", "exact"])
@pytest.mark.usefixtures("steady_clock")
def test_training_avoids_forecasts_that_leave_no_plan(method):
    problem, (features, observed) = problem_of(newsvendor(PRICES, COSTS, domain=pyo.Reals)), history()
    observed = np.maximum(observed - 24, 0)
    with pytest.raises(spo.SPOError, match="leaves no plan"):
        problem.decide(LinearRegression().fit(features, observed).predict(features))
    result = spo.fit(problem, features, observed, method=method, time_limit=8)
    assert result.predictor.predict(features).min() >= -1e-9
    assert result.regret == pytest.approx(pinball(result.predictor.predict(features), observed))
    assert "Some forecasts leave no plan" in result.message


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.usefixtures("steady_clock")
def test_so_it_does_at_a_capacity_and_below_a_least_batch(gap):
    m, (features, observed) = newsvendor(PRICES, COSTS), history()
    if gap:
        m.runs = pyo.Var(within=pyo.Binary)
        m.batch = pyo.Constraint(expr=(0, m.demand[0] - 22 * m.runs, None))
        m.only = pyo.Constraint(expr=m.demand[0] <= 100 * m.runs)
        observed[:, 0] = np.maximum(observed[:, 0], 22)
    else:
        m.fits = pyo.Constraint(expr=m.demand[0] + m.demand[1] <= 48)
        observed *= np.minimum(1, 48 / observed.sum(axis=1, keepdims=True))
    problem = problem_of(m)
    with pytest.raises(spo.SPOError, match="leaves no plan"):
        problem.decide(LinearRegression().fit(features, observed).predict(features))
    result, plain = (
        spo.fit(problem, features, observed, method=method, time_limit=8) for method in ("exact", "two-stage")
    )
    assert result.regret == pytest.approx(problem.regret(result.predictor.predict(features), observed).mean())
    assert result.regret < 0.9 * plain.regret


def test_where_no_allowed_predictor_leaves_a_plan_the_sample_is_named():
    problem = problem_of(newsvendor(PRICES, COSTS, domain=pyo.Reals))
    with pytest.raises(spo.SPOError, match=r"forecast of sample \d+ .* leaves no plan"):
        spo.fit(problem, *history(), prediction_bounds=(None, -1))


def test_where_no_allowed_forecast_serves_the_samples_the_remedy_is_a_slack():
    problem, (features, observed) = problem_of(must_serve(capacity=100)), history()
    words = r"sample \d+ .*no feasible recourse.*serve.*penalised slack"
    with pytest.raises(spo.SPOError, match=words):
        spo.fit(problem, features, observed, prediction_bounds=(None, 2))
    with pytest.raises(spo.SPOError, match=words):
        spo.SPORegressor(problem, prediction_bounds=(None, 2)).fit(features, observed)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        *((lambda p, x, y, own=own: spo.fit(p, x, y, method=own), "exists only") for own in ("spo+", "qptl", "intopt")),
        (lambda p, x, y: spo.fit(p, x, y, min_separation=0.1), "min_separation exists only"),
        (lambda p, x, y: spo.fit(p, x, y, method="quantile", ridge=1), "ridge does not apply"),
        (lambda p, x, y: spo.compare(p, x, y, methods=["qptl"]), "'qptl' exists only"),
        (lambda p, x, y: spo.generalization_bound(p, SAME, x, y, kind="natarajan"), "'natarajan' exists only"),
        (lambda p, x, y: spo.generalization_bound(p, SAME, x, y, kind="holdout"), "Pass omega="),
    ],
)
def test_what_exists_only_for_costs_is_refused_by_name(problem, call, words):
    with pytest.raises(spo.SPOError, match=words):
        call(problem, *history())


def test_quantile_regression_is_refused_for_costs():
    m = spo.library.classification(2)
    with pytest.raises(spo.SPOError, match=r"method is 'quantile'\. Choose one of 'exact', 'two-stage', 'spo"):
        spo.fit(spo.Problem(m, cost=m.cost), *history(), method="quantile")


def test_the_holdout_bound_takes_any_forecast(problem):
    model, (features, observed) = LinearRegression().fit(*history()), history(500, 1)
    report = spo.generalization_bound(problem, model, features, observed, kind="holdout", omega=300)
    assert report.empirical == pytest.approx(pinball(model.predict(features), observed))
    assert report.empirical < report.value < 300


@pytest.mark.parametrize("base", [None, DecisionTreeRegressor(max_depth=2)])
def test_the_estimator_beats_least_squares_on_unseen_data_and_pickles(problem, base):
    (features, observed), test = history(150), history(500, 1)
    estimator = pickle.loads(pickle.dumps(spo.SPORegressor(problem, base=base, cv=2).fit(features, observed)))
    plain = spo.regret_scorer(problem)(LinearRegression().fit(features, observed), *test)
    assert -estimator.score(*test) == pytest.approx(pinball(estimator.predict(test[0]), test[1]))
    assert -estimator.score(*test) < -0.75 * plain
    assert estimator.decide(test[0])[:, :2] == pytest.approx(estimator.predict(test[0]))
    assert "quantile regression" in estimator.cv_regret_
    assert estimator.set_params(warm_start=True).fit(*test).method_ in estimator.cv_regret_


def test_the_estimator_counts_a_held_out_sample_without_a_plan():
    problem, (features, observed) = problem_of(newsvendor(PRICES, COSTS, domain=pyo.Reals)), history()
    estimator = spo.SPORegressor(problem, cv=2).fit(features, np.maximum(observed - 24, 0))
    assert any("left no plan" in note for note in estimator.notes_)
    assert estimator.predict(features).min() >= -1e-9


def test_compare_backtest_and_the_scorer_agree_with_the_pinball_loss(problem):
    (features, observed), test = history(), history(40, 1)
    table = spo.compare(problem, features, observed, test=test)
    assert list(table) == ["two-stage", "quantile", "exact"]
    assert table["exact"].test_regret == pytest.approx(
        pinball(table.results["exact"].predictor.predict(test[0]), test[1])
    )
    folds, plain = [(np.arange(40), np.arange(40, 80))], LinearRegression().fit(features[:40], observed[:40])
    models = {"linear": LinearRegression(), "spo": spo.SPORegressor(problem, cv=2)}
    outcomes, regret = (
        spo.backtest(problem, models, features, observed, cv=folds),
        pinball(plain.predict(features[40:]), observed[40:]),
    )
    assert outcomes["linear"].regret == pytest.approx(regret)
    assert outcomes["linear"].value == pytest.approx(problem.optimal_value(observed[40:]).mean() - regret)
    assert outcomes["spo"].gain == pytest.approx(regret - outcomes["spo"].regret)
    scores = cross_val_score(LinearRegression(), features, observed, cv=folds, scoring=spo.regret_scorer(problem))
    assert scores == pytest.approx([-regret])


@pytest.mark.filterwarnings("error")
def test_the_relaxation_of_a_roster_has_the_regret_of_its_lp():
    m, (forecasts, observed) = roster(6, 2), np.random.default_rng(0).uniform(1, 6, (2, 10, 6))
    decider = problem_of(m)._deciders.decider(10, None)
    decider.regret(forecasts, observed)
    pyo.TransformationFactory("core.relax_integer_vars").apply_to(m)
    assert decider.relaxed().regret(forecasts, observed) == pytest.approx(problem_of(m).regret(forecasts, observed))


@pytest.mark.parametrize("penalty", [1e3, 1e6])
def test_under_a_large_penalty_the_forecast_just_covers_every_sample(penalty):
    features, observed = history()
    inputs, result = np.c_[features, np.ones(80)], spo.fit(problem_of(must_serve(1000, penalty)), features, observed)
    covers = [linprog(inputs.mean(axis=0), -inputs, -y, bounds=(None, None)).fun - y.mean() for y in observed.T]
    assert result.regret == pytest.approx(covers[0] + 2 * covers[1], rel=1e-5)


@pytest.mark.usefixtures("steady_clock")
def test_a_large_penalty_is_just_avoided_also_where_the_plan_is_not_linear():
    m, (features, observed) = must_serve(50, 1e6), history()
    m.rush = pyo.Var(within=pyo.NonNegativeReals)
    m.room.set_value(m.order[0] + m.order[1] <= 50 + m.rush)
    m.cost.expr += 3 * m.rush
    result = spo.fit(spo.Problem(m, uncertain=m.demand, commit=[m.order, m.rush]), features, observed, time_limit=20)
    # The covering LP, on both products' weights and each sample's rush.
    inputs, none = np.c_[features, np.ones(80)], np.zeros((80, 3))
    rows = np.block([[-inputs, none, 0 * np.eye(80)], [none, -inputs, 0 * np.eye(80)], [inputs, inputs, -np.eye(80)]])
    costs = np.r_[inputs.mean(axis=0), 2 * inputs.mean(axis=0), np.full(80, 3 / 80)]
    least = linprog(
        costs, rows, np.r_[-observed.T.ravel(), np.full(80, 50)], bounds=[(None, None)] * 6 + [(0, None)] * 80
    )
    perfect = observed @ [1, 2] + 3 * (observed.sum(axis=1) - 50).clip(0)
    assert result.regret == pytest.approx(least.fun - perfect.mean(), rel=1e-5)


def test_without_a_slack_training_goes_on_from_a_start_that_serves_every_sample():
    problem, (features, observed) = problem_of(must_serve(capacity=200)), history()
    start = spo.bounds.linear_predictor(np.zeros((2, 2)), observed.max(axis=0) + 1)
    result = spo.fit(problem, features, observed, start=start)
    assert result.regret == pytest.approx(problem.regret(result.predictor.predict(features), observed).mean())
    assert result.regret < problem.regret(start.predict(features), observed).mean()


def test_without_intercepts_only_the_zero_forecast_may_leave_every_sample_a_plan():
    problem, (features, observed) = problem_of(newsvendor(PRICES, COSTS, domain=pyo.Reals)), history()
    result = spo.fit(problem, features - 0.5, observed, intercept=False, method="two-stage")
    assert result.regret == pytest.approx(pinball(0 * observed, observed))


def test_errors_are_priced_apart_where_one_probe_moves_many_entries():
    prices, random = np.tile(np.linspace(1.2, 9, 12), 12), np.random.default_rng(0)
    problem, observed = problem_of(newsvendor(prices.tolist(), [1.0] * 144)), random.uniform(20, 30, (400, 144))
    predictor = spo.fit(problem, np.zeros((400, 1)), observed, method="quantile").predictor
    assert (observed <= predictor.predict([0.0])).mean(axis=0) == pytest.approx(1 - 1 / prices, abs=0.01)
