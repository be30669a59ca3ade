"""What the tests of runs share."""

import itertools

from cyclegan.training.step import Stepper


def after_step(monkeypatch, number, action):
    """Calls action(stepper) once that step is taken."""
    real_step, taken = Stepper.__call__, itertools.count(1)

    def step(self, *arguments):
        metrics = real_step(self, *arguments)
        if next(taken) == number:
            action(self)
        return metrics

    monkeypatch.setattr(Stepper, "__call__", step)
