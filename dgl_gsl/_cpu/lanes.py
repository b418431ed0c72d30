"""Vector registers for numba loops: up to `LANES` neighbouring numbers, handled as one value.

Left to itself, the compiler keeps a row's running sum in memory and treats a narrow row number by
number. With these, the sum stays in registers at any width. Arrays must be contiguous, an `offset`
counts from their first entry, and nothing past `count` entries is read or written.

The compiler must know the `size` of a vector, so it is an integer whose type has that many bits:
`LANES` itself, or what `lanes_for` gives. A loop is compiled once for each size that it meets.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 64
ONE_LINE = np.int8(8)  # the `size` with which `prefetch` asks for one line of the cache

# Callers never pass an intrinsic's first parameter, which its declared type fails to say.
intrinsic: Any = extending.intrinsic

_INT = ir.IntType(32)
_CACHE_LINE = 64
_REGISTER_BITS = 256
_NARROW = 32, 48


def lanes_for(width: int) -> np.integer:
    """The `size` for rows of this width. A narrow row would leave most registers idle."""
    return np.int8(8) if width <= 8 else np.int16(16) if width <= 16 else np.int64(LANES)


class _Lanes(types.Type):
    def __init__(self, dtype: Any, size: int) -> None:
        self.dtype, self.size = dtype, size
        super().__init__(f"Lanes({dtype}, {size})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.size))


@intrinsic
def zeros(_: Any, array: Any, size: Any) -> Any:
    """Zeros in the precision of `array`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _Lanes(array.dtype, size.bitwidth)(array, size), emit


@intrinsic
def entry(_: Any, array: Any, offset: Any) -> Any:
    """One number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments))

    return array.dtype(array, types.intp), emit


@intrinsic
def load(_: Any, array: Any, offset: Any, count: Any, size: Any) -> Any:
    """The lanes past `count` hold 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        start, count = _address(context, builder, array, *arguments[:2]), arguments[2]
        result = cgutils.alloca_once(builder, vector)
        for read, mask in _by_count(builder, count, vector.count):
            nothing = ir.Constant(ir.VectorType(vector.element, read), None)
            pointer = builder.bitcast(start, nothing.type.as_pointer())
            name = f"masked.load.{_suffix(array, read)}.p0"
            part = _call(builder, name, nothing.type, pointer, _INT(1), mask, nothing)
            builder.store(_resized(builder, part, vector.count), result)
        return builder.load(result)

    return _Lanes(array.dtype, size.bitwidth)(array, types.intp, types.intp, size), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, count: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = _address(context, builder, array, *arguments[:2])
        for size, mask in _by_count(builder, arguments[2], lanes.size):
            part = _resized(builder, arguments[3], size)
            operands = part, builder.bitcast(start, part.type.as_pointer()), _INT(1), mask
            _call(builder, f"masked.store.{_suffix(array, size)}.p0", ir.VoidType(), *operands)

    return types.void(array, types.intp, types.intp, lanes), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any, count: Any, size: Any) -> Any:
    """Start to fetch what `load` would read."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, start, count, _ = arguments
        last = builder.sub(count, count.type(1))
        for lane in range(0, size.bitwidth, 8 * _CACHE_LINE // array.dtype.bitwidth):
            lane = count.type(lane)
            offset = builder.select(builder.icmp_signed("<", lane, last), lane, last)
            pointer = _address(context, builder, array, data, builder.add(start, offset))
            pointer = builder.bitcast(pointer, cgutils.voidptr_t)
            _call(builder, "prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))

    return types.void(array, types.intp, types.intp, size), emit


@intrinsic
def add_product(_: Any, total: Any, lanes: Any, factor: Any) -> Any:
    """total + lanes · factor, where the factor is a number or lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        by = arguments[2] if factor == lanes else _repeated(builder, arguments[2], lanes.size)
        name = f"fmuladd.{_suffix(lanes, lanes.size)}"
        return _call(builder, name, by.type, arguments[1], by, arguments[0])

    return total(total, lanes, factor if factor == lanes else lanes.dtype), emit


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    """Σ left · right. It goes a register at a time, so that the products need none of their own."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size, number = (
            min(left.size, _REGISTER_BITS // left.dtype.bitwidth),
            arguments[0].type.element,
        )
        total, suffix = ir.Constant(ir.VectorType(number, size), None), _suffix(left, size)
        for first in range(0, left.size, size):
            parts = (_resized(builder, x, size, first) for x in arguments)
            total = _call(builder, f"fmuladd.{suffix}", total.type, *parts, total)
        name = f"vector.reduce.fadd.{suffix}"
        return _call(builder, name, number, number(0), total, fastmath=("reassoc", "nsz"))

    return left.dtype(left, right), emit


@intrinsic
def nonzero_bits(_: Any, lanes: Any) -> Any:
    """An integer whose bit k says that lane k is not 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_unordered("!=", arguments[0], ir.Constant(arguments[0].type, None))
        return builder.bitcast(flags, ir.IntType(LANES))

    return types.uint64(lanes), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.uint64), emit


def _address(context: Any, builder: Any, array: Any, value: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array)(context, builder, value).data, [offset])


def _repeated(builder: Any, number: Any, size: int) -> Any:
    vector = ir.Constant(ir.VectorType(number.type, size), None)
    vector = builder.insert_element(vector, number, _INT(0))
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, size), None))


def _resized(builder: Any, vector: Any, size: int, first: int = 0) -> Any:
    """Cut short, or filled up with zeros."""
    lanes = [min(lane, vector.type.count) for lane in range(first, first + size)]
    chosen = ir.Constant(ir.VectorType(_INT, size), lanes)
    return builder.shuffle_vector(vector, ir.Constant(vector.type, None), chosen)


def _by_count(builder: Any, count: Any, most: int) -> Iterator[tuple[int, Any]]:
    """A branch for each size of vector, with the mask of its first `count` lanes.

    Without AVX-512, each register of a masked access is slow, even where its mask is empty.
    """
    with ExitStack() as branches:

        def branch(applies: Any) -> Any:
            this, others = branches.enter_context(builder.if_else(applies))
            with this:
                yield
            branches.enter_context(others)

        for _ in branch(builder.icmp_signed(">=", count, count.type(most))):
            yield most, ir.Constant(ir.VectorType(ir.IntType(1), most), [1] * most)
        for size in _NARROW if most == LANES else ():
            for _ in branch(builder.icmp_signed("<=", count, count.type(size))):
                yield size, _first(builder, count, size)
        yield most, _first(builder, count, most)


def _first(builder: Any, count: Any, size: int) -> Any:
    lanes = ir.Constant(ir.VectorType(_INT, size), list(range(size)))
    return builder.icmp_signed("<", lanes, _repeated(builder, builder.trunc(count, _INT), size))


def _suffix(of: Any, size: int) -> str:
    return f"v{size}f{of.dtype.bitwidth}"


def _call(builder: Any, name: str, returns: Any, *operands: Any, **options: Any) -> Any:
    kind = ir.FunctionType(returns, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, operands, **options)
