"""Studies, run folders and the headless runner."""
