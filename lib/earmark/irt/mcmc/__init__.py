"""Hamiltonian Monte Carlo for any compiled log density. Nothing here knows a model."""
