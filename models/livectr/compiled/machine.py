"""Processor instructions that Numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from livectr.compiled.lanes import address

_I32, _I64, _I128 = ir.IntType(32), ir.IntType(64), ir.IntType(128)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, index)`: start to fetch a flat index into the second-level cache. Any index is harmless."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        data = context.make_array(sig.args[0])(context, builder, args[0]).data
        line = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [line.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [line, _I32(0), _I32(2), _I32(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), emit


def _word(_: Any, array: Any, index: Any) -> Any:
    """`word(data, index)`: eight bytes as one little-endian integer."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        start = address(context, builder, sig.args[0], args[0], args[1], 8)
        return builder.load(builder.bitcast(start, _I64.as_pointer()), align=1)

    return types.int64(array, types.int64), emit


def _fold(_: Any, a: Any, b: Any) -> Any:
    """`fold(a, b)`: the two halves of the 128-bit product, xored. Every input bit reaches every output bit."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        product = builder.mul(builder.zext(args[0], _I128), builder.zext(args[1], _I128))
        return builder.trunc(builder.xor(product, builder.lshr(product, _I128(64))), _I64)

    return types.int64(types.int64, types.int64), emit


def _at(_: Any, array: Any, index: Any) -> Any:
    """`at(array, index)`: the item at a flat index, an integer as int64, with no test for a negative index."""
    result = types.int64 if isinstance(array.dtype, types.Integer) else array.dtype

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        item = builder.load(address(context, builder, sig.args[0], args[0], args[1], 1))
        return context.cast(builder, item, array.dtype, result)

    return result(array, types.int64), emit


def _put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`put(array, index, value)`: the reverse of `at`."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        item = context.cast(builder, args[2], sig.args[2], array.dtype)
        builder.store(item, address(context, builder, sig.args[0], args[0], args[1], 1))
        return context.get_dummy_value()

    return types.void(array, types.int64, value), emit


prefetch, word, fold, at, put = map(intrinsic, (_prefetch, _word, _fold, _at, _put))
