"""Turns folders into batches of crops."""
