"""Compiled likelihoods and priors, and the sampler targets built from them.

A function named `*_vjp` is the vector-Jacobian product of the function beside it: it turns the gradient of the log
density for that function's outputs into the gradient for its inputs.
"""
