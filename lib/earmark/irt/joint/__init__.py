"""Let correlated questions inform each other."""
