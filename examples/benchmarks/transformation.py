"""The transformation: on ordinary models through ``spo.solve``, and on small ones through plain HiGHS.

    python examples/benchmarks/transformation.py DATA_FOLDER [--only tree storage ...] [--seeds 3] [--bare]

DATA_FOLDER holds the public data sets. --bare leaves out the cuts and the trained start. Every run has a fresh process.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import instances
import ordinary_models
import pyomo.environ as pyo
from measuring import in_fresh_process

import pyomo_spo as spo

SECONDS, PLAIN_SECONDS = 15, 60


def prices(build, days, spo, folder):
    model, data = build(), spo.library.read_prices(folder / "semo_prices.csv", slots=len(build().price))
    return model, model.price, data.features[days], data.prices[days]


def generated(build, data, spo, folder):
    model, history = build(), data()
    return model, model.cost, history.features, history.observed


def transport(spo, folder):
    model, (data, given, _) = spo.library.transport(), spo.library.transport_data(200)
    return model, model.cost, data.features, data.observed, given


def ordinary(make, spo, folder, samples=None):
    job = make(spo=spo, folder=folder)
    return job.model, job.cost, *(table[:samples] for table in job.train)


def grid(size, samples, degree, seed=0):
    data = partial(spo.library.grid_data, samples, size=size, degree=degree, noise=0.25, seed=seed)
    return partial(generated, partial(spo.library.grid_shortest_path, size), data)


MODELS = {name: partial(ordinary, make) for name, (make, _) in instances.ORDINARY.items()} | {
    "scheduling": partial(ordinary, instances.scheduling, samples=50),
    "top-k-generated": partial(ordinary, partial(instances.generated, ordinary_models.top_k)),
    "classification": partial(generated, spo.library.classification, partial(spo.library.classification_data, 200)),
    "grid-5": grid(5, 200, 6),
    "grid-10": grid(10, 200, 6),
    "battery": partial(prices, spo.library.battery, slice(552)),
    "energy": partial(prices, spo.library.energy_scheduling, slice(552)),
    "transport": transport,
}


def transformed(model, cost, features, observed, given=None, **options):
    exact = pyo.TransformationFactory("spo.exact")
    return exact.create_using(model, cost=cost, features=features, observed=observed, given=given, **options)


def constrained(name, folder, seed, sign):
    """The first weight is fixed at 0, and the next two are ordered. Every predictor is in order for one ``sign``."""
    data, solve = MODELS[name](spo, folder), spo.solve
    begun, model = time.perf_counter(), transformed(*data)
    built, (first, second, third, *_) = time.perf_counter() - begun, model.spo.theta.values()
    first.fix(0)
    model.ordered = pyo.Constraint(expr=sign * (second - third) >= 0)
    begun, result = time.perf_counter(), solve(model, time_limit=SECONDS, seed=seed, progress=False)
    seconds, coef = time.perf_counter() - begun, result.blocks["spo"].predictor.coef.ravel()
    assert coef[0] == 0 and sign * (coef[1] - coef[2]) >= -1e-9 * abs(coef[2])
    return f"{model.spo.formulation} in {built:.1f} s; {result.regret:.5g} in {seconds:.1f} s"


def fixed_alone(name, folder, seed):
    model, cost, features, observed, *given = MODELS[name](spo, folder)
    given = given[0] if given else None
    problem = spo.Problem(model, cost=cost, given=given and [model.component(key) for key in given])
    bounds = {0 if features.ndim == 3 else (problem.costs[0], 0): (0, 0)}
    options = {"coef_bounds": bounds, "given": given, "seed": seed, "progress": False}
    return f"{spo.fit(problem, features, observed, time_limit=SECONDS, **options).regret:.5g}"


def plain(source, formulation, folder, strengthen):
    """Nothing but Pyomo, and no warm start."""
    model, cost, features, observed = source(spo, folder)
    problem = spo.Problem(model, cost=cost)
    best = spo.fit(problem, features, observed, progress=False)
    begun = time.perf_counter()
    model = transformed(model, cost, features, observed, formulation=formulation, strengthen=strengthen)
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    relaxed = time.perf_counter()
    condition = pyo.SolverFactory("highs").solve(model, timelimit=PLAIN_SECONDS).solver.termination_condition
    seconds, regret = time.perf_counter() - relaxed, problem.regret(model.spo.predictor().predict(features), observed)
    found = f"{regret.mean():.6g} ({condition}) after {relaxed - begun:.1f} + {seconds:.1f} s"
    return f"{found}; fit: {best.regret:.6g} ({best.status})"


def report(part, options):
    for seed in range(options.seeds):
        if part in MODELS:
            line, memory = in_fresh_process(constrained, part, options.folder, seed, 1)
            reversed_row, _ = in_fresh_process(constrained, part, options.folder, seed, -1)
            alone, _ = in_fresh_process(fixed_alone, part, options.folder, seed)
            yield f"{line}, {memory:.0f} MB; reversed: {reversed_row}; fit without the row: {alone}"
        elif part == "dominance":
            source = partial(prices, spo.library.energy_scheduling, slice(200 * seed, 200 * seed + 200))
            yield in_fresh_process(plain, source, part, options.folder, not options.bare)[0]
        else:
            for degree in (10, 5):
                line = in_fresh_process(plain, grid(3, 50, degree, seed), part, options.folder, not options.bare)[0]
                yield f"degree {degree}, seed {seed}: {line}"


if __name__ == "__main__":
    parts = ["complementarity", "tree", "dominance", *MODELS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--bare", action="store_true")
    arguments = parser.parse_args()
    for each in arguments.only:
        for text in report(each, arguments):
            print(f"{each:16}{text}", flush=True)
