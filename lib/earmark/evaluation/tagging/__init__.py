"""Metrics, splits and baselines for taggers."""
