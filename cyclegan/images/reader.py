"""Reads many files at once, in the same way for training, translation and evaluation."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from ..common.errors import UserError, raise_together
from .files import Image, Page, check_not_false_colour, read_pages, to_grey
from .ranges import Extent, extent_of

Item = TypeVar("Item")
Result = TypeVar("Result")
THREADS = min(8, os.cpu_count() or 1)


def run_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like map, on threads that keep only a few results waiting."""
    with ThreadPoolExecutor(THREADS) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def read_each(read: Callable[[Path], Result], paths: list[Path], title: str) -> Iterator[Result]:
    """Yields what can be read, with progress, and then raises one error for all that could not."""

    def attempt(path: Path) -> Result | UserError:
        try:
            return read(path)
        except UserError as error:
            return error

    problems = []
    for result in tqdm(run_ahead(attempt, paths), title, len(paths), leave=False, delay=1, unit="file"):
        if isinstance(result, UserError):
            problems.append(result)
        else:
            yield result
    raise_together(problems)


@dataclass(frozen=True)
class Reader:
    keeps_colour: bool = False
    refuses_colour: bool = False  # as infrared does

    def read(self, path: Path) -> list[tuple[Extent, Image]]:
        found = []
        for page, image in read_pages(path).items():
            if self.refuses_colour:
                check_not_false_colour(image, page)
            image = self.with_channels(image)
            found.append((extent_of(image, page), image))
        return found

    def read_page(self, page: Page) -> Image:
        """Of a file that `read` has checked."""
        return self.with_channels(read_pages(*page)[page])

    def with_channels(self, image: Image) -> Image:
        return image if self.keeps_colour else to_grey(image)

    def read_all(self, paths: list[Path], title: str) -> Iterator[tuple[Extent, Image]]:
        for pages in read_each(self.read, paths, title):
            yield from pages
