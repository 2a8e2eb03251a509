"""Baselines, model comparison and label budgets for aggregation."""
