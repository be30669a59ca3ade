"""Limits on the size of images. Commands need them before they import OpenCV or torch."""

MAX_PIXELS = 2**27
DEFAULT_TILE = 1536  # a 1080p frame has fewer pixels than this, squared
