"""Runs, stops and resumes a training."""

from .run import train

__all__ = ["train"]
