"""Work on many files at once, on threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from .errors import UserError, raise_together

Item = TypeVar("Item")
Result = TypeVar("Result")
THREADS = min(8, os.cpu_count() or 1)


def run_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yields `work(item)` for each item in order, from threads that keep only a few results waiting."""
    with ThreadPoolExecutor(THREADS) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def read_each(
    read: Callable[[Path], Result], paths: list[Path], title: str, problems: list[UserError] | None = None
) -> Iterator[Result]:
    """Yields `read(path)` for each file that can be read, under a progress bar with this `title`.

    The errors of the other files are added to `problems`. Without that list, they are raised together at the end.
    """

    def attempt(path: Path) -> Result | UserError:
        try:
            return read(path)
        except UserError as error:
            return error

    found = [] if problems is None else problems
    for result in tqdm(run_ahead(attempt, paths), title, len(paths), leave=False, delay=1, unit="file"):
        if isinstance(result, UserError):
            found.append(result)
        else:
            yield result
    if problems is None:
        raise_together(found)


def spread_over(count: int, most: int) -> list[int]:
    """Returns up to `most` indices that are spread evenly over `count` items."""
    return sorted({int((i + 0.5) * count / most) for i in range(most)}) if count else []
