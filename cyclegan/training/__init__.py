"""Runs, stops and resumes a training."""
