"""`pytest bench/ --benchmark` checks values, and times them with pytest-benchmark. This file adds peak memory."""

import json
from pathlib import Path

import pytest

from .measuring import Result, describe_machine, peak_bytes, synchronised

collect_ignore = ["figures.py"]  # it needs the results that a run saves
RESULTS = pytest.StashKey[list[Result]]()


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="run the benchmarks, which are otherwise skipped")
    parser.addoption("--large", action="store_true", help="also run the slowest ones")
    parser.addoption("--save", type=Path, metavar="FILE", help="write each median and peak to this JSON file")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.stash[RESULTS] = []
    config.addinivalue_line("markers", "large: runs only with --large")
    if not any(argument.startswith("--benchmark-") for argument in map(str, config.invocation_params.args)):
        vars(config.option).update(benchmark_columns=["median", "iqr", "rounds"], benchmark_max_time="0.4")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent) and not config.getoption("--benchmark"):
            item.add_marker(pytest.mark.skip(reason="pass --benchmark"))
        if item.get_closest_marker("large") and not config.getoption("--large"):
            item.add_marker(pytest.mark.skip(reason="pass --large"))


class Measure:
    """Times one row of a table."""

    def __init__(self, benchmark, results):
        self.benchmark, self.results = benchmark, results

    def __call__(self, table, name, call, device, pixels, peak=False):
        """For a call on images. Its peak memory is counted in float32 images."""
        self.benchmark.group, self.benchmark.name, call = table, name, synchronised(call, device)
        call()  # which may compile
        self.benchmark(call)
        images = peak_bytes(call, device) / (4 * pixels) if peak else None
        self.results.append(Result(table, name, self.benchmark.stats["median"], pixels, images, "images"))

    def slow(self, table, name, call, rounds, repeats=1):
        """For a call that does its work `repeats` times, waits for it, and returns its peak bytes or None."""
        self.benchmark.group = table if repeats == 1 else f"{table}, {repeats} times"
        self.benchmark.name = name
        peak = self.benchmark.pedantic(call, rounds=rounds)
        seconds = self.benchmark.stats["median"] / repeats
        self.results.append(Result(table, name, seconds, None, peak and peak / 2**30, "GiB"))


@pytest.fixture
def measure(request, benchmark):
    return Measure(benchmark, request.config.stash[RESULTS])


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    results = config.stash[RESULTS]
    if with_peaks := [result for result in results if result.peak]:
        terminalreporter.section("peak memory")
        for result in with_peaks:
            terminalreporter.line(f"{result.peak:8.2f} {result.peak_unit:8}{result.table}: {result.name}")
    if results and (path := config.getoption("--save")):
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = ",\n".join(json.dumps(result._asdict()) for result in results)
        path.write_text(f'{{"machine": {json.dumps(describe_machine())},\n"results": [\n{rows}\n]}}\n')
