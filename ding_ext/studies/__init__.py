"""Sweeps over seeds and settings, their statistics, and the report."""
