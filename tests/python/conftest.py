import os
import subprocess
from pathlib import Path

import pytest
import warpld

ROOT = Path(__file__).parents[2]
KERNELS = """
#include <cassert>
#include <cstdio>
__constant__ int bias;
extern "C" __global__ void reverse(int* data, int factor) {
    __shared__ int tile[32];
    tile[threadIdx.x] = data[threadIdx.x] * factor + bias;
    __syncthreads();
    data[threadIdx.x] = tile[31 - threadIdx.x];
}
__global__ void talk(double number, short small) { printf("%g %d", number, small); assert(small < 100); }
"""
HOOK = """
__device__ unsigned long long total;
extern "C" __device__ void note(unsigned weight, unsigned runs) { atomicAdd(&total, weight * runs); }
"""


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A folder with whole.cubin, part.cubin, part.ptx and hook.cubin."""
    folder = tmp_path_factory.mktemp("built")
    (folder / "kernels.cu").write_text(KERNELS)
    (folder / "hook.cu").write_text(HOOK)
    nvcc = Path(os.environ["CUDA_HOME"], "bin/nvcc")
    for line in [
        "kernels.cu -cubin -o whole.cubin",
        "kernels.cu -rdc=true -ptx -o part.ptx",
        "part.ptx -rdc=true -cubin -o part.cubin",
        "hook.cu -rdc=true -cubin -o hook.cubin",
    ]:
        subprocess.run([nvcc, "-arch=sm_90", *line.split()], cwd=folder, check=True)
    return folder


@pytest.fixture
def cubin(built):
    return warpld.Cubin(built / "whole.cubin")


@pytest.fixture(scope="session")
def root():
    return ROOT
