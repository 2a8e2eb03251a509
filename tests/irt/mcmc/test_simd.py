import numba
import numpy as np
from earmark.irt.mcmc import simd
from scipy.special import log_expit


@numba.njit
def apply_functions(x, results):
    for q in range(0, len(x), simd.VECTOR_WIDTH):
        vector = simd.load(x, (q,))
        simd.store(results, (0, q), simd.exp(vector))
        simd.store(results, (1, q), simd.log(simd.load(results, (0, q))))
        simd.store(results, (2, q), simd.log_sigmoid(vector))
    return simd.reduce_sum(vector), simd.reduce_max(vector)


def test_functions_are_accurate_to_single_precision():
    x = np.random.default_rng(0).uniform(-43, 80, 4096).astype(np.float32)
    results = simd.allocate_table(3, 4096)
    np.testing.assert_allclose(apply_functions(x, results), [x[-16:].sum(), x[-16:].max()], rtol=1e-6)
    np.testing.assert_allclose(results[0], np.exp(x.astype(float)), rtol=1e-5)
    np.testing.assert_allclose(results[1:], [x, log_expit(x.astype(float))], rtol=3e-7, atol=1e-6)


def test_exp_clamps_underflow_and_propagates_nan():
    results = simd.allocate_table(3, 16)
    apply_functions(np.resize(np.float32([-1e30, -np.inf, np.nan]), 16), results)
    np.testing.assert_allclose(results[0, :3], [np.exp(simd.MIN_EXPONENT)] * 2 + [np.nan], rtol=1e-5)


def test_tables_are_aligned_to_a_cache_line():
    assert all(simd.allocate_table(row_count, 5).ctypes.data % 64 == 0 for row_count in range(1, 9))
