"""``spo.backtest``, against a loop written by hand; and its interval, against simulation."""

import warnings
from contextlib import ExitStack

import joblib
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import sklearn
from helpers import choice
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from two_stage import newsvendor, problem_of

import pyomo_spo as spo
from pyomo_spo.evaluation.interval import reaches

MODELS = {"mean": DummyRegressor(), "linear": LinearRegression()}


@pytest.fixture(scope="module")
def problem():
    model = choice()
    return spo.Problem(model, cost=model.price)


def history(shape=(36, 2)):
    rng = np.random.default_rng(0)
    features = rng.normal(size=shape)
    return features, 5 + features @ rng.normal(size=(2, 3)[: 4 - len(shape)]) + rng.normal(size=(shape[0], 3))


def seller():
    """Sell a given amount in three markets, at most 2 in each."""
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(3), mutable=True, initialize=0.0)
    m.stock = pyo.Param(mutable=True, initialize=1.0)
    m.x = pyo.Var(range(3), bounds=(0, 2))
    m.all = pyo.Constraint(expr=sum(m.x.values()) == m.stock)
    m.income = pyo.Objective(expr=pyo.sum_product(m.price, m.x) - m.stock, sense=pyo.maximize)
    return m


def income(forecast, prices, stock):
    return np.clip(stock - 2 * np.arange(3), 0, 2) @ prices[np.argsort(-forecast)] - stock


@pytest.mark.parametrize(("cv", "n_jobs"), [(None, None), (KFold(3, shuffle=True, random_state=0), 2)])
def test_its_figures_are_those_of_a_loop_by_hand(cv, n_jobs):
    model, (features, observed), stock = seller(), history(), np.random.default_rng(1).uniform(1, 5, 36)
    problem = spo.Problem(model, cost=model.price, given=[model.stock])
    models = {"ridge": Ridge(100), "linear": LinearRegression()}
    table = spo.backtest(problem, models, features, observed, cv=cv, given={"stock": stock}, n_jobs=n_jobs)
    earned, best = {name: {} for name in models}, {}
    for train, test in (cv or TimeSeriesSplit(5)).split(features):
        for name, regressor in models.items():
            forecasts = clone(regressor).fit(features[train], observed[train]).predict(features[test])
            for day, forecast in zip(test, forecasts, strict=True):
                earned[name][day] = income(forecast, observed[day], stock[day])
                best[day] = income(observed[day], observed[day], stock[day])
    days = sorted(best)
    ridge, linear, best = (np.array([own[day] for day in days]) for own in (*earned.values(), best))
    assert table.samples.tolist() == days
    for row, own in zip(table.values(), (ridge, linear), strict=True):
        assert (row.value, row.regret, row["gain"]) == pytest.approx(
            (own.mean(), (best - own).mean(), (own - ridge).mean())
        )
        assert row.values == pytest.approx(own)
    gain, (below, above) = (linear - ridge).mean(), reaches(linear - ridge)
    assert table["linear"].interval == pytest.approx((gain - below, gain + above)) and gain > 0
    assert table["ridge"].interval == (0, 0) and not hasattr(models["ridge"], "coef_")


def test_the_estimator_gets_its_given_data_also_within_a_pipeline_or_a_search():
    model, (features, observed), stock = seller(), history((12, 2)), np.linspace(1, 5, 12)
    problem = spo.Problem(model, cost=model.price, given=[model.stock])
    plain = spo.SPORegressor(problem, time_limit=0)
    models = {"linear": LinearRegression(), "plain": plain, "pipeline": make_pipeline(StandardScaler(), plain)}
    models["search"] = GridSearchCV(plain, {"seed": [0]}, cv=2, error_score="raise")
    with pytest.warns(UserWarning, match=r"estimators\['\w+'\], in fold \d: time_limit=0"):
        table = spo.backtest(problem, models, features, observed, cv=2, given=stock)
    assert [row.gain for row in table.values()] == pytest.approx([0] * 4)


