"""A thin layer over llvmlite's builder, so that a kernel reads like the loop it emits.

Python `for` unrolls while emitting; `with code.loop(...)` is a loop in the machine code. Every
scalar integer is widened to 64 bits when loaded and narrowed when stored.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

INT = ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()
_INDEX = ir.IntType(32)
CACHE_LINE = 64
_READ_DATA_TO_KEEP = (0, 3, 1)


def llvm_type(dtype: np.dtype, count: int | None = None) -> ir.Type:
    if dtype.kind == "f":
        element = ir.DoubleType() if dtype.itemsize == 8 else ir.FloatType()
    else:
        element = ir.IntType(8 * dtype.itemsize)
    return element if count is None else ir.VectorType(element, count)


def _is_float(kind: ir.Type) -> bool:
    return isinstance(getattr(kind, "element", kind), ir.DoubleType | ir.FloatType)


def _arithmetic(on_integers: str, on_floats: str = "") -> Callable[["Value", Any], "Value"]:
    def emit(self: "Value", other: Any) -> "Value":
        operation = getattr(self.builder, on_floats if _is_float(self.raw.type) else on_integers)
        return Value(self.builder, operation(self.raw, self.like(other)))

    return emit


def _comparison(operator: str) -> Callable[["Value", Any], "Value"]:
    def emit(self: "Value", other: Any) -> "Value":
        builder = self.builder
        compare = builder.fcmp_ordered if _is_float(self.raw.type) else builder.icmp_signed
        return Value(builder, compare(operator, self.raw, self.like(other)))

    return emit


class Value:
    """A scalar or a vector. Comparisons are signed, and false for NaN."""

    def __init__(self, builder: ir.IRBuilder, raw: ir.Value) -> None:
        self.builder, self.raw = builder, raw

    __add__ = _arithmetic("add", "fadd")
    __sub__ = _arithmetic("sub", "fsub")
    __mul__ = _arithmetic("mul", "fmul")
    __floordiv__ = _arithmetic("sdiv")
    __truediv__ = _arithmetic("", "fdiv")
    __and__ = _arithmetic("and_")
    __or__ = _arithmetic("or_")
    __xor__ = _arithmetic("xor")
    __rshift__ = _arithmetic("lshr")
    __lshift__ = _arithmetic("shl")
    __lt__ = _comparison("<")
    __gt__ = _comparison(">")
    equals = _comparison("==")
    differs = _comparison("!=")

    def like(self, other: Any) -> ir.Value:
        return other.raw if isinstance(other, Value) else ir.Constant(self.raw.type, other)

    def convert(self, instruction: str, kind: ir.Type) -> "Value":
        return Value(self.builder, getattr(self.builder, instruction)(self.raw, kind))

    def as_int(self) -> "Value":
        return self.convert("fptosi" if _is_float(self.raw.type) else "zext", INT)

    def is_nan(self) -> "Value":
        return Value(self.builder, self.builder.fcmp_unordered("uno", self.raw, self.raw))

    def is_below(self, other: "Value") -> "Value":
        """Without a sign."""
        return Value(self.builder, self.builder.icmp_unsigned("<", self.raw, other.raw))

    def choose(self, if_true: "Value", if_false: Any) -> "Value":
        chosen = self.builder.select(self.raw, if_true.raw, if_true.like(if_false))
        return Value(self.builder, chosen)

    def at_most(self, limit: Any) -> "Value":
        return (self < limit).choose(self, limit)

    def shuffle(self, order: Sequence[int], other: "Value | None" = None) -> "Value":
        """Pick elements of this vector, or of the other, whose positions follow this one's."""
        mask = ir.Constant(ir.VectorType(_INDEX, len(order)), list(order))
        return Value(self.builder, self.builder.shuffle_vector(self.raw, (other or self).raw, mask))

    def broadcast(self, count: int) -> "Value":
        empty = ir.Constant(ir.VectorType(self.raw.type, count), ir.Undefined)
        first = self.builder.insert_element(empty, self.raw, _INDEX(0))
        return Value(self.builder, first).shuffle([0] * count)


