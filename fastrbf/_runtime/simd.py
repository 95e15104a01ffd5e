"""A vector type for compiled code, so that kernels state their own vectorisation.

A `Vec` takes `+ - * /` and comparisons, with a scalar on either side. `load` and `store` clip at
the end of the last axis as a slice does, so loops need no remainder. Their `_whole` forms skip that
test, for the tightest loops. A *wide* vector spans four registers, which hides the latency of a
dependent chain.
"""

import math
import operator
import platform
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from .types import COMMON_CASES, COMMON_INDEX, Array

Vec: TypeAlias = Any

_features = config.CPU_FEATURES
if _features is None:
    _features = binding.get_host_cpu_features().flatten()
LANES = 8 if "+avx512f" in _features else 4
WIDE = 4 * LANES

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_X86 = platform.machine().lower() in ("x86_64", "amd64")


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    return aligned(np.zeros, shape, dtype)


def aligned(allocate: Any, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = allocate(size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


class VecType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vec{lanes}x{dtype}")


@register_model(VecType)
class _VecModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vec: VecType) -> None:
        element = manager.lookup(vec.dtype).get_value_type()
        super().__init__(manager, vec, ir.VectorType(element, vec.lanes))


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _I32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, lanes)(None))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vec: VecType) -> Any:
    if isinstance(given, VecType):
        return value
    return _broadcast(builder, context.cast(builder, value, given, vec.dtype), vec.lanes)


def _common(*operands: Any) -> Any:
    """The one vector type among vectors and scalars, or None."""
    vectors = {t for t in operands if not isinstance(t, types.Number)}
    only = vectors.pop() if len(vectors) == 1 else None
    return only if isinstance(only, VecType) else None


def _call(builder: Any, name: str, vector: Any, result: Any, args: list[Any]) -> Any:
    """Call the LLVM intrinsic `name`, whose braces take the suffix of the type `vector`."""
    name = name.format(f"v{vector.count}{vector.element.intrinsic_name}")
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _define(operators: list[Any], emit: Callable[..., Any], compares: bool = False) -> None:
    def result(a: Any, b: Any) -> Any:
        vec = _common(a, b)
        return VecType(types.boolean, vec.lanes) if vec and compares else vec

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vec = _common(*sig.args)
        pairs = zip(args, sig.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair, vec) for pair in pairs))

    for op in operators:
        type_callable(op)(lambda context: result)
        for pair in (VecType, VecType), (VecType, types.Number), (types.Number, VecType):
            lower_builtin(op, *pair)(lower)


_FUSE = ("contract",)
_define([operator.add, operator.iadd], lambda b, x, y: b.fadd(x, y, flags=_FUSE))
_define([operator.sub, operator.isub], lambda b, x, y: b.fsub(x, y, flags=_FUSE))
_define([operator.mul, operator.imul], lambda b, x, y: b.fmul(x, y, flags=_FUSE))
_define([operator.truediv], lambda b, x, y: b.fdiv(x, y))
_define([operator.lt], lambda b, x, y: b.fcmp_ordered("<", x, y), compares=True)
_define([operator.gt], lambda b, x, y: b.fcmp_ordered(">", x, y), compares=True)


def _verify(context: Any, builder: Any, fact: Any) -> None:
    if context.enable_boundscheck:
        with cgutils.if_unlikely(builder, builder.not_(fact)):
            context.call_conv.return_user_exc(builder, IndexError, ("false assumption",))


def _access(context: Any, builder: Any, sig: Any, args: Any, vec: VecType, clip: bool) -> Any:
    """Load a vector from `args[0][args[1]]` or, given a third argument, store that there."""
    array_type, index_type = sig.args[:2]
    value = args[2] if len(args) == 3 else None
    array = context.make_array(array_type)(context, builder, args[0])
    if isinstance(index_type, types.BaseTuple):
        given = zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    else:
        given = zip([args[1]], [index_type], strict=True)
    index = [context.cast(builder, i, kind, types.intp) for i, kind in given]
    pointer = cgutils.get_item_pointer(
        context, builder, array_type, array, index, boundscheck=context.enable_boundscheck
    )
    vector = context.get_value_type(vec)
    pointer = builder.bitcast(pointer, vector.as_pointer())
    left = builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])
    loaded = cgutils.alloca_once(builder, vector)
    whole = builder.icmp_signed(">=", left, left.type(vec.lanes))
    if not clip:
        _verify(context, builder, whole)
    with builder.if_else(whole if clip else cgutils.true_bit, likely=True) as (then, otherwise):
        with then:
            if value is None:
                builder.store(builder.load(pointer, align=1), loaded)
            else:
                builder.store(value, pointer, align=1)
        with otherwise:
            lane = ir.VectorType(_I32, vec.lanes)(list(range(vec.lanes)))
            limit = _broadcast(builder, builder.trunc(left, _I32), vec.lanes)
            where = [pointer, _I32(1), builder.icmp_signed("<", lane, limit)]
            if value is None:
                name = "llvm.masked.load.{}.p0"
                builder.store(_call(builder, name, vector, vector, [*where, vector(None)]), loaded)
            else:
                _call(builder, "llvm.masked.store.{}.p0", vector, ir.VoidType(), [value, *where])
    return builder.load(loaded) if value is None else context.get_dummy_value()