def test_a_search_is_tuned_on_whole_rows_and_its_scorer_gets_the_given_data():
    model, (features, observed), stock = seller(), history(), np.linspace(1, 5, 36)
    problem, grid = spo.Problem(model, cost=model.price, given=[model.stock]), {"alpha": [1e9, 1e-9]}
    models = {"linear": LinearRegression(), "by error": GridSearchCV(Ridge(), grid, cv=2)}
    models["by regret"] = GridSearchCV(Ridge(), grid, cv=2, scoring=spo.regret_scorer(problem), error_score="raise")
    table = spo.backtest(problem, models, features, observed, cv=[(range(24), range(24, 36))], given=stock)
    assert [row.gain for row in table.values()] == pytest.approx([0] * 3)


def test_features_for_each_cost_reach_a_regressor_in_a_row_for_each(problem):
    features, observed = history((30, 3, 2))
    days = pd.date_range("2024-01-01", periods=30)
    rows = pd.DataFrame(features.reshape(-1, 2), columns=["wind", "sun"])
    rows = rows.assign(day=days.repeat(3), option=list("abc") * 30, price=observed.ravel())
    tables = spo.from_long(
        rows.sort_values(["day", "wind"]), sample="day", index="option", features=["wind", "sun"], cost="price"
    )
    ours = spo.SPORegressor(problem, cv=2, coef_bounds={"wind": (0, 0)})
    table = spo.backtest(problem, {"svr": SVR(), "ours": ours}, *tables, cv=[(range(20), range(20, 30))])
    forecast = SVR().fit(features[:20].reshape(-1, 2), observed[:20].ravel()).predict(features[20:].reshape(-1, 2))
    assert table["svr"].value == pytest.approx(observed[range(20, 30), forecast.reshape(10, 3).argmin(axis=1)].mean())
    by_hand = clone(ours).fit(tables[0][:20], tables[1][:20])
    assert table["ours"].regret == pytest.approx(-by_hand.score(tables[0][20:], tables[1][20:]))
    assert table.index.equals(days[20:])


def test_a_table_with_text_reaches_the_models_as_it_is(problem):
    features = pd.DataFrame({"weekday": ["mon", "tue"] * 9})
    observed = pd.DataFrame({"c": [1, 9] * 9, "b": [9, 2] * 9, "a": 5})
    models = {"mean": DummyRegressor(), "weekly": make_pipeline(OneHotEncoder(sparse_output=False), LinearRegression())}
    row = spo.backtest(problem, models, features, observed, cv=2)["weekly"]
    assert (row.value, row.regret, row.gain) == pytest.approx((1.5, 0, 3.5))


def test_families():
    model, (features, observed) = choice(), history((24, 3, 2))
    model.fee = pyo.Param(mutable=True)
    model.total.expr += model.fee * model.x["a"]
    problem, fees = spo.Problem(model, cost=[model.price, model.fee]), features[:, 0, :1] * 3
    features, observed = {"price": features, "fee": fees / 3}, np.hstack([observed, fees])
    with pytest.warns(UserWarning, match="left only least squares"):
        table = spo.backtest(problem, MODELS | {"ours": spo.SPORegressor(problem, time_limit=0)}, features, observed)
    assert table["ours"].value == pytest.approx(table["linear"].value) and table["linear"].gain > 0


def test_a_sample_that_is_tested_again_does_not_narrow_the_interval(problem):
    folds = list(KFold(3).split(np.arange(36)))
    once, thrice = (spo.backtest(problem, MODELS, *history(), cv=folds * n)["linear"] for n in (1, 3))
    assert thrice.interval == pytest.approx(once.interval)
    assert len(spo.backtest(problem, MODELS, *history(), cv=RepeatedKFold(n_splits=2, n_repeats=2)).samples) == 72
    models = {"ours": spo.SPORegressor(problem, cv=GroupKFold(2))}
    assert spo.backtest(problem, models, *history(), cv=GroupKFold(2), groups=np.arange(36) // 9).folds == 2


def coverage(series):
    """How often the interval holds 0, the true mean of each row."""
    below, above = np.transpose([reaches(row) for row in series])
    return np.mean((series.mean(axis=1) <= below) & (-series.mean(axis=1) <= above))


def slow_level(rng, count, correlation):
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=(1000, count + 200)))[:, 200:]


