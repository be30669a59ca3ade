"""Limits on the size of images. They stand apart because commands need them before they import torch."""

MAX_PIXELS = 2**27
DEFAULT_TILE = 1536  # a 1080p frame has fewer pixels than this, squared
SMALLEST_CROP = 24  # the PatchGAN gives no score for less