def _loader(lanes: int, clip: bool = True) -> Any:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        assert array.layout == "C"
        vec = VecType(array.dtype, lanes)
        return vec(array, index), lambda c, b, s, args: _access(c, b, s, args, vec, clip)

    return load


def _storer(clip: bool) -> Any:
    @intrinsic
    def store(_: Any, array: Any, index: Any, vec: Any) -> Any:
        assert array.layout == "C" and array.mutable and array.dtype == vec.dtype
        return types.none(array, index, vec), lambda c, b, s, a: _access(c, b, s, a, vec, clip)

    return store


def _splatter(lanes: int) -> Any:
    @intrinsic
    def splat(_: Any, value: Any) -> Any:
        return VecType(value, lanes)(value), lambda c, b, s, args: _broadcast(b, args[0], lanes)

    return splat


load, load_wide = _loader(LANES), _loader(WIDE)  # lanes past the end of the axis are zero
load_whole, store, store_whole = _loader(LANES, clip=False), _storer(True), _storer(False)
splat, splat_wide = _splatter(LANES), _splatter(WIDE)


@intrinsic
def load_like(_: Any, array: Any, index: Any, vec: Any) -> Any:
    """`load_whole`, as wide as `vec`."""
    assert array.layout == "C" and array.dtype == vec.dtype
    return vec(array, index, vec), lambda c, b, s, args: _access(c, b, s, args[:2], vec, False)


@intrinsic
def gather(_: Any, array: Any, i: Any) -> Any:
    """`array[:, i]` as a wide vector, zero past the end, for a matrix with any strides."""
    vec = VecType(array.dtype, WIDE)

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        matrix = context.make_array(array)(context, builder, args[0])
        down, across = cgutils.unpack_tuple(builder, matrix.strides)
        count = cgutils.unpack_tuple(builder, matrix.shape)[0]
        start = cgutils.pointer_add(builder, matrix.data, builder.mul(args[1], across))
        vector = context.get_value_type(vec)
        result = cgutils.alloca_once(builder, vector)
        whole = builder.icmp_signed(">=", count, _I64(WIDE))
        with builder.if_else(whole) as (then, otherwise):
            with then, builder.if_else(builder.icmp_signed("==", down, _I64(8))) as (dense, sparse):
                with dense:
                    pointer = builder.bitcast(start, vector.as_pointer())
                    builder.store(builder.load(pointer, align=1), result)
                with sparse:
                    value = vector(None)
                    for k in range(WIDE):
                        entry = cgutils.pointer_add(builder, start, builder.mul(down, _I64(k)))
                        value = builder.insert_element(value, builder.load(entry), _I32(k))
                    builder.store(value, result)
            with otherwise:
                builder.store(vector(None), result)
                with cgutils.for_range(builder, count) as loop:
                    entry = cgutils.pointer_add(builder, start, builder.mul(down, loop.index))
                    value = builder.insert_element(
                        builder.load(result), builder.load(entry), loop.index
                    )
                    builder.store(value, result)
        return builder.load(result)

    return vec(array, types.intp), lower


