"""A prediction keeps the labels of its columns, never wrong ones, and is an ordinary array."""

import copy
import json
import pickle

import numpy as np
import pytest
import xarray as xr
from helpers import choice
from sklearn.metrics import mean_squared_error

import pyomo_spo as spo

RNG = np.random.default_rng(1)
FEATURES, COSTS, CUBE = RNG.normal(size=(8, 2)), RNG.uniform(1, 9, (8, 4)), RNG.normal(size=(8, 4, 2))
# The same costs, as another process may order a Python set.
TRAINED, DEPLOYED, ORDER = "abcd", "cadb", [2, 0, 3, 1]


def problem_of(labels):
    model = choice(labels)
    return spo.Problem(model, cost=model.price)


def train(features=FEATURES, labels=TRAINED, **options):
    return spo.fit(problem_of(labels), features, COSTS, method="two-stage", **options).predictor


@pytest.fixture(scope="module")
def problem():
    return problem_of(DEPLOYED)


@pytest.fixture(scope="module")
def predictor():
    return train()


def as_read(problem, costs):
    """The (N, 4) costs as ``problem`` understands them."""
    return np.column_stack([problem.value(unit, costs) for unit in np.eye(4)])


def in_place(change):
    def changed(values):
        change(values)
        return values

    return changed


def assigned(key, value):
    return in_place(lambda p: p.__setitem__(key(p), value(p)))


