"""Turns rendered images into realistic infrared. Nothing is imported here, so that `--help` is quick."""
