"""How the package tells the user about a fault, or about something that it did."""

import warnings
from collections.abc import Sequence


class UserError(Exception):
    """A fault in what the user gave. Its message names the cause and the remedy, and commands print no traceback."""


class Note(UserWarning):
    """Something that the user should know, but that stops nothing."""


def note(text: str) -> None:
    """Tells the user `text` once, as a Python warning."""
    warnings.warn(text, Note, stacklevel=1)


def raise_together(problems: Sequence[object], most: int = 10) -> None:
    """Reports all faulty files at once, so that they need not be found one run at a time."""
    if len(problems) == 1:
        raise UserError(str(problems[0]))
    if problems:
        lines = [f"{len(problems)} files cannot be used:", *(f"  {problem}" for problem in problems[:most])]
        raise UserError("\n".join(lines + ["  ..."] * (len(problems) > most)))
