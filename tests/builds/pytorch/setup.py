"""An extension of the files kernel.cu and library.cu in the working folder."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

flags = {"cxx": [], "nvcc": ["-rdc=true"]}
extension = CUDAExtension("smooth", ["kernel.cu", "library.cu"], dlink=True, extra_compile_args=flags)
setup(name="smooth", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