@intrinsic
def prefetch(_: Any, array: Any, entry: Any) -> Any:
    """Start to fetch a wide vector, `entry` entries into the array. It may lie past the end."""

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        start = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        for line in range(0, WIDE * array.dtype.bitwidth // 8, 64):
            builder.call(function, [builder.gep(start, [_I64(line)]), _I32(0), _I32(3), _I32(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), lower


@intrinsic
def assume(_: Any, fact: Any) -> Any:
    """Tell the compiler a fact, such as that rows are whole vectors and so need no clipping."""

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        _verify(context, builder, args[0])
        builder.assume(args[0])
        return context.get_dummy_value()

    return types.none(types.boolean), lower


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    vec = _common(a, b) or VecType(types.float64, mask.lanes)

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        chosen = _as_vector(context, builder, args[1], a, vec)
        return builder.select(args[0], chosen, _as_vector(context, builder, args[2], b, vec))

    return vec(mask, a, b), lower


def _elementwise(name: str) -> Any:
    @intrinsic
    def apply(_: Any, vec: Any) -> Any:
        return vec(vec), lambda c, b, s, args: _call(b, name, args[0].type, args[0].type, [*args])

    return apply


sqrt, absolute = _elementwise("llvm.sqrt.{}"), _elementwise("llvm.fabs.{}")


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` with one rounding, on every processor."""

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return _call(builder, "llvm.fma.{}", args[0].type, args[0].type, [*args])

    return a(a, b, c), lower


def switch(cases: list[Any]) -> Any:
    """The compiled function `(index, vec) -> cases[index](vec)`, for `@inline` functions."""

    @intrinsic
    def choose(typing: Any, index: Any, vec: Any) -> Any:
        index = index if index == COMMON_INDEX else types.intp
        needed = cases[:COMMON_CASES] if index == COMMON_INDEX else cases
        kinds = [typing.resolve_value_type(case) for case in needed]
        signatures = [typing.resolve_function_type(kind, (vec,), {}) for kind in kinds]

        def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            result = cgutils.alloca_once_value(builder, args[1])
            end = builder.append_basic_block()
            branch = builder.switch(args[0], end)
            for number, (kind, signature) in enumerate(zip(kinds, signatures, strict=True)):
                branch.add_case(number, block := builder.append_basic_block())
                builder.position_at_end(block)
                builder.store(context.get_function(kind, signature)(builder, [args[1]]), result)
                builder.branch(end)
            builder.position_at_end(end)
            return builder.load(result)

        return vec(index, vec), lower

    return choose


def _converter(dtype: Any, instruction: str) -> Any:
    @intrinsic
    def convert(_: Any, vec: Any) -> Any:
        to = VecType(dtype, vec.lanes)
        return to(vec), lambda c, b, s, a: getattr(b, instruction)(a[0], c.get_value_type(to))

    return convert


to_double, to_single = _converter(types.float64, "fpext"), _converter(types.float32, "fptrunc")


def _bitwise(instruction: str) -> Any:
    @intrinsic
    def apply(_: Any, vec: Any, number: Any) -> Any:
        def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            bits = builder.bitcast(args[0], ir.VectorType(_I64, vec.lanes))
            bits = getattr(builder, instruction)(bits, _broadcast(builder, args[1], vec.lanes))
            return builder.bitcast(bits, args[0].type)

        return vec(vec, types.int64), lower

    return apply


# Integer operations on the bit patterns of doubles.
bits_add, bits_and = _bitwise("add"), _bitwise("and_")
bits_left, bits_right = _bitwise("shl"), _bitwise("lshr")


def _shuffle(builder: Any, value: Any, lanes: range) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_I32, len(lanes))(list(lanes)))


@intrinsic
def reverse(_: Any, vec: Any) -> Any:
    return vec(vec), lambda c, b, s, args: _shuffle(b, args[0], range(vec.lanes)[::-1])


@intrinsic
def total(_: Any, vec: Any) -> Any:
    """The sum of the lanes."""

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        value = args[0]
        while (half := value.type.count // 2) > 0:
            low, high = range(half), range(half, 2 * half)
            value = builder.fadd(_shuffle(builder, value, low), _shuffle(builder, value, high))
        return builder.extract_element(value, _I32(0))

    return vec.dtype(vec), lower


def _control_word(builder: Any, name: str, value: Any) -> Any:
    slot = cgutils.alloca_once_value(builder, value)
    if _X86:  # other processors handle subnormal numbers at full speed
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])
    return builder.load(slot)


@intrinsic
def flush_subnormals(_: Any) -> Any:
    """Treat subnormal numbers as zero on this thread; pass the result to `restore_subnormals`."""

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        before = _control_word(builder, "llvm.x86.sse.stmxcsr", _I32(0))
        _control_word(builder, "llvm.x86.sse.ldmxcsr", builder.or_(before, _I32(0x8040)))
        return before

    return types.int32(), lower


@intrinsic
def restore_subnormals(_: Any, before: Any) -> Any:
    return before(before), lambda c, b, s, args: _control_word(b, "llvm.x86.sse.ldmxcsr", args[0])
