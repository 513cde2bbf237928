"""Imports run one way: each part of the package uses only those listed before it."""

import ast
from pathlib import Path

import pytest

import pyomo_spo

PACKAGE = Path(pyomo_spo.__file__).parent
ORDER = [
    *(
        "core",
        "data",
        "kernels",
        "lp",
        "casetree",
        "model",
        "deciders",
        "simulation",
        "bound_loss",
        "problem",
        "predictors",
        "loading",
        "migration",
    ),
    *("training", "gdp", "fitting", "estimators", "evaluation", "bounds", "plot", "library", "precompile", "torch"),
]


def imported(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def files_of(part):
    return [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]


def test_every_part_has_a_place():
    assert {file.relative_to(PACKAGE).parts[0].removesuffix(".py") for file in PACKAGE.rglob("*.py")} == {
        *ORDER,
        "__init__",
    }


@pytest.mark.parametrize("part", ORDER)
def test_a_part_imports_only_earlier_ones(part):
    used = {name[1] for file in files_of(part) for name in imported(file) if name[0] == "pyomo_spo"}
    assert used <= set(ORDER[: ORDER.index(part) + 1])


def test_the_symbolic_argmin_knows_no_pyomo():
    assert "pyomo" not in {name[0] for file in files_of("casetree") for name in imported(file)}
