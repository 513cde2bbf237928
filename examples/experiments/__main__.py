"""Reproduce Figures 2, 3 and 4 of Jeong et al. (2022), with test regret beside training regret.

python examples/experiments --prices prices.csv --output results

Run it again to resume. docs/reference/experiments.md describes the instances and the results.
"""

import argparse
import hashlib
import math
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import design
import joblib
import report
import store

import pyomo_spo as spo

SECONDS = {**dict.fromkeys(design.BASELINES, 3.0), "exact": 12.0}
QUICK_SECONDS = dict.fromkeys(SECONDS, 0.1)


def train(ticket, problem, data, options):
    """Fit and measure. It is sent to workers by value, and they have only pyomo_spo: it uses no other file here."""
    result = spo.fit(problem, data.features, data.observed, progress=False, **options)
    test_regret = problem.regret(result.predictor.predict(data.test_features), data.test_observed).mean()
    measures = {
        "train_regret": float(result.regret),
        "test_regret": float(test_regret),
        "lower_bound": float(result.lower_bound),
        "status": result.status,
        "seconds": round(result.seconds, 3),
        "time_limit": options["time_limit"],
    }
    return ticket, measures, result.predictor


def best_baseline(folder, run):
    baselines = [run._replace(method=method) for method in design.BASELINES]
    return store.predictor_of(folder, min(baselines, key=lambda run: store.measures_of(folder, run)["train_regret"]))


def finish(runs, folder, limits, history, n_jobs):
    """Make and store those of `runs` that are missing."""
    problems = design.problems()
    waiting = [run for run in runs if not store.is_finished(folder, run)]

    def task(ticket, run):
        options = {"method": run.method, "time_limit": limits[run.method], "seed": run.seed}
        if run.method == "exact":
            options["start"] = best_baseline(folder, run)
        data = design.dataset(run.setting, run.seed, history)
        return joblib.delayed(train)(ticket, problems[run.setting.domain], data, options)

    # One run to a batch, in any order, so that each is stored as soon as it ends.
    parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    for ticket, measures, predictor in parallel(task(*numbered) for numbered in enumerate(waiting)):
        store.save(folder, waiting[ticket], measures, predictor)
        print(f"{waiting[ticket].name}: regret {measures['train_regret']:.4g}, {measures['status']}", flush=True)


def reproduce(arguments):
    history = design.price_history(arguments.prices)
    settings = design.settings("generated" if arguments.prices is None else "real", arguments.quick)
    needed = design.SEEDS * max(setting.samples for setting in settings if setting.domain == "energy")
    if len(history[1]) < needed:
        raise SystemExit(f"{arguments.prices} has {len(history[1])} complete days, and {needed} are needed.")
    defaults = QUICK_SECONDS if arguments.quick else SECONDS
    limits = {method: vars(arguments)[method] or seconds for method, seconds in defaults.items()}
    digest = hashlib.sha256(b"".join(part.tobytes() for part in history)).hexdigest()[:12]
    conditions = {
        "--quick": arguments.quick,
        "the checksum of --prices": None if arguments.prices is None else digest,
        **{f"--{method}-seconds": seconds for method, seconds in limits.items()},
    }
    folder, seeds = arguments.output, range(arguments.seeds or (1 if arguments.quick else design.SEEDS))
    store.open_folder(folder, conditions)
    runs = [store.Run(setting, seed, method) for seed in seeds for setting in settings for method in design.METHODS]
    print(f"{sum(store.is_finished(folder, run) for run in runs)} of {len(runs)} runs are finished.", flush=True)
    with ExitStack() as stack:
        if arguments.scheduler is not None:
            from distributed import Client

            stack.enter_context(Client(arguments.scheduler))
            stack.enter_context(joblib.parallel_config(backend="dask"))
        n_jobs = arguments.n_jobs or (1 if arguments.scheduler is None else -1)
        # Seed by seed, so that an interrupted run has whole figures. Exact training needs its baselines first.
        for seed in seeds:
            for methods in (design.BASELINES, ("exact",)):
                stage = [run for run in runs if run.seed == seed and run.method in methods]
                finish(stage, folder, limits, history, n_jobs)
    report.report(store.write_csv(folder, runs))


def seconds(text):
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number of seconds")
    return float(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, required=True, help="the folder for the runs, the CSV and the figures")
    parser.add_argument("--prices", help="a CSV file of half-hourly prices (default: generated ones)")
    parser.add_argument("--quick", action="store_true", help="tiny instances and one seed, to check the set-up")
    parser.add_argument("--seeds", type=int, choices=range(1, design.SEEDS + 1), help="how many (default: all)")
    parser.add_argument("--n-jobs", type=int, help="runs at a time, as in joblib (default: 1, or the whole cluster)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster that has this scheduler")
    for method, default in SECONDS.items():
        text = f"the time limit of one run (default: {default:g})"
        parser.add_argument(f"--{method}-seconds", dest=method, type=seconds, metavar="S", help=text)
    arguments = parser.parse_args()
    if arguments.n_jobs == 0:
        parser.error("--n-jobs must be a number of processes, or -1 for one per core")
    # fit answers a KeyboardInterrupt with its best so far, which must not be stored as a finished run.
    signal.signal(signal.SIGINT, lambda *_: sys.exit("Interrupted. The same command resumes."))
    try:
        reproduce(arguments)
    except (spo.SPOError, OSError) as error:
        raise SystemExit(error) from None


if __name__ == "__main__":
    main()
