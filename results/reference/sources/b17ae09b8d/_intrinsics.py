"""What Numba's CUDA dialect has no words for: inline PTX, 128-bit accesses and forced unrolling."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.cuda import types
from numba.cuda.extending import intrinsic

_CONSTRAINTS = {types.int16: "h", types.int32: "r", types.uint32: "r", types.int64: "l", types.float32: "f"}
_VECTOR = ir.VectorType(ir.IntType(32), 4)
_WORDS = types.UniTuple(types.uint32, 4)


def inline_ptx(text: str, result: Any, *parameters: Any, volatile: bool = False) -> Any:
    """A device function that is this PTX. $0 is its result, if it has one."""
    outputs = [] if result is types.void else ["=" + _CONSTRAINTS[result]]
    constraints = ",".join(outputs + [_CONSTRAINTS[parameter] for parameter in parameters])

    def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        values = [
            context.cast(builder, builder.extract_value(packed[0], index), given, parameter)
            for index, (given, parameter) in enumerate(zip(signature.args[0], parameters, strict=True))
        ]
        returned = context.get_value_type(result) if outputs else ir.VoidType()
        kind = ir.FunctionType(returned, [value.type for value in values])
        value = builder.asm(kind, text.replace('"', r"\22"), constraints, values, side_effect=volatile)
        return value if outputs else context.get_dummy_value()

    @intrinsic
    def instruction(typing_context: Any, *given: Any) -> Any:
        return result(types.StarArgTuple.from_types(given)), lower

    return instruction


def _vector_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [values[1]])


@intrinsic
def load_vector(typing_context: Any, array: Any, index: Any) -> Any:
    """The `index`th 16 bytes of an aligned array, as four words."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(_vector_pointer(context, builder, signature, values), align=16)
        return context.make_tuple(
            builder, _WORDS, [builder.extract_element(vector, ir.IntType(32)(k)) for k in range(4)]
        )

    return _WORDS(array, types.int64), lower


@intrinsic
def store_vector(typing_context: Any, array: Any, index: Any, words: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _VECTOR(ir.Undefined)
        for k in range(4):
            vector = builder.insert_element(vector, builder.extract_value(values[2], k), ir.IntType(32)(k))
        builder.store(vector, _vector_pointer(context, builder, signature, values), align=16)
        return context.get_dummy_value()

    return types.void(array, types.int64, _WORDS), lower


def unrolled(count: int, body: Callable[..., None]) -> Any:
    """A device function that calls `body(index, *arguments)` for each index, with no loop left to chance."""

    def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        given = tuple(signature.args[0])
        values = [builder.extract_value(packed[0], index) for index in range(len(given))]
        for index in range(count):
            arguments = [context.get_constant(types.int64, index), *values]
            context.compile_internal(builder, body, types.void(types.int64, *given), arguments)
        return context.get_dummy_value()

    @intrinsic
    def repeat(typing_context: Any, *given: Any) -> Any:
        return types.void(types.StarArgTuple.from_types(given)), lower

    return repeat


def inline_ptx_tuple(text: str, result: Any, *parameters: Any, volatile: bool = False) -> Any:
    """PTX with several results, as a UniTuple. They are the first operands."""
    constraints = ",".join(
        ["=" + _CONSTRAINTS[each] for each in result] + [_CONSTRAINTS[each] for each in parameters]
    )

    def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        given = context.cast(builder, packed[0], signature.args[0], types.Tuple(parameters))
        values = [builder.extract_value(given, index) for index in range(len(parameters))]
        returned = ir.LiteralStructType([context.get_value_type(each) for each in result])
        kind = ir.FunctionType(returned, [value.type for value in values])
        results = builder.asm(kind, text, constraints, values, side_effect=volatile)
        return context.make_tuple(
            builder, result, [builder.extract_value(results, index) for index in range(len(result))]
        )

    @intrinsic
    def instruction(typing_context: Any, *given: Any) -> Any:
        return result(types.StarArgTuple.from_types(given)), lower

    return instruction


def _vector_address(space: int, result: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _vector_pointer(context, builder, signature, values)
        in_space = builder.addrspacecast(pointer, _VECTOR.as_pointer(space))
        return builder.ptrtoint(in_space, context.get_value_type(result))

    @intrinsic
    def address(typing_context: Any, array: Any, index: Any) -> Any:
        return result(array, types.int64), lower

    return address


# The address of an array's `index`th 16 bytes, as PTX wants it for that memory space.
global_vector_address = _vector_address(1, types.int64)
shared_vector_address = _vector_address(3, types.uint32)
