"""`pytest bench/ --benchmark` checks values, times them with pytest-benchmark, and prints a table of ratios."""

import json
import time
from pathlib import Path

import pytest

from .measuring import Result, describe_machine, format_tables, peak_bytes, synchronised

RESULTS = pytest.StashKey[list[Result]]()


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="run the benchmarks, which are otherwise skipped")
    parser.addoption("--large", action="store_true", help="also run those that take minutes each")
    parser.addoption("--save", type=Path, metavar="FILE", help="write the table of ratios to this JSON file")


def pytest_configure(config):
    config.stash[RESULTS] = []
    config.option.benchmark_quiet = True  # the table of ratios replaces its many tables
    config.option.benchmark_max_time = "0.5"
    config.addinivalue_line("markers", "large: runs only with --large")


@pytest.fixture(autouse=True)
def _only_on_request(request):
    if not request.config.getoption("--benchmark", default=False):
        pytest.skip("pass --benchmark")
    if request.node.get_closest_marker("large") and not request.config.getoption("--large"):
        pytest.skip("pass --large")


class Measure:
    """Adds timings to named tables. The first entry of a table is its baseline."""

    def __init__(self, benchmark, results):
        self.benchmark, self.results = benchmark, results

    def __call__(self, table, name, call, device, pixels, peak=False):
        """For a call on images. Its peak memory is counted in float32 images."""
        call = synchronised(call, device)
        call()  # which may compile
        start = time.perf_counter()
        call()
        takes_long = time.perf_counter() - start > 0.3
        images = peak_bytes(call, device) / (4 * pixels) if peak else None
        if takes_long:
            self.benchmark.pedantic(call, rounds=3)
        else:
            self.benchmark(call)
        self._record(table, name, 1, pixels, images, "images")

    def slow(self, table, name, call, rounds, repeats=1):
        """For a call that does its work `repeats` times, waits for it, and returns its peak bytes or None."""
        peak = self.benchmark.pedantic(call, rounds=rounds)
        self._record(table, name, repeats, None, peak and peak / 2**30, "GiB")

    def _record(self, table, name, repeats, pixels, peak, unit):
        if self.benchmark.stats:
            self.results.append(Result(table, name, self.benchmark.stats.stats.median / repeats, pixels, peak, unit))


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
        rows = ",\n".join(json.dumps(result._asdict()) for result in results)
        path.write_text(f'{{"machine": {json.dumps(machine)},\n"results": [\n{rows}\n]}}\n')
