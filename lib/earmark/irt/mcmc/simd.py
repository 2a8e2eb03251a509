"""SIMD arithmetic on vectors of sixteen float32 values, inside compiled code.

The likelihood's loops run over a few dozen states, too few for the compiler to vectorise well by itself. A `Vector`
takes +, -, * and / with another or with a scalar. LLVM maps these to the processor's vector instructions.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from earmark.utils.arrays import Floats
from earmark.utils.jit import njit_cached, njit_inline, njit_no_alloc

type Vector = Any

VECTOR_WIDTH = 16  # one AVX-512 register, which is also one 64-byte cache line
MIN_EXPONENT = -43.0  # The product of two such exponentials is still a normal float32; subnormal ones are slow.
_MANTISSA_BITS = 23  # of an IEEE 754 float32
_EXPONENT_BIAS = 127

_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_WIDTH)
_INT_VECTOR = ir.VectorType(ir.IntType(32), VECTOR_WIDTH)
_FIRST_LANE = ir.IntType(32)(0)
_intrinsic: Callable[..., Any] = extending.intrinsic


def _fit_polynomial(function: Callable[..., Any], degree: int, domain: tuple[float, float]) -> tuple[float, ...]:
    """Return the coefficients of the Chebyshev interpolant on `domain`, highest power first."""
    interpolant = np.polynomial.Chebyshev.interpolate(function, degree, domain)
    return tuple(interpolant.convert(kind=np.polynomial.Polynomial).coef[::-1])


# The lowest degrees that are accurate to single precision on these domains.
_EXP2_COEFFICIENTS = _fit_polynomial(np.exp2, 5, (-0.5, 0.5))
_LOG1P_COEFFICIENTS = _fit_polynomial(np.log1p, 8, (0, 1))


class _VectorType(types.Type):
    """numba's type of a `Vector`."""


_VECTOR = _VectorType("Vector")
extending.register_model(_VectorType)(
    lambda manager, numba_type: extending.models.PrimitiveModel(manager, numba_type, _FLOAT_VECTOR)
)


def _emit_broadcast(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    """Return a vector unchanged, and a scalar repeated in every lane."""
    if numba_type == _VECTOR:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    vector = builder.insert_element(_FLOAT_VECTOR(None), scalar, _FIRST_LANE)
    return builder.shuffle_vector(vector, vector, _INT_VECTOR(None))


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), right, left)


def _overload_binary(functions: list[Any], emit: Callable[..., Any]) -> None:
    """Let each of the binary `functions` take a vector on either side."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_emit_broadcast(context, builder, *pair) for pair in zip(values, signature.args, strict=True)]
        return emit(builder, *operands)

    for function in functions:
        extending.type_callable(function)(lambda _: lambda left, right: _VECTOR if _VECTOR in (left, right) else None)
        for operand_types in ((_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)):
            extending.lower_builtin(function, *operand_types)(lower)


def maximum(left: Vector, right: Vector) -> Vector:
    """Return the lane-wise maximum. A NaN in `left` propagates. Compiled code only."""


_overload_binary([operator.add, operator.iadd], ir.IRBuilder.fadd)
_overload_binary([operator.sub, operator.isub], ir.IRBuilder.fsub)
_overload_binary([operator.mul, operator.imul], ir.IRBuilder.fmul)
_overload_binary([operator.truediv], ir.IRBuilder.fdiv)
_overload_binary([maximum], _emit_maximum)


@_intrinsic
def broadcast(_: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    return _VECTOR(scalar), lambda context, builder, _, values: _emit_broadcast(context, builder, values[0], scalar)


def _emit_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return a vector pointer to the element of the array `values[0]` at the index tuple `values[1]`."""
    array_type, index_type = signature.args[:2]
    indices = cgutils.unpack_tuple(builder, values[1])
    indices = [context.cast(builder, *pair, types.intp) for pair in zip(indices, index_type, strict=True)]
    array = context.make_array(array_type)(context, builder, values[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, _FLOAT_VECTOR.as_pointer())


def _is_contiguous_float32(array_type: Any) -> bool:
    return bool(array_type.dtype == types.float32 and array_type.layout == "C")


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return the vector that starts at the tuple `index`. There is no bounds check: use `allocate_table`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, signature, values), align=4)

    if _is_contiguous_float32(array):
        return _VECTOR(array, index), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from the tuple `index` on. There is no bounds check: use `allocate_table`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _emit_pointer(context, builder, signature, values), align=4)

    if _is_contiguous_float32(array):
        return types.void(array, index, _VECTOR), emit


