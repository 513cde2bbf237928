"""Training where the decisions are too many to enumerate, beside least squares and PyEPO's SPO+ in the same time.

    python examples/benchmarks/large.py DATA_FOLDER [--only grid battery ...] [--seconds 60] [--tenfold] [--recorded]

DATA_FOLDER holds knapsack_energy.npz, semo_prices.csv and icon_10_tasks.txt. --tenfold runs ten times the samples,
on generated data where the real data has too few, and without PyEPO. After PyEPO's run, `fit` gets ever longer limits,
each in a fresh process, until it reaches the same training regret. --recorded does only that, against the figures that
PyEPO had in the manual's table. Times run from the Pyomo model to the result, with the loading of the kernels.
"""

import argparse
import time
from functools import cache, partial
from pathlib import Path

from measuring import in_fresh_process

from pyomo_spo import Problem, fit, library

RECORDED = {
    "knapsack-60": 12.33,
    "knapsack-120": 5.73,
    "grid": 2.83,
    "battery": 14.80,
    "scheduling": 0.66,
    "transport": 2.25,
}
read_prices = cache(library.read_prices)


def knapsack(capacity, folder, times):
    weights, data = library.read_knapsack(folder / "knapsack_energy.npz")
    model = library.knapsack(weights, capacity)
    data = data if times == 1 else library.knapsack_data(552 * times, test_samples=237)
    return Problem(model, cost=model.value), data, None, None


def grid(folder, times):
    model = library.grid_shortest_path(10)
    return (
        Problem(model, cost=model.cost),
        library.grid_data(500 * times, size=10, degree=6, noise=0.25),
        None,
        None,
    )


def prices(folder, slots, days, test_days, times):
    if days * times + test_days > 789:
        return library.energy_data(days * times, slots=slots, test_samples=test_days)
    real, days = read_prices(folder / "semo_prices.csv", slots=slots), days * times
    later = slice(days, days + test_days)
    return library.Dataset(real.features[:days], real.prices[:days], real.features[later], real.prices[later])


def battery(folder, times):
    model = library.battery()
    return Problem(model, cost=model.price), prices(folder, 24, 552, 237, times), None, None


def scheduling(folder, times):
    model = library.read_scheduling(folder / "icon_10_tasks.txt")
    return Problem(model, cost=model.price), prices(folder, 48, 50, 50, times), None, None


def transport(folder, times):
    model = library.transport()
    problem = Problem(model, cost=model.cost, given=[model.demand])
    return problem, *library.transport_data(200 * times, test_samples=500)


def transport_with(demand):
    model = library.transport()
    model.demand.store_values(dict(zip(model.demand.index_set(), demand.tolist(), strict=True)))
    return Problem(model, cost=model.cost)


MODELS = {
    "knapsack-60": partial(knapsack, 60),
    "knapsack-120": partial(knapsack, 120),
    "grid": grid,
    "battery": battery,
    "scheduling": scheduling,
    "transport": transport,
}


def run(name, method, options, seconds):
    # The first call reads the file of prices, which is not timed.
    MODELS[name](options.folder, 1)
    begun = time.perf_counter()
    problem, data, given, test_given = MODELS[name](options.folder, 10 if options.tenfold else 1)
    train = partial(fit, problem, data.features, data.observed, given=given, progress=False)

    def training_regret(predicted):
        return problem.normalized_regret(predicted, data.observed, given=given)

    if method == "PyEPO SPO+":
        from peer import spo_plus

        problems = [problem] if given is None else [transport_with(demand) for demand in given["demand"]]
        start = train(method="two-stage").predictor
        predict = spo_plus(problems, data.features, data.observed, start, training_regret, seconds)
        text = ""
    else:
        result = train(method=method, time_limit=max(0, seconds - (time.perf_counter() - begun)))
        predict, seconds = result.predictor.predict, time.perf_counter() - begun
        text = f", {result.route}, {result.status}, gap {result.gap:.2%}"
    test = problem.normalized_regret(predict(data.test_features), data.test_observed, given=test_given)
    training = training_regret(predict(data.features))
    return training, f"training {training:.3%}, test {test:.3%}, {seconds:.2f} s{text}"


def report(name, method, options, seconds):
    (training, line), memory = in_fresh_process(run, name, method, options, seconds)
    print(f"{name:13}{method:11}{line}, {memory:.0f} MB", flush=True)
    return training


def race(name, options):
    try:
        target = RECORDED[name] / 100 if options.recorded else report(name, "PyEPO SPO+", options, options.seconds)
    except ImportError as error:
        print(f"{name:13}PyEPO skipped: {error}")
        return
    seconds = 0.2
    while seconds < options.seconds and report(name, "exact", options, seconds) > target:
        seconds *= 1.5


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--tenfold", action="store_true")
    parser.add_argument("--recorded", action="store_true")
    arguments = parser.parse_args()
    for model_name in arguments.only:
        for trainer in () if arguments.recorded else ("two-stage", "exact"):
            report(model_name, trainer, arguments, arguments.seconds)
        if not arguments.tenfold:
            race(model_name, arguments)
