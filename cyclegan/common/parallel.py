"""Work on many files at once, on threads."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from .errors import UserError, raise_together

THREADS = min(8, os.cpu_count() or 1)


def run_ahead[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yields `work(item)` for each item in order, from threads that keep only a few results waiting."""
    with ThreadPoolExecutor(THREADS) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def with_progress[Item](items: Iterable[Item], title: str, count: int) -> Iterator[Item]:
    """Yields the items, under a progress bar if they take over a second and a terminal shows it."""
    yield from tqdm(items, title, count, leave=False, delay=1, disable=None)


def read_each[Result](
    read: Callable[[Path], Iterable[Result]], paths: list[Path], title: str, problems: list[UserError] | None = None
) -> Iterator[Result]:
    """Yields all that `read(path)` yields for each file, under a progress bar with this `title`.

    The errors of bad files are added to `problems`. Without that list, they are raised together at the end.
    """
    found = [] if problems is None else problems

    def attempt(path: Path) -> Iterator[Result | UserError]:
        try:
            yield from read(path)
        except UserError as error:
            yield error

    def start(path: Path) -> Iterator[Result | UserError]:
        """Threads read each file's first images. The rest of a stack is read when it is needed."""
        results = attempt(path)
        return itertools.chain([*itertools.islice(results, 2)], results)

    for result in itertools.chain.from_iterable(with_progress(run_ahead(start, paths), title, len(paths))):
        if isinstance(result, UserError):
            found.append(result)
        else:
            yield result
    if problems is None:
        raise_together(found)


def spread_over(count: int, most: int) -> list[int]:
    """Returns up to `most` indices that are spread evenly over `count` items."""
    return sorted({int((i + 0.5) * count / most) for i in range(most)}) if count else []
