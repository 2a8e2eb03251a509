"""Metrics, splits, baselines and model comparison."""
