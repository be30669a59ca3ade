"""Translates images with a trained model."""

from .translator import Translator

__all__ = ["Translator"]
