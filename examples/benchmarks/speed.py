"""First use, and how soon each call answers, for this version and optionally for an earlier one beside it.

    python examples/benchmarks/speed.py DATA_FOLDER [--beside CHECKOUT] [--rows TEXT ...]

Each row runs in a fresh process. The two versions take it at the same time, so they need a core each. A "first" row
runs twice: with an empty cache of kernels, and with the cache that this leaves. The others find the kernels compiled.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import instances
import numpy as np
import ordinary_models as models

HERE = Path(__file__).resolve().parents[2]


def timed(call, *arguments, **options):
    begun = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - begun


def first_readme(spo, folder):
    exec(re.search(r"```python\n(.*?)```", (HERE / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1], {})


def first_decide_on_the_battery(spo, folder):
    model = spo.library.battery()
    spo.Problem(model, cost=model.price).decide(np.random.default_rng(0).uniform(20, 80, 24))


def first_decide_on_the_restaurant(spo, folder):
    model = spo.library.restaurant(capacity=170)
    spo.Problem(model, uncertain=model.demand, commit=[model.prepare]).decide(np.arange(20.0, 34, 2))


def first_fit_on_the_battery(spo, folder):
    job = instances.battery(spo=spo, folder=folder)
    spo.fit(job.problem, *job.train, time_limit=2)


def trained(spo, problem, features, observed, **options):
    result, seconds = timed(spo.fit, problem, features, observed, **options)
    return f"{seconds:.1f} s, {result.status}, regret {result.regret:.6g}"


def default_fit(spo, folder):
    model = models.storage(6)
    return trained(spo, spo.Problem(model, cost=model.cost), *models.history(model, 40))


def dense_lp(spo, folder):
    model = models.dense()
    return trained(spo, spo.Problem(model, cost=model.cost), *models.history(model), time_limit=6)


def short_limit(spo, folder):
    model, features, prices = models.depots()
    return trained(spo, spo.Problem(model, cost=model.price), features, prices, time_limit=2)


def long_inventory(spo, folder):
    model, features, demand = models.inventory()
    problem = spo.Problem(model, uncertain=model.demand, commit=[model.order])
    result, seconds = timed(spo.fit, problem, features, demand, time_limit=3)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{seconds:.1f} s, {megabytes:.0f} MB, regret {result.regret:.6g}"


def estimator_on_the_battery(spo, folder):
    job = instances.battery_with_neighbours(spo=spo, folder=folder)
    estimator, seconds = timed(spo.SPORegressor(job.problem, intercept="per_cost").fit, *job.train)
    return f"{seconds:.1f} s, {job.problem.normalized_regret(estimator.predict(job.test[0]), job.test[1]):.2%} in test"


def estimator_on_staffing(spo, folder):
    job = instances.staffing(spo=spo, folder=folder)
    estimator, seconds = timed(spo.SPORegressor(job.problem).fit, *job.train)
    return f"{seconds:.1f} s, cost {job.problem.value(estimator.decide(job.test[0]), job.test[1]).mean():.0f} in test"


def tutorial_backtest(spo, folder):
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import LinearRegression

    job = instances.battery_with_neighbours(spo=spo, folder=folder)
    boosting = HistGradientBoostingRegressor(random_state=0)
    rivals = {
        "boosting": boosting,
        "least squares": LinearRegression(),
        "decision-focused": spo.SPORegressor(job.problem, intercept="per_cost"),
        "on boosting": spo.SPORegressor(job.problem, intercept="per_cost", base=boosting),
    }
    history = (np.concatenate(pair)[:-1] for pair in zip(job.train, job.test, strict=True))
    table, seconds = timed(spo.backtest, job.problem, rivals, *history)
    gains = (f"{name} {row.gain:+.2f} ({row.seconds:.0f} s)" for name, row in list(table.items())[1:])
    return f"{seconds:.0f} s, {', '.join(gains)}"


def choosing(spo, model, cost, features, observed):
    import pyomo.environ as pyo

    reading = timed(spo.Problem, model, cost=cost)[1]
    transformation = pyo.TransformationFactory("spo.exact")
    seconds = timed(transformation.apply_to, model, cost=cost, features=features, observed=observed)[1]
    return f"{seconds:.1f} s, beside {reading:.1f} s for reading"


def auto_on_depots(spo, folder):
    model, features, prices = models.depots()
    return choosing(spo, model, model.price, features, prices)


def auto_on_a_year(spo, folder):
    model = models.storage(8760)
    features = np.random.default_rng(0).normal(size=(10, 8760, 2))
    return choosing(spo, model, model.cost, features, 50 + features @ [10.0, 5.0] + np.sin(np.arange(8760)))


def reading_transport(spo, folder):
    model = models.transport(100, 500)
    return f"{timed(spo.Problem, model, cost=model.cost)[1]:.1f} s"


def reading_newsvendor(spo, folder):
    model = models.newsvendor(25_000)
    return f"{timed(spo.Problem, model, uncertain=model.demand, commit=[model.order])[1]:.1f} s"


ROWS = {
    row.__name__: row
    for row in (
        *(first_readme, first_decide_on_the_battery, first_decide_on_the_restaurant, first_fit_on_the_battery),
        *(default_fit, dense_lp, short_limit, long_inventory),
        *(estimator_on_the_battery, estimator_on_staffing, tutorial_backtest),
        *(auto_on_depots, auto_on_a_year, reading_transport, reading_newsvendor),
    )
}


def in_a_process(checkout, folder, name):
    def run(**environment):
        command = [sys.executable, __file__, folder, "--one", name]
        environment |= {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        return timed(subprocess.check_output, command, env=os.environ | environment, text=True)

    if not name.startswith("first"):
        return run()[0].strip()
    with tempfile.TemporaryDirectory() as cache:
        first, second = (run(NUMBA_CACHE_DIR=cache)[1] for _ in range(2))
    return f"{first:.1f} s, and {second:.1f} s again"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--rows", nargs="+", default=[""], help="only the rows whose name holds one of these texts")
    parser.add_argument("--one", choices=ROWS, help="run this row in this process")
    options = parser.parse_args()
    if options.one:
        import pyomo_spo

        warnings.simplefilter("ignore")
        print(ROWS[options.one](pyomo_spo, options.folder))
        sys.exit()
    versions = {"now": HERE} | ({"earlier": options.beside.resolve()} if options.beside else {})
    for name in (name for name in ROWS if any(text in name for text in options.rows)):
        with ThreadPoolExecutor() as pool:
            calls = {label: pool.submit(in_a_process, path, options.folder, name) for label, path in versions.items()}
        for label, call in calls.items():
            print(f"{name:32}{label:8}{call.result()}", flush=True)
