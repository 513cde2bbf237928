"""A value that is too large to square is refused by its cell, and one just below the limit trains."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from helpers import choice, exact, history
from sklearn.dummy import DummyRegressor

import pyomo_spo as spo


def model():
    m = choice()
    m.fee = pyo.Param(mutable=True)
    m.total.expr += m.fee * m.x["a"]
    return m


@pytest.mark.parametrize("huge", [1e51, -np.finfo(float).max])
@pytest.mark.parametrize("where", ["features", "observed", "given"])
def test_every_call_names_the_cell(where, huge):
    m, (features, observed) = model(), history()
    problem = spo.Problem(m, cost=m.price, given=[m.fee])
    data = {"features": features, "observed": observed, "given": np.ones((7, 1))}
    predictor = spo.fit(problem, features, observed, given={"fee": data["given"]}, method="two-stage").predictor
    data[where][4, 0] = huge
    given, with_text = {"fee": data["given"]}, pd.DataFrame(features).assign(kind="x")
    with_text.iloc[0, 0] = np.nan
    for call in (
        lambda: spo.fit(problem, features, observed, given=given),
        lambda: spo.compare(problem, features, observed, given=given),
        lambda: spo.SPORegressor(problem).fit(features, observed, given=given),
        lambda: spo.SPORegressor(problem, base=DummyRegressor()).fit(with_text, observed, given=given),
        lambda: spo.backtest(problem, {"mean": DummyRegressor()}, with_text, observed, given=given),
        lambda: spo.generalization_bound(problem, predictor, features, observed, given=given, kind="holdout"),
        lambda: problem.regret(predictor.predict(features), observed, given=given),
        lambda: exact(m, features, observed, problem=problem, given=given),
    ):
        with pytest.raises(spo.SPOError, match=rf"{where}.* at row 4, column .*too large"):
            call()


def test_the_weight_of_a_sample_is_named_too():
    m = choice()
    with pytest.raises(spo.SPOError, match=r"sample_weight holds 1e\+300 at row 6"):
        spo.fit(spo.Problem(m, cost=m.price), *history(), sample_weight=[1] * 6 + [1e300])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("feature_unit", "cost_unit"), [(1e49, 1e49), (1e-30, 1e48)])
def test_just_below_the_limit_the_optimum_is_that_in_ordinary_units(feature_unit, cost_unit, tmp_path):
    m, (features, observed) = choice(), history()
    problem = spo.Problem(m, cost=m.price)
    expected = spo.fit(problem, features, observed).regret
    result = spo.fit(problem, features * feature_unit, observed * cost_unit)
    assert [result.regret / cost_unit, result.lower_bound / cost_unit] == pytest.approx([expected] * 2, rel=1e-3)
    result.predictor.save(tmp_path / "predictor.json")
    assert (spo.load(tmp_path / "predictor.json").coef == result.predictor.coef).all()
