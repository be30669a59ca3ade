"""`pytest bench/ --benchmark` checks values, times them with pytest-benchmark, and prints a table of ratios."""

import json
from pathlib import Path

import pytest

from .measuring import Result, describe_machine, format_tables, peak_bytes, synchronised

RESULTS = pytest.StashKey[list[Result]]()


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="run the benchmarks, which are otherwise skipped")
    parser.addoption("--large", action="store_true", help="also evaluate 30,000 images")
    parser.addoption("--save", type=Path, metavar="FILE", help="write the table of ratios to this JSON file")


def pytest_configure(config):
    config.stash[RESULTS] = []
    config.option.benchmark_quiet = True  # the table of ratios replaces its many tables


@pytest.fixture(autouse=True)
def _only_on_request(request):
    if not request.config.getoption("--benchmark", default=False):
        pytest.skip("pass --benchmark")


class Measure:
    """Adds timings to named tables. The first entry of a table is its baseline."""

    def __init__(self, benchmark, results):
        self.benchmark, self.results = benchmark, results

    def __call__(self, table, name, call, device, image_bytes):
        """For a quick call. Its peak memory is counted in images."""
        call = synchronised(call, device)
        call()
        peak = peak_bytes(call, device) / image_bytes
        self.benchmark(call)
        self._record(table, name, 1, peak, "images")

    def slow(self, table, name, call, rounds, repeats=1):
        """For a call that does its work `repeats` times, waits for it, and returns its peak bytes or None."""
        peak = self.benchmark.pedantic(call, rounds=rounds)
        self._record(table, name, repeats, peak and peak / 2**30, "GiB")

    def _record(self, table, name, repeats, peak, unit):
        if self.benchmark.stats:
            self.results.append(Result(table, name, self.benchmark.stats.stats.median / repeats, peak, unit))


@pytest.fixture
def measure(benchmark, request):
    return Measure(benchmark, request.config.stash[RESULTS])


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    results = config.stash[RESULTS]
    if not results:
        return
    machine = describe_machine()
    terminalreporter.section("median time, its ratio to the first row, and peak memory")
    terminalreporter.line(", ".join(f"{key} {value}" for key, value in machine.items()))
    terminalreporter.line(format_tables(results))
    if path := config.getoption("--save"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"machine": machine, "results": [r._asdict() for r in results]}, indent=1) + "\n")