KEEPING = {
    "itself": lambda p: p,
    "row": lambda p: p[0],
    "rows": lambda p: p[2:5],
    "rows reversed": lambda p: p[::-1],
    "chosen rows": lambda p: p[[3, 1], :],
    "masked rows": lambda p: p[p[:, 0] > p[:, 0].mean()],
    "taken rows": lambda p: np.take(p, [1, 2], axis=0),
    "new axis": lambda p: p[0][None],
    "iteration": lambda p: next(iter(p)),
    "list of rows": list,
    "copy": lambda p: p.copy(),
    "np.copy": np.copy,
    "view": lambda p: p.view(),
    "mean of a stack": lambda p: np.stack([p, 2 * p]).mean(axis=0),
    "average of a stack": lambda p: np.average(np.stack([p, 2 * p]), axis=0),
    "weighted average": lambda p: np.average(np.stack([p, 2 * p]), axis=0, weights=[1, 3]),
    "sum of a list": lambda p: sum([p, 2 * p]),
    "added to zeros": lambda p: np.zeros_like(p) + p,
    "accumulated": lambda p: np.zeros_like(p).__iadd__(p).__iadd__(p),
    "copy module": lambda p: copy.deepcopy(copy.copy(p)),
    "pickle": lambda p: pickle.loads(pickle.dumps(p[1:], protocol=5)),
    "arithmetic": lambda p: (1.1 * p + p[0] - 1) / p[:, :1],
    "clip": lambda p: np.clip(p, 4, 6).clip(max=5.5),
    "maximum": lambda p: np.maximum(p, 5),
    "where": lambda p: np.where(p > 5, p, 0),
    "round": lambda p: np.round(p, 1).round(),
    "nan_to_num": np.nan_to_num,
    "astype": lambda p: p.astype(np.float32),
    "mean of rows": lambda p: np.mean(p, axis=0),
    "median of rows": lambda p: np.median(p, axis=0),
    "row deleted": lambda p: np.delete(p, 1, axis=0),
    "concatenate": lambda p: np.concatenate([p, p[:2]]),
    "vstack": lambda p: np.vstack([p[0], p]),
    "stack": lambda p: np.stack(list(p)),
    "split": lambda p: np.array_split(p, 3)[1],
    "tile": lambda p: np.tile(p[0], (3, 1)),
    "ravel of one row": lambda p: p[:1].ravel().reshape(1, -1).squeeze().flatten(),
    "scaled in place": in_place(lambda p: p.__imul__(2)),
    "row scaled in place": in_place(lambda p: p[0].__imul__(2)),
    "clipped in place": in_place(lambda p: np.clip(p, 5, None, out=p)),
    "masked write": assigned(lambda p: p < 5, lambda p: 0),
    "masked update": assigned(lambda p: p < 5, lambda p: 2 * p[p < 5]),
    "overwritten": assigned(lambda p: ..., lambda p: np.maximum(p, 5)),
    "one column written": assigned(lambda p: (..., 1), lambda p: p[:, 1] + 3),
    "rows shuffled": in_place(lambda p: np.random.default_rng(0).shuffle(p)),
}
DROPPING = {
    "reordered": lambda p: p[:, ORDER],
    "reversed": lambda p: p[0][::-1],
    "reordered row": lambda p: p[0][[1, 0, 2, 3]],
    "taken": lambda p: p.take([1, 2, 3, 0], axis=1),
    "transposed": lambda p: p[:4].T,
    "column": lambda p: p[:4, 0],
    "diagonal": lambda p: p[range(4), [1, 0, 3, 2]],
    "reshaped": lambda p: p.reshape(4, 8, order="F").reshape(8, 4),
    "rolled": lambda p: np.roll(p, 1, axis=1),
    "flipped": np.fliplr,
    "sorted": np.sort,
    "product": lambda p: p @ np.eye(4)[ORDER],
    "running sum": lambda p: p.cumsum(axis=1),
    "sum of columns": lambda p: p[:4].sum(axis=1),
    "median of columns": lambda p: np.median(p[:4], axis=1),
    "mixed": lambda p: p + p[:, ::-1],
    "halves swapped": lambda p: np.hstack([p[:, 2:], p[:, :2]]),
    "stacked columns": lambda p: np.stack(list(p[:4]), axis=1),
    "stacked with another order": lambda p: np.vstack([p, p[:, ::-1]]),
    "stacked with plain rows": lambda p: np.vstack([p, np.arange(4)]),
    "np.array": np.array,
    "mean of a list": lambda p: np.mean([p, 2 * p], axis=0),
    "accumulated in a plain array": lambda p: np.zeros(p.shape).__iadd__(p),
    "accumulated in another order": lambda p: np.zeros_like(p).__iadd__(p[:, ORDER]).__iadd__(p),
    "plain values added to zeros": lambda p: np.zeros_like(p) + np.array(p),
    "sum over two axes": lambda p: np.stack([p[:4], p[4:]]).sum(axis=(0, 2)),
    "by hand": lambda p: np.array([p[0][i] for i in ORDER]),
    "sorted in place": in_place(lambda p: p.sort()),
    "sorted, then scaled": lambda p: in_place(lambda p: p.sort())(p) * 2,
    "sorted through a plain view": in_place(lambda p: np.asarray(p).sort()),
    "shuffled in place": in_place(lambda p: np.random.default_rng(0).shuffle(p, axis=1)),
    "reordered in place": assigned(lambda p: ..., lambda p: p[:, ORDER]),
    "scattered in place": assigned(lambda p: (..., ORDER), lambda p: p.copy()),
    "swapped in place": assigned(lambda p: (..., [0, 1]), lambda p: p[:, [1, 0]]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", KEEPING | DROPPING)
def test_labels_last_while_the_columns_stay_in_place(problem, predictor, name):
    change = (KEEPING | DROPPING)[name]
    plain = np.atleast_2d(change(np.array(predictor.predict(FEATURES))))
    expected = plain[:, ORDER] if name in KEEPING else plain
    assert as_read(problem, change(predictor.predict(FEATURES))) == pytest.approx(expected)


def test_values_that_may_have_moved_are_refused_where_the_order_matters(problem, predictor):
    predicted = predictor.predict(FEATURES[0])
    predicted[:] = [2 * predicted[i] for i in ORDER]
    with pytest.raises(spo.SPOError, match=r"ambiguous.*a, b, c, d"):
        problem.decide(predicted + 0)
    assert as_read(problem, np.asarray(predicted))[0].tolist() == predicted.tolist()
    assert as_read(problem_of(TRAINED), predicted)[0].tolist() == predicted.tolist()


def test_every_entry_reads_the_labels(problem, predictor, tmp_path):
    predictor.save(tmp_path / "predictor.json")
    predicted, model = spo.load(tmp_path / "predictor.json").predict(FEATURES), choice(DEPLOYED)
    plain = np.array(predicted)[:, ORDER]
    problem.set_costs(model, predicted[0])
    assert model.price.extract_values() == dict(zip(TRAINED, predicted[0], strict=True))
    assert problem.decide(predicted).tolist() == problem.argmin()(predicted).tolist() == problem.decide(plain).tolist()
    assert problem.regret(predicted, plain).tolist() == [0] * 8


def test_rows_from_predictors_of_different_orders_are_aligned(problem, predictor):
    rows = [predictor.predict(FEATURES[0]), train(labels=DEPLOYED).predict(FEATURES[0])]
    assert as_read(problem, rows) == pytest.approx(np.array([rows[0][ORDER], rows[1]]))


MIXING = {
    "mean": lambda p, q: (p + q) / 2,
    "one row": lambda p, q: (p + q)[0],
    "list of rows": lambda p, q: [p[0], (p + q)[1]],
    "where": lambda p, q: np.where(p > q, p, q),
    "stacked": lambda p, q: np.vstack([p, q]),
    "mean of a stack": lambda p, q: np.stack([p, q]).mean(axis=0),
    "in place": lambda p, q: p.__iadd__(q),
    "rows in place": lambda p, q: assigned(lambda p: slice(2), lambda p: p[:2].__iadd__(q[:2]))(p),
    "accumulated": lambda p, q: np.zeros_like(p).__iadd__(p).__iadd__(q).__iadd__(p),
    "with unlabelled columns": lambda p, q: p + q + p[:, ::-1],
    "sorted in place": lambda p, q: in_place(lambda mixed: mixed.sort())(p + q),
    "pickled": lambda p, q: pickle.loads(pickle.dumps(p + q)),
}


@pytest.mark.parametrize("mix", MIXING.values(), ids=MIXING)
def test_predictions_combined_in_different_orders_are_refused(problem, predictor, mix):
    pair = predictor.predict(FEATURES), train(labels=DEPLOYED).predict(FEATURES)
    plain, mixed = mix(*map(np.array, pair)), mix(*pair)
    np.testing.assert_array_equal(mixed, plain)
    for reader in (problem, problem_of(TRAINED)):
        with pytest.raises(spo.SPOError, match=r"different orders.*one order first"):
            reader.decide(mixed)


def test_a_saved_argmin_writes_its_decision_into_a_model_of_another_order(problem, predictor, tmp_path):
    problem_of(TRAINED).argmin().save(tmp_path / "argmin.json")
    model = choice(DEPLOYED)
    problem.set_decision(model, spo.load(tmp_path / "argmin.json")([1, 2, 3, 4]))
    assert model.x.extract_values() == {"a": 1, "b": 0, "c": 0, "d": 0}


@pytest.mark.parametrize("labels", ["wxyz", "bcde"])
def test_a_problem_with_other_labels_reads_by_position(predictor, labels):
    predicted = predictor.predict(FEATURES)
    assert as_read(problem_of(labels), predicted).tolist() == predicted.tolist()


def test_a_prediction_as_features_has_no_labels(predictor):
    assert train(predictor.predict(FEATURES)).features is None


def test_it_is_an_ordinary_array(predictor):
    predicted = predictor.predict(FEATURES)
    plain = np.array(predicted)
    assert isinstance(predicted, np.ndarray) and (repr(predicted), str(predicted)) == (repr(plain), str(plain))
    assert json.loads(json.dumps(predicted.tolist())) == plain.tolist()
    assert mean_squared_error(COSTS, predicted) == mean_squared_error(COSTS, plain)
    np.testing.assert_array_equal(predicted, plain)
    np.testing.assert_allclose(predicted.T, plain.T)
    reductions = [np.sum, np.mean, np.std, np.max, np.argmin, np.median, np.ptp, np.linalg.norm, np.trace, np.nanmean]
    for reduce in [*reductions, lambda p: np.quantile(p, 0.3), lambda p: p[0] @ p[1], lambda p: p[0, 0]]:
        assert (type(reduce(predicted)), reduce(predicted)) == (type(reduce(plain)), reduce(plain))


def test_shared_weights_predict_each_cost_where_its_features_stood(problem):
    predictor = train(CUBE)
    expected = np.array(predictor.predict(CUBE))[:, ORDER]
    assert as_read(problem, predictor.predict(CUBE[:, ORDER])) == pytest.approx(expected)


def test_intercepts_for_each_cost_need_labelled_features_in_another_order(problem):
    predictor = train(CUBE, intercept="per_cost")
    expected = np.array(predictor.predict(CUBE))[:, ORDER]
    named = xr.DataArray(CUBE[:, ORDER], dims=("day", "option", "signal"), coords={"option": list(DEPLOYED)})
    assert as_read(problem, predictor.predict(named)) == pytest.approx(expected)
    assert as_read(problem, predictor.predict(CUBE)[:, ORDER]) == pytest.approx(expected)
    with pytest.raises(spo.SPOError, match=r"features without labels.*Label that axis"):
        problem.decide(predictor.predict(CUBE[:, ORDER]))


@pytest.mark.parametrize("shared", [False, True])
def test_a_predictor_meets_a_history_in_another_order(problem, shared):
    result = spo.fit(problem_of(TRAINED), CUBE if shared else FEATURES, COSTS, intercept="per_cost", time_limit=5)
    history = (CUBE[:, ORDER] if shared else FEATURES), COSTS[:, ORDER]
    expected = pytest.approx(result.regret, abs=1e-9)
    table = spo.compare(problem, *history, test=history, others={"own": result}, methods="two-stage")
    assert table["own"].train_regret == table["own"].test_regret == expected
    for kind in ("holdout", "natarajan"):
        assert spo.generalization_bound(problem, result, *history, kind=kind).empirical == expected
    kept = spo.fit(problem, *history, intercept="per_cost", start=result, trust_region=0, time_limit=5)
    assert kept.regret == expected
