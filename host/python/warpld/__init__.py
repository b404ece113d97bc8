"""Link CUDA device code, edit its machine code, and run it on the CPU.

The manual is docs/python.md in warpld's repository.
"""

from ._cubin import Cubin
from ._function import Access, Block, Call, Control, Dependence, Function, Instruction
from ._launch import Run
from ._link import Pass, link
from ._messages import Error, Message, WarpldWarning
from ._native import VERSION

__version__ = VERSION
__all__ = [
    "Access",
    "Block",
    "Call",
    "Control",
    "Cubin",
    "Dependence",
    "Error",
    "Function",
    "Instruction",
    "Message",
    "Pass",
    "Run",
    "WarpldWarning",
    "link",
]
