"""Tests on the raw answers that decide which terms the default model needs."""
