"""Compiles a Triton kernel for the architecture in the first argument, such as 90, to the file in the second."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def add(x, y, out):
    places = tl.arange(0, 256)
    tl.store(out + places, tl.load(x + places) + tl.load(y + places))


source = ASTSource(add, {"x": "*fp32", "y": "*fp32", "out": "*fp32"})
compiled = triton.compile(source, target=GPUTarget("cuda", int(sys.argv[1]), 32))
Path(sys.argv[2]).write_bytes(compiled.asm["cubin"])
