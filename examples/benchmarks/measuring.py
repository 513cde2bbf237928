"""What the benchmarks share: a fresh process for each run, so that its time and peak memory are its own."""

import multiprocessing
import resource
import sys


def _with_memory(function, arguments):
    result = function(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result, peak / (2**20 if sys.platform == "darwin" else 2**10)


def in_fresh_process(function, *arguments):
    """The function's result, and the peak memory in MB, imports included."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_with_memory, (function, arguments))
