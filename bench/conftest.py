"""`pytest bench/ --benchmark` checks values, times them, and prints a table of ratios."""

import json
from pathlib import Path

import pytest

from .measuring import Result, describe_machine, format_tables, median_seconds, peak_bytes, race, synchronised

collect_ignore = ["figures.py"]  # it needs the results that a run saves
RESULTS = pytest.StashKey[list[Result]]()


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="run the benchmarks, which are otherwise skipped")
    parser.addoption("--large", action="store_true", help="also run the slowest ones")
    parser.addoption("--save", type=Path, metavar="FILE", help="write the table of ratios to this JSON file")


def pytest_configure(config):
    config.stash[RESULTS] = []
    config.addinivalue_line("markers", "large: runs only with --large")


@pytest.fixture(autouse=True)
def _only_on_request(request, large):
    if not request.config.getoption("--benchmark", default=False):
        pytest.skip("pass --benchmark")
    if request.node.get_closest_marker("large") and not large:
        pytest.skip("pass --large")


class Measure:
    """Adds timings to named tables. The first entry of a table is its baseline."""

    def __init__(self, results):
        self.results = results

    def __call__(self, table, calls, device, pixels, peaks=False):
        """For calls on images, by name. Their peak memory is counted in float32 images."""
        calls = {name: synchronised(call, device) for name, call in calls.items()}
        for name, seconds in race(calls).items():
            peak = peak_bytes(calls[name], device) / (4 * pixels) if peaks else None
            self.results.append(Result(table, name, seconds, pixels, peak, "images"))

    def slow(self, table, name, call, rounds, repeats=1):
        """For a call that does its work `repeats` times, waits for it, and returns its peak bytes or None."""
        seconds, peak = median_seconds(call, rounds)
        self.results.append(Result(table, name, seconds / repeats, None, peak and peak / 2**30, "GiB"))


@pytest.fixture
def measure(request):
    return Measure(request.config.stash[RESULTS])


@pytest.fixture
def large(request):
    return request.config.getoption("--large", default=False)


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
