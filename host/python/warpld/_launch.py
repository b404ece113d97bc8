"""Runs a kernel in the emulator."""

import operator
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ._native import Device

if TYPE_CHECKING:
    import numpy as np

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Argument: TypeAlias = "Array | np.generic | int | float | bytes | None"
Shape: TypeAlias = int | Sequence[int]

_POINTER_SIZE = 8
_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}


@dataclass(frozen=True)
class Run:
    """What a launch has executed. `cycles` is a model: the sum of the time that each warp would take alone."""

    instructions: int
    cycles: int
    printed: str


def _dimensions(shape: Shape, what: str) -> list[int]:
    sizes = [operator.index(size) for size in (shape if isinstance(shape, Sequence) else [shape])]
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise ValueError(f"the {what} must be one to three positive sizes, and not {shape}")
    return sizes + [1] * (3 - len(sizes))


class Launch:
    """One launch, and the arrays that it has a copy of."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._copies: list[tuple[Array, int]] = []

    def _copy_in(self, array: Array, address: int, what: str) -> None:
        if not array.flags.c_contiguous or array.dtype.hasobject or not array.dtype.isnative:
            raise ValueError(f"{what} must be a C-contiguous array of native numbers")
        self._device.write(address, array.tobytes())
        self._copies.append((array, address))

    def _address_of(self, array: Array, what: str) -> int:
        import numpy as np

        for other, address in self._copies:
            if (other.ctypes.data, other.nbytes) == (array.ctypes.data, array.nbytes) and array.flags.c_contiguous:
                return address
            if np.may_share_memory(array, other):
                raise ValueError(f"{what} overlaps another array in part, and each gets an allocation of its own")
        address = self._device.allocate(array.nbytes)
        self._copy_in(array, address, what)
        return address

    def _bytes_of(self, argument: Argument, size: int, what: str) -> bytes:
        # The module itself does not need NumPy.
        import numpy as np

        if isinstance(argument, np.ndarray):
            return self._address_of(argument, what).to_bytes(_POINTER_SIZE, "little")
        if isinstance(argument, np.generic):
            return argument.tobytes()
        if isinstance(argument, bytes):
            return argument
        if argument is None:
            return bytes(_POINTER_SIZE)
        if isinstance(argument, int):
            if not -(1 << 8 * size - 1) <= argument < 1 << 8 * size:
                raise ValueError(f"{what} is {argument}, which does not fit its {size} bytes")
            return argument.to_bytes(size, "little", signed=argument < 0)
        if isinstance(argument, float) and size in _FLOAT_FORMATS:
            return struct.pack(_FLOAT_FORMATS[size], argument)
        raise TypeError(f"{what} has {size} bytes, and cannot be a {type(argument).__name__}")

    def _parameters(self, kernel: str, arguments: Sequence[Argument]) -> bytes:
        places = self._device.parameters(kernel)
        if len(arguments) != len(places):
            sizes = [size for _, size in places]
            raise TypeError(f"'{kernel}' takes {len(places)} arguments, of sizes {sizes}, and not {len(arguments)}")
        parameters = bytearray(max((offset + size for offset, size in places), default=0))
        for number, (argument, (offset, size)) in enumerate(zip(arguments, places, strict=True)):
            what = f"argument {number} of '{kernel}'"
            value = self._bytes_of(argument, size, what)
            if len(value) != size:
                raise TypeError(f"{what} has {size} bytes, and this {type(argument).__name__} gives {len(value)}")
            parameters[offset : offset + size] = value
        return bytes(parameters)

    def set_variables(self, variables: Mapping[str, Array]) -> None:
        for name, array in variables.items():
            address, size = self._device.variable(name)
            if array.nbytes != size:
                raise ValueError(f"the variable '{name}' has {size} bytes, and its array {array.nbytes}")
            self._copy_in(array, address, f"the variable '{name}'")

    def run(self, kernel: str, grid: Shape, block: Shape, arguments: Sequence[Argument], shared: int) -> Run:
        parameters = self._parameters(kernel, arguments)
        run = Run(
            *self._device.launch(kernel, _dimensions(grid, "grid"), _dimensions(block, "block"), shared, parameters)
        )
        results = [(array, self._device.read(address, array.nbytes)) for array, address in self._copies]
        changed = [(array, result) for array, result in results if result != array.tobytes()]
        if not all(array.flags.writeable for array, _ in changed):
            raise ValueError(f"'{kernel}' has changed an array that is read-only")
        for array, result in changed:
            array.reshape(-1).view("u1").data[:] = result
        return run
