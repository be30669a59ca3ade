"""Measures how realistic generated infrared is. Everything here works on folders and on arrays."""

from .comparison import evaluate
from .of_run import evaluate_run
from .report import write_report
from .results import Evaluation
from .spectrum import FREQUENCIES, fit_line, radial_spectrum
from .verdict import Verdict, verdict_on

__all__ = [
    "FREQUENCIES",
    "Evaluation",
    "Verdict",
    "evaluate",
    "evaluate_run",
    "fit_line",
    "radial_spectrum",
    "verdict_on",
    "write_report",
]