def _define_reduction(combine: Callable[..., Any]) -> Any:
    """Return an intrinsic that reduces a vector to a scalar by butterfly shuffles."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,) = values
        for distance in (8, 4, 2, 1):
            partners = _INT_VECTOR([lane ^ distance for lane in range(VECTOR_WIDTH)])
            vector = combine(builder, vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, _FIRST_LANE)

    return _intrinsic(lambda _, vector: (types.float32(_VECTOR), emit))


reduce_sum = _define_reduction(ir.IRBuilder.fadd)
reduce_max = _define_reduction(_emit_maximum)


def _make_int_constant(value: int) -> Any:
    return _INT_VECTOR([value] * VECTOR_WIDTH)


@_intrinsic
def _split_power_of_two(_: Any, exponent: Any) -> Any:
    """Return 2**round(exponent), written directly into a float's bits, and exponent - round(exponent)."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rint_type = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR])
        rint = cgutils.get_or_insert_function(builder.module, rint_type, f"llvm.rint.v{VECTOR_WIDTH}f32")
        rounded = builder.call(rint, values)
        biased = builder.add(builder.fptosi(rounded, _INT_VECTOR), _make_int_constant(_EXPONENT_BIAS))
        power = builder.bitcast(builder.shl(biased, _make_int_constant(_MANTISSA_BITS)), _FLOAT_VECTOR)
        return context.make_tuple(builder, signature.return_type, [power, builder.fsub(values[0], rounded)])

    return types.UniTuple(_VECTOR, 2)(_VECTOR), emit


@_intrinsic
def _split_exponent_mantissa(_: Any, positive: Any) -> Any:
    """Return e and m in [1, 2) such that `positive` is m * 2**e."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], _INT_VECTOR)
        shift = _make_int_constant(_MANTISSA_BITS)
        exponent = builder.sub(builder.lshr(bits, shift), _make_int_constant(_EXPONENT_BIAS))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOAT_VECTOR)
        return context.make_tuple(builder, signature.return_type, [builder.sitofp(exponent, _FLOAT_VECTOR), mantissa])

    return types.UniTuple(_VECTOR, 2)(_VECTOR), emit


@njit_inline
def _evaluate_polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    value = broadcast(coefficients[0])
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


@njit_inline
def exp(x: Vector) -> Vector:
    """Return exp(x) for x up to 80. Values below `MIN_EXPONENT` are clamped to it."""
    power, remainder = _split_power_of_two(maximum(x, MIN_EXPONENT) * np.log2(np.e))
    return power * _evaluate_polynomial(_EXP2_COEFFICIENTS, remainder)


@njit_inline
def log(x: Vector) -> Vector:
    """Return log(x) for positive, finite x."""
    exponent, mantissa = _split_exponent_mantissa(x)
    return exponent * np.log(2) + _evaluate_polynomial(_LOG1P_COEFFICIENTS, mantissa - 1)


@njit_inline
def log_sigmoid(x: Vector) -> Vector:
    """Return -max(-x, 0) - log1p(exp(-|x|)), which is accurate in both tails."""
    negative_part = maximum(0 - x, 0)
    return 0 - negative_part - _evaluate_polynomial(_LOG1P_COEFFICIENTS, exp(0 - x - 2 * negative_part))


@njit_no_alloc
def multiply_tables(left: Floats, right: Floats, product: Floats) -> None:
    """Fill `product` with `left[:len(product), :len(right)] @ right`. A BLAS call would dominate small fits."""
    for row in range(len(product)):
        for q in range(0, product.shape[1], VECTOR_WIDTH):
            sums = broadcast(0)
            for inner in range(len(right)):
                sums += load(right, (inner, q)) * left[row, inner]
            store(product, (row, q), sums)


@njit_cached
def allocate_table(row_count: int, column_count: int) -> Floats:
    """Return float32 zeros with each row padded to a multiple of `VECTOR_WIDTH`.

    The array is aligned to a cache line, since a load across two lines costs double.
    """
    width = (column_count + VECTOR_WIDTH - 1) // VECTOR_WIDTH * VECTOR_WIDTH
    buffer = np.zeros(row_count * width + VECTOR_WIDTH, np.float32)
    offset = -np.int64(buffer.ctypes.data // buffer.itemsize) % VECTOR_WIDTH
    return buffer[offset : offset + row_count * width].reshape(row_count, width)
