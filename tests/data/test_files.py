"""Saved predictors and argmins come back as they were, and damaged files are refused."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import choice

import pyomo_spo as spo

FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = ["predictor", "argmin"]


@pytest.mark.parametrize("intercept", [True, False, "per_cost"])
@pytest.mark.parametrize("shape", [(6, 2), (6, 4, 2), (6, 1)])
def test_a_predictor_comes_back_to_the_last_bit(tmp_path, shape, intercept):
    grid, rng = spo.library.grid_shortest_path(2), np.random.default_rng(0)
    features, problem = rng.normal(size=shape), spo.Problem(grid, cost=grid.cost)
    predictor = spo.fit(problem, features, rng.normal(size=(6, 4)), method="two-stage", intercept=intercept).predictor
    predictor.save(tmp_path / "saved.json")
    loaded = spo.load(str(tmp_path / "saved.json"))
    assert np.array_equal(loaded.predict(features), predictor.predict(features))
    assert loaded.costs == problem.costs


def test_a_predictor_in_format_version_1():
    predictor = spo.load(FIXTURES / "predictor_v1.json")
    predicted = predictor.predict(pd.DataFrame({"sun": [10.0], "wind": [1.0]}))
    assert predicted.to_dict("list") == {"a": [21.5], "b": [42.0], "c": [-5.0]}


def test_an_argmin_in_format_version_1_is_not_derived_again():
    path, model = FIXTURES / "argmin_v1.json", choice()
    assert spo.load(path)({"a": 3, "b": 1, "c": 2}).tolist() == [0, 1, 0]
    with pytest.raises(spo.SPOError, match="max_cases=1"):
        spo.Problem(model, cost=model.price, max_cases=1).argmin()
    for source in (path, spo.load(path)):
        assert len(spo.Problem(model, cost=model.price, argmin=source, max_cases=1).argmin().cases) == 3


def test_an_argmin_comes_back_with_the_same_cases(tmp_path):
    model = spo.library.energy_scheduling()
    argmin = spo.Problem(model, cost=model.price).argmin()
    argmin.save(tmp_path / "saved.json")
    assert list(spo.load(tmp_path / "saved.json").cases) == list(argmin.cases)


@pytest.mark.parametrize(
    "change",
    [lambda m: m.x["a"].setub(0.5), lambda m: m.total.set_sense(-1), lambda m: m.one.set_value(m.one.body == 2)],
)
def test_the_argmin_of_another_model_is_refused(change):
    model = choice()
    change(model)
    with pytest.raises(spo.SPOError, match=r"another model.*derive it afresh"):
        spo.Problem(model, cost=model.price, argmin=FIXTURES / "argmin_v1.json")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "damaged.*not JSON.*Restore"),
        (lambda text: text[: len(text) // 2], "damaged.*not JSON.*Restore"),
        (lambda text: "[" * 100_000, "damaged.*Restore"),
        (lambda text: "[]", "format mark.*Restore"),
        (lambda text: text.replace('"b"', '"z"'), "checksum.*Restore"),
        (lambda text: text.replace('"content"', '"other"'), "'content' is missing. Restore"),
        (lambda text: re.sub(r'"version": \d', '"version": 4', text, count=1), "version 4.*Upgrade"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, kind, damage, message):
    path = tmp_path / "spoilt.json"
    path.write_text(damage((FIXTURES / f"{kind}_v1.json").read_text()))
    with pytest.raises(spo.SPOError, match=rf"spoilt\.json.*{message}"):
        spo.load(path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("costs", [{"labels": ["a"], "names": ["a"]}, {"labels": [{}] * 3, "names": []}, None])
def test_content_that_contradicts_itself_is_refused(tmp_path, kind, costs):
    content = json.loads((FIXTURES / f"{kind}_v1.json").read_text())["content"]
    spo.data.files.write(tmp_path / "odd.json", kind, {**content, "costs": costs})
    with pytest.raises(spo.SPOError, match="damaged"):
        spo.load(tmp_path / "odd.json")


def test_wrong_paths_and_kinds_are_refused(tmp_path):
    model, predictor = choice(), spo.load(FIXTURES / "predictor_v1.json")
    with pytest.raises(spo.SPOError, match=r"absent.*Check the path"):
        spo.load(tmp_path / "absent")
    with pytest.raises(spo.SPOError, match=r"absent.*folder that exists"):
        predictor.save(tmp_path / "absent" / "saved.json")
    with pytest.raises(spo.SPOError, match=r"holds a 'predictor'.*argmin"):
        spo.Problem(model, cost=model.price, argmin=FIXTURES / "predictor_v1.json")
    for call in (spo.load, predictor.save):
        with pytest.raises(spo.SPOError, match=r"NoneType\. Pass the path"):
            call(None)


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "saved.json"
    path.write_text("earlier")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(spo.SPOError, match="No space"):
        spo.load(FIXTURES / "predictor_v1.json").save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["saved.json", "link.json"])
def test_a_write_protected_file_stays_even_for_the_superuser(tmp_path, kind, name):
    path = tmp_path / "saved.json"
    path.write_text("earlier")
    path.chmod(0o444)
    (tmp_path / "link.json").symlink_to(path)
    with pytest.raises(spo.SPOError, match=r"write-protected\. Make it writable"):
        spo.load(FIXTURES / f"{kind}_v1.json").save(tmp_path / name)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"] * 2


@pytest.mark.skipif(os.name != "posix", reason="needs owners and permissions")
def test_saving_keeps_a_link_and_the_permissions_and_owner_of_its_file(tmp_path):
    path, link = tmp_path / "saved.json", tmp_path / "link.json"
    path.write_text("earlier")
    path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    link.symlink_to(path)
    before, predictor = path.stat(), spo.load(FIXTURES / "predictor_v1.json")
    predictor.save(link)
    assert link.is_symlink() and np.array_equal(spo.load(path).coef, predictor.coef)
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)


@pytest.mark.skipif(os.name != "posix", reason="needs pipes")
@pytest.mark.parametrize("name", ["folder", "pipe", "loop", "absent/"])
def test_what_is_no_file_is_not_replaced(tmp_path, name):
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    before = {entry: entry.lstat().st_mode for entry in tmp_path.iterdir()}
    with pytest.raises(spo.SPOError, match=r"Cannot write.*Name a file"):
        spo.load(FIXTURES / "predictor_v1.json").save(f"{tmp_path}/{name}")
    assert {entry: entry.lstat().st_mode for entry in tmp_path.iterdir()} == before
