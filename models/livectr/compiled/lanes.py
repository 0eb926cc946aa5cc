"""`Lanes`: a few numbers in one SIMD register, with the arithmetic of a plain number.

Numba vectorises only long loops, and ours are one table row long. With this type a kernel is written once, as its
equation, and runs on a whole row: four variants of a model, or eight latent factors. A scalar operand is repeated in
every lane, and a comparison gives a mask for `where` and `first`. It exists in compiled code only.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

Lanes: TypeAlias = Any
_I32 = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}x{width})")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.width))


def _operation(result: Callable[..., Any], arity: int) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic. `result` maps argument types to its type; `emit(context, builder, signature, *args)`."""

    def define(emit: Callable[..., Any]) -> Any:
        def typed(*args: Any) -> Any:
            return result(*args)(*args), lambda context, builder, sig, values: emit(context, builder, sig, *values)

        typers = {
            1: lambda _, a: typed(a),
            2: lambda _, a, b: typed(a, b),
            3: lambda _, a, b, c: typed(a, b, c),
        }
        return intrinsic(prefer_literal=True)(typers[arity])

    return define


def _among(*args: Any) -> Any:
    return next((arg for arg in args if isinstance(arg, _LanesType)), None)


def _spread(context: Any, builder: Any, value: Any, source: Any, lanes: _LanesType) -> Any:
    if isinstance(source, _LanesType):
        return value
    blank = context.get_value_type(lanes)(ir.Undefined)
    one = builder.insert_element(blank, context.cast(builder, value, source, lanes.dtype), _I32(0))
    return builder.shuffle_vector(one, blank, ir.VectorType(_I32, lanes.width)(None))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    vector = args[-1].type
    element = {"float": "f32", "double": "f64"}[str(vector.element)]
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{vector.count}{element}")
    return builder.call(function, args)


def address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int) -> Any:
    """Emit the address of `count` items from a flat index, checked when Numba's bounds checks are on."""
    array = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for item in (index, builder.add(index, index.type(count - 1))):
            cgutils.do_boundscheck(context, builder, item, array.nitems)
    return builder.gep(array.data, [index])


def _pointer(context: Any, builder: Any, sig: Any, array: Any, index: Any, lanes: _LanesType) -> Any:
    start = address(context, builder, sig.args[0], array, index, lanes.width)
    return builder.bitcast(start, context.get_value_type(lanes).as_pointer())


@_operation(lambda value, width: _LanesType(types.unliteral(value), width.literal_value), 2)
def lanes(context: Any, builder: Any, sig: Any, value: Any, width: Any) -> Any:
    """`lanes(value, width)`: the value in each of a constant number of lanes."""
    return _spread(context, builder, value, sig.args[0], sig.return_type)


@_operation(lambda value, like: like, 2)
def repeat(context: Any, builder: Any, sig: Any, value: Any, like: Any) -> Any:
    """`repeat(value, like)`: the value in each lane, with the type of `like`."""
    return _spread(context, builder, value, sig.args[0], sig.return_type)


@_operation(lambda array, index, like: _LanesType(array.dtype, like.width), 3)
def load(context: Any, builder: Any, sig: Any, array: Any, index: Any, like: Any) -> Any:
    """`load(array, index, like)`: as many items as `like` has lanes, from a flat index of a contiguous array."""
    return builder.load(_pointer(context, builder, sig, array, index, sig.return_type), align=1)


@_operation(lambda array, index, value: types.void if array.dtype == value.dtype else None, 3)
def store(context: Any, builder: Any, sig: Any, array: Any, index: Any, value: Any) -> Any:
    """`store(array, index, value)`: the reverse of `load`."""
    builder.store(value, _pointer(context, builder, sig, array, index, sig.args[2]), align=1)
    return context.get_dummy_value()


@_operation(lambda mask, a, b: _among(a, b), 3)
def where(context: Any, builder: Any, sig: Any, mask: Any, a: Any, b: Any) -> Any:
    """`where(mask, a, b)`: `a` in the lanes where the mask holds, and `b` in the others."""
    a, b = (_spread(context, builder, v, t, sig.return_type) for v, t in zip((a, b), sig.args[1:], strict=True))
    return builder.select(mask, a, b)


