"""Trains every preset, and reports which of the paper's claims hold."""
