"""Instruments a Triton kernel so that it counts the bytes that it loads and stores, and runs it without a GPU."""

import numpy as np
import triton
import triton.language as tl
import warpld
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

BLOCK = 256
SIZE = 1000
WARPS = 4


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, size: tl.tensor, block: tl.constexpr) -> None:
    places = tl.program_id(0) * block + tl.arange(0, block)
    is_inside = places < size
    tl.store(out + places, tl.load(x + places, is_inside) + tl.load(y + places, is_inside), is_inside)


def count_bytes(function: warpld.Function) -> None:
    """Before each access of global memory, adds its size to `traffic[0]` for a load, or to `traffic[1]` for a store."""
    # The pair and the one register after it lie above all that the function uses.
    address = function.registers + function.registers % 2
    size = address + 2
    codes = {}
    for instruction in function.instructions:
        for access in instruction.accesses:
            if access.space == "global":
                codes[instruction.index] = f"""
                    ADDRESS R{address}, `(traffic + {4 * access.writes})
                    MOV R{size}, {access.size}
                    {instruction.guard or ""} REDG.E.ADD.STRONG.GPU [R{address}], R{size}"""
    function.insert_all(codes)


def main() -> None:
    signature = {"x": "*fp32", "y": "*fp32", "out": "*fp32", "size": "i32", "block": "constexpr"}
    source = ASTSource(add, signature, {"block": BLOCK})
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options={"num_warps": WARPS})
    cubin = warpld.Cubin(compiled.asm["cubin"]).rewrite([warpld.Pass(count_bytes, variables={"traffic": 8})])

    x, y = np.random.default_rng(0).random((2, SIZE), np.float32)
    out, traffic = np.zeros_like(x), np.zeros(2, np.uint32)
    # Triton gives each kernel two more parameters, for scratch memory that this one does not use.
    arguments = (x, y, out, SIZE, None, None)
    cubin.launch("add", triton.cdiv(SIZE, BLOCK), 32 * WARPS, arguments, variables={"traffic": traffic})
    np.testing.assert_array_equal(out, x + y)
    np.testing.assert_array_equal(traffic, [x.nbytes + y.nbytes, out.nbytes])
    print(f"add has loaded {traffic[0]} bytes and stored {traffic[1]}")


if __name__ == "__main__":
    main()
