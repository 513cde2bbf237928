"""Training, proofs and test regret, for this version and optionally for an earlier one beside it.

    python examples/benchmarks/side_by_side.py DATA_FOLDER [--beside CHECKOUT] [--only proofs ...] [--seeds 3]

DATA_FOLDER holds the public data sets, and CHECKOUT is a clone at the earlier commit. Each version has a process of its
own. The two take each row at the same time and with the same limit, so they need a core each. Times run from the Pyomo
model to the result. A first run on a few samples keeps imports and compiling out of them.
"""

import argparse
import multiprocessing
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import instances
import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

HERE = Path(__file__).resolve().parents[2]


def percent(job, forecaster, *, test=False):
    """Σ regret / Σ |optimal value|."""
    features, observed = job.test if test else job.train
    return 100 * job.problem.normalized_regret(forecaster.predict(features), observed)


def trained(spo, make, seconds, seeds):
    """The worst of the seeds."""
    results = []
    for seed in range(seeds):
        begun, job = time.perf_counter(), make()
        result = spo.fit(job.problem, *job.train, time_limit=seconds, seed=seed, progress=False)
        results.append((result.regret, time.perf_counter() - begun, result))
    regret, seconds, result = max(results, key=lambda entry: entry[:2])
    plain = spo.fit(job.problem, *job.train, method="two-stage", time_limit=1e4)
    return (
        f"{result.status:10} {seconds:5.1f} s, gap {result.gap:6.1%}, regret {regret:.6g} = "
        f"{percent(job, result.predictor):.4f}%; "
        f"least squares {plain.regret:.6g} = {percent(job, plain.predictor):.4f}%"
    )


def on_small_samples(spo, make, seeds):
    """The mean test regret over the seeds of the data."""
    regrets, slowest = [], 0.0
    for seed in range(seeds):
        job = make(seed=seed)
        fits = [spo.fit(job.problem, *job.train, method=method).predictor for method in ("two-stage", "spo+")]
        begun = time.perf_counter()
        fits.append(spo.SPORegressor(job.problem).fit(*job.train))
        slowest = max(slowest, time.perf_counter() - begun)
        regrets.append([percent(job, fit, test=True) for fit in fits])
    plain, surrogate, ours = np.mean(regrets, axis=0)
    return f"estimator {ours:.2f}% in at most {slowest:.1f} s; least squares {plain:.2f}%, SPO+ {surrogate:.2f}%"


def on_later_samples(spo, make, seeds, on_boosting):
    """The test regret for each seed of the estimator and of boosting."""
    job, regrets = make(), {}
    features, observed = (np.concatenate(pair) for pair in zip(job.train, job.test, strict=True))
    count = len(job.train[1])
    split = [(np.arange(count), np.arange(count, len(observed)))]
    scale = 100 / abs(job.problem.optimal_value(job.test[1])).mean()
    for seed in range(seeds):
        base = HistGradientBoostingRegressor(random_state=seed) if on_boosting else None
        estimator = spo.SPORegressor(job.problem, base=base, intercept=job.intercept, seed=seed)
        rivals = {"estimator": estimator, **({"boosting": base} if on_boosting else {"plain": LinearRegression()})}
        for name, row in spo.backtest(job.problem, rivals, features, observed, cv=split).items():
            regrets.setdefault(name, []).append(f"{scale * row.regret:.2f}% ({row.seconds:.0f} s)")
    return "; ".join(f"{name} {', '.join(cells)}" for name, cells in regrets.items())


def on_demand(spo, make, seconds):
    """The mean regret in training and in test."""
    job, cells = make(), []
    for name in ("two-stage", "quantile", "exact", "estimator"):
        begun = time.perf_counter()
        if name == "estimator":
            model = spo.SPORegressor(job.problem, time_limit=seconds).fit(*job.train)
        else:
            model = spo.fit(job.problem, *job.train, method=name, time_limit=seconds, progress=False).predictor
        elapsed = time.perf_counter() - begun
        train, test = (job.problem.regret(model.predict(X), y).mean() for X, y in (job.train, job.test))
        cells.append(f"{name} {train:.2f} / {test:.2f} ({elapsed:.0f} s)")
    return ", ".join(cells)


def enumerated(seeds):
    for row in instances.PUBLISHED_GRIDS:
        yield f"grid {row}", trained, partial(instances.grid, *row), 60, 1
    for samples in (1_000, 10_000):
        yield f"grid {samples, 5, 0.25}", trained, partial(instances.grid, samples, 5, 0.25), 20, 1
    for days in (100, 552):
        yield f"energy, {days} days", trained, partial(instances.energy, days), 60, 1
    for samples in (200, 1000):
        for degree in (2, 8, 16):
            for noise in (0, 0.5):
                make = partial(instances.published_5x5, samples, degree, noise)
                yield f"5x5 {samples, degree, noise}", trained, make, 15, 1


def proofs(seeds):
    sizes = [(samples, degree) for samples in (100, 150, 200) for degree in (1, 5, 10)] + [(200, 5)]
    for seed, size in enumerate(sizes, 11):
        yield f"grid {size}, seed {seed}", trained, partial(instances.grid, *size, 0.25, seed=seed), 30, 1
    yield "battery", trained, instances.battery, 60, 1
    yield "knapsack on prices", trained, instances.knapsack_on_prices, 60, 1


def ordinary(seeds):
    for name, (make, seconds) in instances.ORDINARY.items():
        yield name, trained, make, seconds, seeds if seconds <= 10 else 1


def unseen(seeds):
    for samples in (100, 200):
        for degree in (1, 5, 10):
            yield f"grid {samples, degree}", on_small_samples, partial(instances.grid, samples, degree, 0.25), 5
    for days in (50, 200, 552):
        yield f"prices, {days} days", on_small_samples, partial(instances.energy_window, days), 5
    jobs = {
        "battery": instances.battery_with_neighbours,
        "knapsack": instances.knapsack_on_all_features,
        "top-k": instances.top_k,
    }
    for name, make in jobs.items():
        yield name, on_later_samples, make, seeds, False
        yield f"{name} on boosting", on_later_samples, make, 1, True
    yield "10x10 grid", on_later_samples, partial(instances.grid, 500, 6, 0.25, size=10), 1, False


def demand(seeds):
    for capacity in (1000, 170):
        yield f"restaurant {capacity}", on_demand, partial(instances.restaurant, capacity), 15
    yield "dispatch", on_demand, instances.dispatch, 20


GROUPS = {group.__name__: group for group in (enumerated, proofs, ordinary, unseen, demand)}


def run(checkout, folder, measure, make, *arguments):
    sys.path.insert(0, str(checkout))
    import pyomo_spo as spo

    assert Path(spo.__file__).is_relative_to(checkout)
    warnings.simplefilter("ignore")
    make = partial(make, spo=spo, folder=folder)
    if measure is trained:
        job = make()
        spo.fit(job.problem, *(table[:10] for table in job.train), time_limit=0.5, progress=False)
    return measure(spo, make, *arguments)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--rows", default="", help="only the rows whose name holds this text")
    parser.add_argument("--seeds", type=int, default=3, help="for the quicker ordinary models and the real test data")
    options = parser.parse_args()
    versions = {"now": HERE} | ({"earlier": options.beside.resolve()} if options.beside else {})
    pools = {label: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for label in versions}
    for group in options.only:
        for name, *row in GROUPS[group](options.seeds):
            if options.rows in name:
                calls = {label: pools[label].submit(run, versions[label], options.folder, *row) for label in pools}
                for label, call in calls.items():
                    print(f"{name:26}{label:8}{call.result()}", flush=True)
