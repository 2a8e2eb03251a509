"""report.html: one self-contained page, built from a run's tables and figures."""