class Array:
    """Memory that holds elements of a NumPy dtype, which may be a record."""

    def __init__(self, builder: ir.IRBuilder, start: ir.Value, dtype: Any) -> None:
        self.builder, self.start, self.dtype = builder, start, np.dtype(dtype)

    def __add__(self, index: Value | int) -> "Array":
        return self._at_byte(index * self.dtype.itemsize, self.dtype)

    def __getitem__(self, index: Value | int) -> Value:
        value = (self + index).load()
        if self.dtype.kind == "f":
            return value
        return value.convert("sext" if self.dtype.kind == "i" else "zext", INT)

    def __setitem__(self, index: Value | int, value: Value) -> None:
        if self.dtype.kind != "f":
            value = value.convert("trunc", llvm_type(self.dtype))
        (self + index).store(value)

    @property
    def address(self) -> Value:
        return Value(self.builder, self.builder.ptrtoint(self.start, INT))

    def field(self, name: str) -> "Array":
        dtype, offset = (self.dtype.fields or {})[name][:2]
        return self._at_byte(offset, dtype)

    def get(self, name: str) -> Value:
        return self.field(name)[0]

    def put(self, **fields: Value) -> None:
        for name, value in fields.items():
            self.field(name)[0] = value

    def load(self, count: int | None = None) -> Value:
        """The first element at its own width, or a vector of the first `count`."""
        pointer = self.builder.bitcast(self.start, llvm_type(self.dtype, count).as_pointer())
        return Value(self.builder, self.builder.load(pointer, align=1))

    def gather(self, indexes: list[Value]) -> Value:
        """A vector, by plain loads."""
        raw = ir.Constant(llvm_type(self.dtype, len(indexes)), ir.Undefined)
        for lane, index in enumerate(indexes):
            raw = self.builder.insert_element(raw, (self + index).load().raw, _INDEX(lane))
        return Value(self.builder, raw)

    def store(self, value: Value) -> None:
        pointer = self.builder.bitcast(self.start, value.raw.type.as_pointer())
        self.builder.store(value.raw, pointer, align=1)

    def _at_byte(self, offset: Value | int, dtype: np.dtype) -> "Array":
        raw = offset.raw if isinstance(offset, Value) else INT(offset)
        return Array(self.builder, self.builder.gep(self.start, [raw]), dtype)


class Variable:
    """A value that changes in a loop. LLVM keeps it in a register."""

    def __init__(self, builder: ir.IRBuilder, initial: Value) -> None:
        self._builder = builder
        with builder.goto_entry_block():
            self._slot = builder.alloca(initial.raw.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        self._builder.store(value.raw, self._slot)


class Code:
    """One function being emitted. A parameter is `int`, or the dtype of an array."""

    def __init__(self, **parameters: Any) -> None:
        self.module = ir.Module()
        self.is_array = [kind is not int for kind in parameters.values()]
        kinds = [_BYTES if array else INT for array in self.is_array]
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), kinds), "kernel")
        entry, body = function.append_basic_block(), function.append_basic_block()
        self.builder = ir.IRBuilder(entry)
        self.builder.branch(body)
        self.builder.position_at_end(body)
        self.arguments: list[Any] = []
        for argument, kind in zip(function.args, parameters.values(), strict=True):
            if kind is int:
                self.arguments.append(Value(self.builder, argument))
            else:
                argument.add_attribute("noalias")
                self.arguments.append(Array(self.builder, argument, kind))

    def constant(self, number: float | list[int], kind: ir.Type = INT) -> Value:
        return Value(self.builder, ir.Constant(kind, number))

    def variable(self, initial: Value | int) -> Variable:
        return Variable(
            self.builder, self.constant(initial) if isinstance(initial, int) else initial
        )

    def scratch(self, dtype: Any, count: int) -> Array:
        """Reserve an array on the stack."""
        with self.builder.goto_entry_block():
            start = self.builder.alloca(llvm_type(np.dtype(dtype), count))
            start.align = CACHE_LINE
        return Array(self.builder, self.builder.bitcast(start, _BYTES), dtype)

    def array_at(self, address: Value, dtype: Any) -> Array:
        return Array(self.builder, address.convert("inttoptr", _BYTES).raw, dtype)

    def call(self, name: str, *arguments: Value) -> Value:
        """Call an LLVM intrinsic that returns the type of its first argument."""
        raws = [argument.raw for argument in arguments]
        kind = ir.FunctionType(raws[0].type, [raw.type for raw in raws])
        function = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        return Value(self.builder, self.builder.call(function, raws))

    def count(self, conditions: Value) -> Value:
        """Return how many of a vector's conditions hold."""
        bits = conditions.convert("bitcast", ir.IntType(conditions.raw.type.count))
        return self.call("llvm.ctpop.i64", bits.as_int())

    def prefetch(self, array: Array, count: Value) -> None:
        """Start to load `count` elements. They need not exist."""
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, *[_INDEX] * 3])
        name = "llvm.prefetch.p0"
        function = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        with self.loop(count, CACHE_LINE // array.dtype.itemsize) as first:
            self.builder.call(function, [(array + first).start, *map(_INDEX, _READ_DATA_TO_KEEP)])

    @contextmanager
    def loop_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, done = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().raw, body, done)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(done)

    @contextmanager
    def loop(self, stop: Value | int, step: int = 1) -> Iterator[Value]:
        counter = self.variable(0)
        with self.loop_while(lambda: counter.value < stop):
            yield counter.value
            counter.value += step

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.builder.if_then(condition.raw):
            yield

    def finish(self) -> "Code":
        self.builder.ret_void()
        return self