@_operation(lambda mask: types.int64, 1)
def first(context: Any, builder: Any, sig: Any, mask: Any) -> Any:
    """`first(mask)`: the first lane where the mask holds, or the number of lanes if none does."""
    bits = builder.bitcast(mask, ir.IntType(sig.args[0].width))
    return builder.zext(builder.cttz(bits, cgutils.false_bit), ir.IntType(64))


@_operation(lambda value: value.dtype, 1)
def total(context: Any, builder: Any, sig: Any, value: Any) -> Any:
    """`total(value)`: the sum of a power-of-two number of float lanes, added pairwise."""
    while (half := value.type.count // 2) > 0:
        low, high = (ir.VectorType(_I32, half)(list(range(start, start + half))) for start in (0, half))
        value = builder.fadd(builder.shuffle_vector(value, value, low), builder.shuffle_vector(value, value, high))
    return builder.extract_element(value, _I32(0))


@_operation(lambda value: _LanesType(types.float64, value.width), 1)
def wide(context: Any, builder: Any, sig: Any, value: Any) -> Any:
    """`wide(value)`: float32 lanes as float64."""
    return builder.fpext(value, context.get_value_type(sig.return_type))


@_operation(lambda value: _LanesType(types.float32, value.width), 1)
def narrow(context: Any, builder: Any, sig: Any, value: Any) -> Any:
    """`narrow(value)`: float64 lanes as float32."""
    return builder.fptrunc(value, context.get_value_type(sig.return_type))


def _function(name: str) -> Any:
    return _operation(_among, 1)(lambda context, builder, sig, value: _call(builder, name, value.type, value))


sqrt, exp, magnitude = _function("sqrt"), _function("exp"), _function("fabs")


def _binary(emit: Callable[[Any, bool, Any, Any], Any], *operators: Any, mask: bool = False) -> Any:
    def result(a: Any, b: Any) -> Any:
        return _LanesType(types.boolean, _among(a, b).width) if mask else _among(a, b)

    @_operation(result, 2)
    def operation(context: Any, builder: Any, sig: Any, *values: Any) -> Any:
        lanes = _among(*sig.args)
        a, b = (_spread(context, builder, v, t, lanes) for v, t in zip(values, sig.args, strict=True))
        return emit(builder, isinstance(lanes.dtype, types.Float), a, b)

    for symbol in operators:
        overload(symbol, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: operation(a, b)) if _among(a, b) else None
        )
    return operation


def _comparison(symbol: str) -> Callable[[Any, bool, Any, Any], Any]:
    return lambda ops, real, a, b: ops.fcmp_ordered(symbol, a, b) if real else ops.icmp_signed(symbol, a, b)


_binary(lambda ops, real, a, b: ops.fadd(a, b) if real else ops.add(a, b), operator.add, operator.iadd)
_binary(lambda ops, real, a, b: ops.fsub(a, b), operator.sub, operator.isub)
_binary(lambda ops, real, a, b: ops.fmul(a, b) if real else ops.mul(a, b), operator.mul, operator.imul)
_binary(lambda ops, real, a, b: ops.fdiv(a, b), operator.truediv)
_binary(lambda ops, real, a, b: ops.ashr(a, b), operator.rshift)
_binary(lambda ops, real, a, b: ops.or_(a, b), operator.or_)
_binary(lambda ops, real, a, b: ops.and_(a, b), operator.and_)
for _symbol, _operator in {"<": operator.lt, ">": operator.gt, "==": operator.eq, "!=": operator.ne}.items():
    _binary(_comparison(_symbol), _operator, mask=True)
larger = _binary(lambda ops, real, a, b: ops.select(ops.fcmp_ordered(">", a, b), a, b))
smaller = _binary(lambda ops, real, a, b: ops.select(ops.fcmp_ordered("<", a, b), a, b))
