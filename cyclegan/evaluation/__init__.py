"""Measures how realistic generated infrared is. Everything here works on folders and on arrays."""

from .comparison import Evaluation, evaluate
from .report import write_report
from .spectrum import FREQUENCIES, fit_line, radial_spectrum

__all__ = ["FREQUENCIES", "Evaluation", "evaluate", "fit_line", "radial_spectrum", "write_report"]
