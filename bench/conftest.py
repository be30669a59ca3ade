"""`pytest bench/ --benchmark` checks values, times them with pytest-benchmark, and prints a table of ratios."""

import json
from pathlib import Path

import pytest

from .measuring import Result, describe_machine, format_tables, peak_bytes, synchronised

RESULTS = pytest.StashKey[list[Result]]()


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="run the benchmarks, which are otherwise skipped")
    parser.addoption("--save", type=Path, metavar="FILE", help="write the table of ratios to this JSON file")


def pytest_configure(config):
    config.stash[RESULTS] = []
    config.option.benchmark_columns = ["median", "iqr", "rounds"]
    config.option.benchmark_quiet = True  # the table of ratios replaces its many tables


@pytest.fixture(autouse=True)
def _only_on_request(request):
    if not request.config.getoption("--benchmark", default=False):
        pytest.skip("pass --benchmark")


@pytest.fixture
def measure(benchmark, request):
    """measure(table, name, call, device, ...) times `call`. The first entry of a table is its baseline."""

    def run(table, name, call, device, image_bytes=None, rounds=None):
        call = synchronised(call, device)
        call()
        peak = peak_bytes(call, device) / image_bytes if image_bytes else None
        benchmark.group = table
        if rounds:
            benchmark.pedantic(call, rounds=rounds)
        else:
            benchmark(call)
        if benchmark.stats:
            request.config.stash[RESULTS].append(Result(table, name, benchmark.stats.stats.median, peak))

    return run


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    results = config.stash[RESULTS]
    if not results:
        return
    machine = describe_machine()
    terminalreporter.section("median time, its ratio to the first row, and peak memory in float32 images")
    terminalreporter.line(", ".join(f"{key} {value}" for key, value in machine.items()))
    terminalreporter.line(format_tables(results))
    if path := config.getoption("--save"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"machine": machine, "results": [r._asdict() for r in results]}, indent=1) + "\n")