@pytest.mark.parametrize(("count", "correlation"), [(20, 0), (200, 0), (200, 0.5), (200, 0.9), (1000, 0.95)])
def test_the_interval_covers_the_mean_of_a_correlated_series(count, correlation):
    assert 0.92 <= coverage(slow_level(np.random.default_rng(0), count, correlation)) <= 0.975


HARD_SERIES = {
    "slow level under noise": lambda rng, shape: slow_level(rng, shape[1], 0.95) + rng.normal(size=shape),
    "regimes": lambda rng, shape: (-1) ** (rng.random(shape) < 1 / 30).cumsum(axis=1) + rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_t(2, shape),
    "heavy tail of gains": lambda rng, shape: rng.lognormal(0, 2, shape) - np.exp(2),
    "heavy tail of losses": lambda rng, shape: 2 - rng.pareto(1.5, shape),
}


@pytest.mark.parametrize("name", HARD_SERIES)
def test_the_interval_covers_slow_levels_and_heavy_tails(name):
    assert 0.9 <= coverage(HARD_SERIES[name](np.random.default_rng(0), (1000, 300))) <= 0.98


@pytest.mark.parametrize("differing", [0, 9, 10])
def test_where_few_samples_differ_there_is_no_interval(problem, differing):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    models = {name: DummyRegressor(strategy="constant", constant=np.array(list("abc")) != name) for name in "ab"}
    observed = np.ones((60, 3))
    observed[60 - differing :, 0] = 3
    table = spo.backtest(problem, models, np.zeros((60, 1)), observed)
    row, axes = table["b"], spo.plot.backtest(table)
    assert row.gain == pytest.approx(2 * differing / 50)
    assert np.isfinite(table.to_pandas().loc["b", ["gain_low", "gain_high"]]).tolist() == [differing == 10] * 2
    assert (f"b has no interval: its value differs from the reference's on {differing} of 50" in str(table)) == (
        differing < 10
    )
    assert len(axes.lines) == 2 + (differing == 10)
    pyplot.close(axes.figure)


