"""The symbolic argmin as users meet it."""

import itertools
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pyomo.environ as pyo
import pytest
import sympy
from helpers import choice, exact, history

import pyomo_spo as spo

ODD_LABELS = ['say "hi"\\', "50%_{a&b}$#", "<b>é\n"]


def argmin_of(model, cost, **options):
    return spo.Problem(model, cost=cost, **options).argmin()


def test_example_3_1_of_the_paper():
    m = pyo.ConcreteModel()
    m.c = pyo.Param([1, 2], mutable=True)
    m.x = pyo.Var([1, 2], within=pyo.NonNegativeReals)
    m.total = pyo.Constraint(expr=m.x[1] + m.x[2] <= 2)
    m.cap = pyo.Constraint(expr=m.x[2] <= 1)
    m.goal = pyo.Objective(expr=pyo.sum_product(m.c, m.x))
    argmin = argmin_of(m, m.c)
    assert str(argmin.cases[0]) == "if c[1] <= c[2] and c[1] <= 0: x[1] = 2, x[2] = 0"
    functions, symbols = argmin.to_sympy(), [sympy.Symbol(f"c[{i}]", real=True) for i in (1, 2)]
    # The paper's eq. (7) has c1 ≤ c2 − 2 here, which is wrong at (−1, 0).
    for c1, c2 in itertools.product(range(-2, 3), repeat=2):
        expected = [2, 0] if c1 <= min(c2, 0) else [int(c1 <= 0), int(c2 <= 0)]
        assert argmin([c1, c2]).tolist() == expected
        assert [f.subs(dict(zip(symbols, (c1, c2), strict=True))) for f in functions.values()] == expected


@pytest.mark.parametrize(("size", "paths"), [(3, 6), (4, 20), (5, 70)])
def test_a_grid_has_one_case_per_path(size, paths):
    grid = spo.library.grid_shortest_path(size)
    assert len(argmin_of(grid, grid.cost).cases) == paths


def test_the_small_grids_diagram_is_no_larger_than_the_papers():
    grid = spo.library.grid_shortest_path(3)
    dot = argmin_of(grid, grid.cost).to_dot()
    assert 6 < len(re.findall(r"^ +\w+ \[", dot, re.MULTILINE)) <= 57
    assert len(set(re.findall(r'"[^"]*<=[^"]*"', dot))) <= 11


def test_it_is_derived_once():
    model = choice()
    problem = spo.Problem(model, cost=model.price)
    assert problem.argmin() is problem.argmin()


def test_too_many_cases_stop_at_an_adjustable_limit():
    grid = spo.library.grid_shortest_path(4)
    with pytest.raises(spo.SPOError, match=r"max_cases=19.*spo\.fit"):
        argmin_of(grid, grid.cost, max_cases=19)
    assert len(argmin_of(grid, grid.cost, max_cases=20).cases) == 20


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_shows_odd_names_as_they_are():
    model = choice(ODD_LABELS)
    dot = argmin_of(model, model.price).to_dot()
    svg = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True).stdout
    text = "".join(ElementTree.fromstring(svg).itertext())
    assert all(model.x[label].name in text for label in ODD_LABELS[:2])
    assert "<b>é" in text


def test_latex_escapes_odd_names():
    model = choice(ODD_LABELS)
    argmin = argmin_of(model, model.price)
    assert r"50\%\_\{a\&b\}\$\#" in argmin.to_latex()
    assert argmin._repr_latex_() == f"$${argmin.to_latex()}$$"


def test_odd_names_reach_sympy_and_training():
    model = choice(ODD_LABELS)
    assert list(argmin_of(model, model.price).to_sympy()) == [x.name for x in model.x.values()]
    regrets = [spo.solve(exact(m, *history(), formulation="tree")).blocks["spo"].regret for m in (model, choice())]
    assert regrets[0] == regrets[1]
