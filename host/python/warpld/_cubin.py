"""A finished cubin that is open for editing."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from . import _native
from ._function import Function
from ._launch import Argument, Array, Launch, Run, Shape
from ._link import AnyPass, Contents, pipeline_arguments


class Cubin:
    """The code in a cubin, which is given by its path or its bytes. The file itself is never changed."""

    def __init__(self, source: str | os.PathLike[str] | Contents) -> None:
        if isinstance(source, str | os.PathLike):
            self._name, image = os.fspath(source), Path(source).read_bytes()
        else:
            self._name, image = "<bytes>", memoryview(source).tobytes()
        self._code = _native.Code(self._name, image)

    def __repr__(self) -> str:
        return f"<warpld.Cubin {self._name} for {self.arch}>"

    @property
    def arch(self) -> str:
        """Such as "sm_90"."""
        return f"sm_{self._code.arch()}"

    @property
    def functions(self) -> list[Function]:
        """Its kernels and device functions."""
        return [Function(self._code, *row[:4]) for row in self._code.functions()]

    def function(self, name: str) -> Function:
        """The one with this name, either mangled or as the source has it without parameters."""
        functions = self.functions
        found = [each for each in functions if each.name == name] or [
            each for each in functions if each.source_name == name
        ]
        if len(found) == 1:
            return found[0]
        names = ", ".join(each.name for each in found or functions)
        if found:
            raise KeyError(f"several functions are named '{name}': {names}")
        raise KeyError(f"there is no function '{name}', only: {names}")

    def assemble(self, listing: str) -> None:
        """Gives the functions in the text of a listing that code, as `warpld asm` does."""
        self._code.assemble("<listing>", listing)

    def copy(self) -> "Cubin":
        """One that is edited apart from this."""
        copy = object.__new__(Cubin)
        copy._name, copy._code = self._name, self._code.copy()
        return copy

    __copy__ = copy

    def to_bytes(self) -> bytes:
        """The cubin with all edits. Edited functions are scheduled first, and a hazard in one raises `Error`."""
        return self._code.write()

    __bytes__ = to_bytes

    def rewrite(
        self,
        passes: Iterable[AnyPass] = (),
        *,
        pipeline: str | os.PathLike[str] | None = None,
        arguments: Iterable[str] = (),
    ) -> "Cubin":
        """A new cubin that has gone through passes, as with `warpld rewrite`."""
        words, rows = pipeline_arguments(passes, pipeline, arguments)
        return Cubin(_native.rewrite(words, self._name, self.to_bytes(), rows))

    def launch(
        self,
        kernel: str,
        grid: Shape,
        block: Shape,
        arguments: Sequence[Argument] = (),
        *,
        shared: int = 0,
        variables: Mapping[str, Array] | None = None,
        seed: int = 0,
        instruction_limit: int = 100_000_000,
    ) -> Run:
        """Runs a kernel in the emulator, on a fresh device. The NumPy arrays have its results afterwards.

        An array is passed as a pointer. The cubin knows only the size of each parameter, so an `int` or a `float` is
        passed as just that. `variables` gives arrays for `__device__` and `__constant__` variables, and `shared` the
        bytes of dynamic shared memory. A fault raises `Error`, and so does a block that goes past the limit.
        """
        name = self.function(kernel).name
        launch = Launch(_native.Device(self.to_bytes(), self._code.arch(), seed, instruction_limit))
        launch.set_variables(variables or {})
        return launch.run(name, grid, block, arguments, shared)
