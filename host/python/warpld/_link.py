"""Links, and the passes that take part in them."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from . import _native
from ._function import Function

if TYPE_CHECKING:
    from ._native import _Pass

Contents: TypeAlias = bytes | bytearray | memoryview
Input: TypeAlias = str | os.PathLike[str] | Contents | tuple[str, Contents | str]

# PTX is text whose first directive is `.version`.
_PTX = re.compile(rb"(?:\s|//[^\n]*\n|/\*.*?\*/)*\.version\s", re.DOTALL)


@dataclass(frozen=True)
class Pass:
    """A Python function that is called with each function of the code, and what it needs added first.

    `variables` gives the size in bytes of each new `__device__` variable, which starts as zeros. `inputs` are further
    files to link, and `hooks` names the device functions among them that the pass inserts calls of.
    """

    function: Callable[[Function], object]
    variables: Mapping[str, int] = field(default_factory=dict)
    inputs: Sequence[Input] = ()
    hooks: Sequence[str] = ()


AnyPass: TypeAlias = str | Pass | Callable[[Function], object]


def _sequence(items: Iterable[object], what: str) -> None:
    if isinstance(items, str | bytes | bytearray | os.PathLike):
        raise TypeError(f"{what} must be a list, even of one")


def read_inputs(inputs: Iterable[Input], stem: str) -> list[tuple[str, bytes]]:
    """The name and contents of each."""
    _sequence(inputs, "inputs")
    files = []
    for number, item in enumerate(inputs):
        if isinstance(item, tuple):
            name, given = item
        elif isinstance(item, os.PathLike) or (isinstance(item, str) and "\n" not in item):
            files.append((os.fspath(item), Path(item).read_bytes()))
            continue
        else:
            name, given = f"{stem}-{number}", item
        contents = given.encode() if isinstance(given, str) else memoryview(given).tobytes()
        if _PTX.match(contents):
            # NVRTC counts the NUL at the end of its PTX.
            name, contents = name.removesuffix(".ptx") + ".ptx", contents.rstrip(b"\0")
        files.append((name, contents))
    return files


def _row(name: str, given: Pass) -> "_Pass":
    def run(code: _native.Code) -> None:
        for number, mangled, source_name, is_kernel, is_added in code.functions():
            if not is_added and mangled not in given.hooks:
                given.function(Function(code, number, mangled, source_name, is_kernel))

    _sequence(given.hooks, "hooks")
    return name, run, list(given.variables.items()), read_inputs(given.inputs, name), list(given.hooks)


def pipeline_arguments(
    passes: Iterable[AnyPass], pipeline: str | os.PathLike[str] | None, arguments: Iterable[str]
) -> "tuple[list[str], list[_Pass]]":
    """The command's arguments for a pipeline, and the passes in it that are Python's."""
    _sequence(passes, "passes")
    _sequence(arguments, "arguments")
    words = list(arguments)
    if pipeline is not None:
        words += ["--pipeline", os.fspath(pipeline)]
    rows: list[_Pass] = []
    for item in passes:
        if isinstance(item, str):
            words += ["--pass", item]
            continue
        given = item if isinstance(item, Pass) else Pass(item)
        if not callable(given.function):
            raise TypeError(f"a pass is a name, a function or a Pass, and not {given.function!r}")
        plain_name = re.sub(r"[^A-Za-z0-9_]", "", getattr(given.function, "__name__", "pass"))
        name = f"python-{len(rows) + 1}-{plain_name}"
        words += ["--pass", name]
        rows.append(_row(name, given))
    return words, rows


def link(
    inputs: Iterable[Input],
    arch: str,
    *,
    passes: Iterable[AnyPass] = (),
    pipeline: str | os.PathLike[str] | None = None,
    arguments: Iterable[str] = (),
) -> bytes:
    """Links relocatable device code for `arch`, such as "sm_90", and returns the cubin.

    An input is a path, the bytes of a file, the text of PTX, or a pair of a name for messages and such contents.
    `arguments` are further options of the `warpld` command. An error raises `Error`, and a warning is a
    `WarpldWarning`.
    """
    words, rows = pipeline_arguments(passes, pipeline, arguments)
    return _native.link([f"--arch={arch}", *words], read_inputs(inputs, "input"), rows)
