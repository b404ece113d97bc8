"""Kernels in the emulator."""

import importlib.util

import numpy as np
import pytest
import warpld


def test_arrays_scalars_and_variables_arrive(cubin):
    data = np.arange(32, dtype=np.int32).reshape(4, 8)
    run = cubin.launch("reverse", 1, (32, 1), [data, np.int32(-2)], variables={"bias": np.array([7], np.int32)})
    assert data.ravel().tolist() == [7 - 2 * n for n in reversed(range(32))]
    assert 0 < run.instructions < run.cycles
    assert cubin.launch("talk", 1, 1, [1.5, -3]).printed == "1.5 -3"


def test_a_fault_is_an_error_and_leaves_the_arrays(cubin):
    short = np.ones(8, np.int32)
    with pytest.raises(warpld.Error, match="allocation of 32 bytes") as fault:
        cubin.launch("reverse", 1, 32, [short, 2])
    assert fault.value.code == "kernel-fault" and short.tolist() == [1] * 8
    with pytest.raises(warpld.Error, match="small < 100"):
        cubin.launch("talk", 1, 1, [0.0, 100])


def test_arguments_that_do_not_fit_are_refused(cubin):
    data = np.arange(64, dtype=np.int32)
    frozen = data.copy()
    frozen.flags.writeable = False
    for block, arguments, phrase in [
        (32, [data], "takes 2 arguments"),
        (32, [data, np.int64(1)], "has 4 bytes"),
        (32, [data, 1 << 32], "does not fit"),
        (32, [data[::2], 1], "C-contiguous"),
        (32, [frozen, 1], "read-only"),
        (0, [data, 1], "positive"),
        ((64, 64), [data, 1], "4096 threads"),
    ]:
        with pytest.raises((TypeError, ValueError), match=phrase):
            cubin.launch("reverse", 1, block, arguments)


def test_the_search_example_lowers_the_cycles(root):
    specification = importlib.util.spec_from_file_location("search", root / "examples/python/search.py")
    example = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(example)
    example.CANDIDATES = 100
    start = warpld.Cubin(root / "examples/python/product.cubin")
    start.function("product").reschedule()
    tuned = example.search(start.copy())
    assert tuned.function("product").cycles() < start.function("product").cycles()
    example.multiply(tuned)
