"""How long each call takes past its time limit, and after Ctrl-C.

    python examples/benchmarks/on_time.py [--limit 5] [--models projects ...] [--calls fit ...] [--ctrl-c]

Every run has a fresh process. With --ctrl-c the limit is 60 s, and the signal comes after --limit seconds.
"""

import argparse
import signal
import threading
import time
from contextlib import suppress
from functools import partial

import numpy as np
import ordinary_models as models
import pyomo.environ as pyo
from measuring import in_fresh_process

import pyomo_spo as spo


def plain(build, samples=200):
    model = build()
    return model, *models.history(model, samples), None


def given_budgets():
    model, features, observed, _ = plain(partial(models.projects, 36, 6))
    model.crew = pyo.Param(mutable=True, initialize=18)
    model.staffed = pyo.Constraint(expr=sum((1 + i % 3) * model.take[i] for i in model.I) <= model.crew)
    return model, features, observed, np.random.default_rng(0).uniform(20, 40, len(features))


def places(count, samples=200):
    """Each place has features of its own, and all share the weights."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(samples, count, 8))
    return models.top_k(count), features, rng.poisson(np.exp(features[..., :3].sum(axis=2) / 2)).astype(float), None


def grid(size, samples):
    return (
        spo.library.grid_shortest_path(size),
        *spo.library.grid_data(samples, size=size, degree=5, noise=0.25)[:2],
        None,
    )


MODELS = {
    "projects": partial(plain, partial(models.projects, 36, 6)),
    "hard-projects": partial(plain, partial(models.projects, 150, 15)),
    "given-projects": given_budgets,
    "many-rows": partial(plain, partial(models.projects, 60, 3000, pyo.UnitInterval), 10),
    "storage": partial(plain, partial(models.storage, 500)),
    "top-k": partial(places, 2107),
    "top-k-per-cost": partial(plain, models.top_k),
    "top-k-levels": partial(places, 2107),
    "diagram": partial(grid, 10, 20_000),
    "table": partial(grid, 3, 1000),
    "long-table": partial(grid, 3, 200_000),
}
CALLS = {
    "fit": spo.fit,
    "sparse": partial(spo.fit, max_features=2),
    "spo+": partial(spo.fit, method="spo+"),
    "qptl": partial(spo.fit, method="qptl"),
    "intopt": partial(spo.fit, method="intopt"),
    "compare": spo.compare,
    "estimator": lambda problem, *data, given, **options: spo.SPORegressor(problem, **options).fit(*data, given=given),
    "solve": None,
}


def run(model_name, call_name, limit, ctrl_c):
    model, features, observed, crew = MODELS[model_name]()
    if call_name == "solve":
        pyo.TransformationFactory("spo.exact").apply_to(model, cost=model.cost, features=features, observed=observed)
        call = partial(spo.solve, model)
    else:
        problem = spo.Problem(model, cost=model.cost, given=None if crew is None else model.crew)
        intercept = "per_cost" if model_name == "top-k-levels" else True
        given = None if crew is None else {"crew": crew}
        call = partial(CALLS[call_name], problem, features, observed, given=given, intercept=intercept)
    _ = spo.SPORegressor if call_name == "estimator" else None
    timer, begun, ending = threading.Timer(limit, signal.raise_signal, [signal.SIGINT]), time.perf_counter(), "raised"
    if ctrl_c:
        # A background job begins with this signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        timer.start()
    with suppress(KeyboardInterrupt):
        try:
            result = call(time_limit=60 if ctrl_c else limit)
            ending = getattr(result, "status", getattr(result, "method_", "returned"))
        except spo.SPOError as error:
            ending = f"refused: {str(error)[:60]}"
    timer.cancel()
    return time.perf_counter() - begun, ending


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--limit", type=float, default=5)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=CALLS)
    parser.add_argument("--ctrl-c", action="store_true")
    options = parser.parse_args()
    for name in options.models:
        # Only a short table transforms.
        for each in (each for each in options.calls if each != "solve" or name == "table"):
            (seconds, status), memory = in_fresh_process(run, name, each, options.limit, options.ctrl_c)
            print(f"{name:16}{each:11}{seconds - options.limit:+6.2f} s {memory:6.0f} MB  {status}", flush=True)
