"""Open whatever the package saved."""

from __future__ import annotations

from typing import Any

from pyomo_spo.data import files
from pyomo_spo.deciders.argmin import read_argmin
from pyomo_spo.predictors.family_predictor import read_any_predictor
from pyomo_spo.predictors.trees import read_trees


def load(path: files.PathLike) -> Any:
    """Return the predictor or the argmin that ``save`` wrote to ``path``."""
    return files.read(path, {"predictor": read_any_predictor, "trees": read_trees, "argmin": read_argmin})