def test_the_default_folds_keep_groups_whole(problem):
    groups, seen = np.repeat(list("fedcba"), [3, 9, 4, 8, 5, 7]), []

    class Spy(spo.SPORegressor):
        def fit(self, X, y, *, given=None, sample_weight=None, groups=None):
            seen.append("".join(groups))
            return super().fit(X, y)

    with pytest.warns(UserWarning, match="time_limit=0"):
        spo.backtest(problem, {"spy": make_pipeline(Spy(problem, time_limit=0))}, *history(), groups=groups)
    assert seen == ["".join(groups[:end]) for end in (3, 12, 16, 24, 29)]
    assert spo.backtest(problem, MODELS, *history(), groups=np.arange(36) // 12).folds == 2
    with pytest.raises(spo.SPOError, match="cv=GroupKFold"):
        spo.backtest(problem, MODELS, *history(), groups=np.arange(36) % 6)
    with pytest.raises(spo.SPOError, match="one label for each of the 36"):
        spo.backtest(problem, MODELS, *history(), groups=groups[1:])


@pytest.mark.filterwarnings("ignore:.*time_limit=0")
def test_a_model_whose_problem_has_another_order_gets_everything_by_label():
    def problem_in(order):
        m = choice(order)
        m.fee = pyo.Param(m.options, mutable=True)
        m.total.expr += pyo.sum_product(m.fee, m.x)
        return spo.Problem(m, cost=m.price, given=[m.fee])

    fees, (features, observed), decided = np.tile([9.0, 1.0, 5.0], (36, 1)), history((36, 3, 2)), []

    class Spy(spo.SPORegressor):
        def fit(self, X, y, *, given=None):
            plan = self.problem.decide([0, 0, 0], given=given[0])
            decided.append(self.problem.variables[plan.argmax()])
            return super().fit(X, y, given=given)

    models = {"linear": LinearRegression(), "turned": Spy(problem_in("cab"), time_limit=0)}
    table = spo.backtest(problem_in("abc"), models, features, observed, given={"fee": fees}, cv=2)
    assert decided == ["x[b]"] * 2 and table["turned"].values == pytest.approx(table["linear"].values)


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing", "sequential", "dask"])
def test_every_back_end_gets_the_configuration_and_gives_the_same_figures(backend):
    model, (features, observed) = seller(), history()
    problem, features = spo.Problem(model, cost=model.price, route="oracle"), pd.DataFrame(features, columns=["u", "v"])
    by_name = make_pipeline(StandardScaler(), make_column_transformer(("passthrough", ["u"])), Ridge())
    models = {"by name": by_name, "ours": spo.SPORegressor(problem, time_limit=0)}
    with ExitStack() as stack:
        stack.enter_context(sklearn.config_context(transform_output="pandas"))
        with pytest.warns(UserWarning, match="time_limit=0"):
            expected = spo.backtest(problem, models, features, observed)
        if backend == "dask":
            stack.enter_context(pytest.importorskip("distributed").Client(processes=False, dashboard_address=None))
        with joblib.parallel_config(backend=backend), pytest.warns(UserWarning, match="time_limit=0") as caught:
            table = spo.backtest(problem, models, features, observed, n_jobs=2)
    assert any("estimators['ours'], in fold 5" in str(warning.message) for warning in caught)
    assert all(table[name].values == pytest.approx(expected[name].values) for name in models)


def test_the_warning_filters_are_left_alone(problem):
    state = []

    class Spy(DummyRegressor):
        def fit(self, X, y):
            state.append(warnings.filters)
            warnings.warn("from the model", RuntimeWarning, stacklevel=1)
            return super().fit(X, y)

    with pytest.warns(RuntimeWarning, match="from the model"):
        spo.backtest(problem, {"spy": Spy()}, *history())
        assert all(filters is warnings.filters for filters in state)


def test_it_prints_converts_and_draws(problem):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    features, observed = history()
    dated = pd.DataFrame(features, index=pd.date_range("2024-01-01", periods=36))
    table = spo.backtest(problem, {"$mean": DummyRegressor(), "_linear": LinearRegression()}, dated, observed)
    row, lines = table["_linear"], str(table).splitlines()
    assert lines[2].split()[:4] == ["_linear", f"{row.value:.6g}", f"{row.regret:.6g}", f"{row.gain:+.4g}"]
    assert table.to_pandas().loc["_linear"].tolist() == [row.value, row.regret, row.gain, *row.interval, row.seconds]
    axes = spo.plot.backtest(table)
    axes.figure.canvas.draw()
    assert axes.lines[1].get_ydata()[-1] == pytest.approx(30 * row.gain)
    assert axes.lines[1].get_xdata()[0] == np.datetime64("2024-01-07")
    assert [text.get_text() for text in axes.get_legend().get_texts()] == list(table)
    pyplot.close(axes.figure)


def test_misuse_is_named(problem):
    features, observed = history()
    backwards = pd.DataFrame(features, index=pd.date_range("2024-01-01", periods=36)[::-1])
    for arguments, options, words in [
        (([Ridge()], features, observed), {}, "map names to regressors"),
        (({"a": Ridge}, features, observed), {}, "Pass an instance"),
        (({"a": Ridge(-1)}, features, observed), {}, r"estimators\['a'\], in fold 1 failed.*alpha"),
        ((MODELS, features[:4], observed[:4]), {}, "cannot split 4 samples"),
        ((MODELS, features[1:], observed), {}, "35 rows"),
        ((MODELS, backwards, observed), {}, "oldest first"),
        ((MODELS, features, observed), {"cv": [(range(20), range(10, 30))]}, "its own test samples"),
        ((MODELS, features, observed), {"given": {"stock": 1}}, "no given Params"),
    ]:
        with pytest.raises(spo.SPOError, match=words):
            spo.backtest(problem, *arguments, **options)


@pytest.mark.parametrize(("change", "gain"), [(1e-14, 0.0), (1e-6, 4e-6)])
def test_rounding_in_a_forecast_is_no_gain(change, gain):
    models = {own: DummyRegressor(strategy="constant", constant=[5 + own, 5 + own]) for own in (0, change)}
    outcome = spo.backtest(problem_of(newsvendor()), models, np.zeros((30, 1)), np.full((30, 2), 9.0))[change]
    interval = [gain, gain] if gain else [-np.inf, np.inf]
    assert [outcome.gain, *outcome.interval] == pytest.approx([gain, *interval], rel=1e-6, abs=0)
