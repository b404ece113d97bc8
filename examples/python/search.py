"""Searches for an order of a kernel's instructions that has fewer modelled cycles, and checks the result.

The cycles are a model of one warp. They say nothing certain about the time on a GPU.
"""

import random
from pathlib import Path

import numpy as np
import warpld

CANDIDATES = 3000
SIZE = 64


def multiply(cubin: warpld.Cubin) -> None:
    """Runs the kernel in the emulator, which also stops at any hazard. Small integers make the sums exact."""
    a, b, c = np.random.default_rng(0).integers(-9, 9, (3, SIZE, SIZE)).astype(np.float32)
    expected = np.clip(2 * a @ b + 3 * c, -999, 999)
    cubin.launch("product", grid=(SIZE // 32, SIZE // 32), block=(8, 8), arguments=[a, b, c, SIZE, 2.0, 3.0])
    np.testing.assert_array_equal(c, expected)


def search(cubin: warpld.Cubin) -> warpld.Cubin:
    """Tries random moves, and keeps each that is no worse."""
    chance = random.Random(0)
    kernel = cubin.function("product")
    kernel.reschedule()
    best = kernel.cycles()
    print(f"rescheduled: {best} modelled cycles")
    for _ in range(CANDIDATES):
        candidate = cubin.copy()
        kernel = candidate.function("product")
        index = chance.randrange(len(kernel))
        kernel.move(index, chance.choice(kernel.places(index)))
        if kernel.cycles() <= best:
            cubin, best = candidate, kernel.cycles()
    return cubin


def main() -> None:
    original = warpld.Cubin(Path(__file__).with_name("product.cubin"))
    print(f"as compiled: {original.function('product').cycles()} modelled cycles")
    tuned = search(original.copy())
    print(f"searched: {tuned.function('product').cycles()} modelled cycles")
    multiply(tuned)
    Path("tuned.cubin").write_bytes(tuned.to_bytes())
    print("tuned.cubin computes the right product")


if __name__ == "__main__":
    main()
