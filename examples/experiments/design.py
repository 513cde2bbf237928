"""Which instances the experiments train on, and their data."""

from typing import NamedTuple

import numpy as np

import pyomo_spo as spo

BASELINES = ("two-stage", "spo+", "qptl", "intopt")
METHODS = (*BASELINES, "exact")
SEEDS = 5
_GENERATED_DAYS = 780
_LINEAR_PRICE_NOISE = 0.25


class Setting(NamedTuple):
    """One position on a figure's axis. Energy has `prices` in place of a degree and a noise level."""

    domain: str
    samples: int
    degree: int | None = None
    noise: float | None = None
    prices: str | None = None


def settings(prices, quick):
    """Each factor varied alone, around 100 samples of degree 5 with noise 0.25, or around 50 days of `prices`."""
    sizes, degrees, days = ((8, 6), (1,), (4, 3)) if quick else ((100, 50, 200), (1, 2, 10), (50, 20, 100))
    found = []
    for domain in ("path", "classification"):
        found += [Setting(domain, size, 5, 0.25) for size in sizes]
        found += [Setting(domain, sizes[0], degree, 0.25) for degree in degrees]
        found += [Setting(domain, sizes[0], 5, 0.0)]
    found += [Setting("energy", size, prices=prices) for size in days]
    return [*found, Setting("energy", days[0], prices="linear")]


def problems():
    """The lower level of each domain."""
    path, classes = spo.library.grid_shortest_path(), spo.library.classification()
    energy = spo.library.energy_scheduling()
    return {
        "path": spo.Problem(path, cost=path.cost),
        "classification": spo.Problem(classes, cost=classes.cost),
        "energy": spo.Problem(energy, cost=energy.price),
    }


def price_history(path):
    """Features (days, 24, 4) and prices (days, 24): from the file at `path`, or generated if that is None."""
    if path is None:
        return spo.library.energy_data(_GENERATED_DAYS, test_samples=0)[:2]
    history = spo.library.read_prices(path)
    return history.features, history.prices


def _linear_prices(features, prices, seed):
    """The least-squares fit to `prices`, with noise: a linear predictor is then the right model."""
    inputs = np.column_stack([features.reshape(prices.size, -1), np.ones(prices.size)])
    trend = (inputs @ np.linalg.lstsq(inputs, prices.ravel(), rcond=None)[0]).reshape(prices.shape)
    return trend * np.random.default_rng(seed).uniform(1 - _LINEAR_PRICE_NOISE, 1 + _LINEAR_PRICE_NOISE, prices.shape)


def dataset(setting, seed, history):
    """Training and test samples. For energy, `seed` picks a fifth of the days, and the other four are the test."""
    if setting.domain != "energy":
        draw = spo.library.grid_data if setting.domain == "path" else spo.library.classification_data
        return draw(setting.samples, degree=setting.degree, noise=setting.noise, seed=seed)
    features, prices = history
    if setting.prices == "linear":
        prices = _linear_prices(features, prices, seed)
    fifth = np.array_split(np.arange(len(prices)), SEEDS)[seed]
    train, test = fifth[: setting.samples], np.setdiff1d(np.arange(len(prices)), fifth)
    return spo.library.Dataset(features[train], prices[train], features[test], prices[test])
