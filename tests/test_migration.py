"""What users stored with a release loads, predicts and decides as it did."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import pyomo_spo as spo
from pyomo_spo.data.pickles import VERSION

FIXTURES = Path(__file__).parent / "fixtures"
FOLDERS = sorted(folder.name for folder in FIXTURES.glob("pickles_v*"))
ANSWERS = {
    f"{folder}/{name}": answers
    for folder in FOLDERS
    for name, answers in json.loads((FIXTURES / folder / "answers.json").read_text()).items()
}


def path_of(name):
    pytest.importorskip("numpy._core", reason="NumPy reads the pickles of NumPy 2 from version 1.26.1 on")
    return FIXTURES / f"{name}.pickle"


def stored(name):
    return pickle.loads(path_of(name).read_bytes())


def features_of(name):
    if isinstance(families := ANSWERS[name]["features"], dict):
        return {family: np.array(table) for family, table in families.items()}
    features, columns = np.array(ANSWERS[name]["features"]), ANSWERS[name]["columns"]
    # In another order, which only the stored labels can put right.
    return pd.DataFrame(features, columns=columns)[columns[::-1]] if columns else features


@pytest.mark.parametrize("name", [name for name in ANSWERS if not name.endswith("on_a_base")])
def test_a_predictor_predicts_as_it_did(name):
    predicted = stored(f"{name}_predictor").predict(features_of(name))
    assert np.asarray(predicted) == pytest.approx(np.array(ANSWERS[name]["predicted"]), rel=1e-12)


@pytest.mark.parametrize("name", ANSWERS)
def test_an_estimator_decides_and_scores_as_it_did_and_fits_again(name):
    answers, features = ANSWERS[name], features_of(name)
    estimator, given = pickle.loads(pickle.dumps(stored(f"{name}_estimator"))), answers["given"]
    assert np.asarray(estimator.predict(features)) == pytest.approx(np.array(answers["predicted"]), rel=1e-12)
    assert np.asarray(estimator.decide(features, given=given)) == pytest.approx(np.array(answers["decided"]))
    assert estimator.score(features, answers["observed"], given=given) == pytest.approx(answers["score"])
    assert "variables" in repr(estimator.problem)
    refitted = estimator.set_params(time_limit=1).fit(features, answers["observed"], given=given)
    assert np.shape(refitted.predict(features)) == np.shape(answers["predicted"])


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_argmin_inside_an_estimator_is_whole(folder):
    argmin, answers = stored(f"{folder}/explained_estimator").problem.argmin(), ANSWERS[f"{folder}/explained"]
    assert len(list(argmin.cases)) == 6 and argmin.to_dot().startswith("digraph")
    assert argmin(answers["predicted"]) == pytest.approx(np.array(answers["decided"]))


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_grid_search_with_its_scorer_and_a_result(folder):
    name = f"{folder}/table"
    score = stored(f"{name}_search").score(features_of(name), ANSWERS[name]["observed"])
    assert score == pytest.approx(ANSWERS[name]["score"])
    assert "optimal" in repr(stored(f"{name}_result"))


def test_a_file_of_trees_and_a_planner():
    name = "pickles_v3/trees"
    answers, features = ANSWERS[name], features_of(name)
    trees = spo.load(FIXTURES / f"{name}.json")
    assert " 0 trees" not in repr(trees)
    assert trees.predict(features).to_numpy() == pytest.approx(np.array(answers["predicted"]), rel=1e-12)
    planned = stored(f"{name}_planner").decide(features, given=answers["given"])
    assert planned.to_numpy() == pytest.approx(np.array(answers["planned"]))


def test_the_present_format_has_fixtures():
    assert FOLDERS[-1] == f"pickles_v{VERSION}"


def test_a_pickle_loads_before_the_package_is_imported():
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).costs)"
    command = [sys.executable, "-c", code, path_of("pickles_v1/table_predictor")]
    output = subprocess.run(command, capture_output=True, text=True, check=True, cwd=FIXTURES.parents[1]).stdout
    assert output.strip() == "['tea', 'coffee', 'cocoa']"


def test_a_function_that_mentions_an_old_name_goes_to_another_process():
    def train(problem):
        return spo.fit(problem, [0, 1], [[1, 2], [2, 1]]).predictor.coef.shape

    model = spo.library.classification(2)
    assert joblib.Parallel(2)([joblib.delayed(train)(spo.Problem(model, cost=model.cost))]) == [(2, 1)]
