"""One function's machine code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ._native import Code

Place = Literal["before", "after", "entry"]
_SCOREBOARDS = 6


@dataclass(frozen=True)
class Control:
    """An instruction's control field. As a string it is what a listing has."""

    stall: int
    stay: bool = False
    write: int | None = None
    read: int | None = None
    wait: tuple[int, ...] = ()

    def __str__(self) -> str:
        fields = [f"stall={self.stall}"]
        if self.stay:
            fields.append("stay")
        if self.write is not None:
            fields.append(f"write={self.write}")
        if self.read is not None:
            fields.append(f"read={self.read}")
        if self.wait:
            fields.append("wait=" + ",".join(map(str, self.wait)))
        return "{" + " ".join(fields) + "}"


@dataclass(frozen=True)
class Access:
    """One read or write of memory. `size` is in bytes for each thread, if the instruction says."""

    space: Literal["global", "shared", "local", "generic", "constant"]
    reads: bool
    writes: bool
    size: int | None


@dataclass(frozen=True)
class Instruction:
    """An instruction as it was when it was read. `target` is the index of the one that it branches to."""

    index: int
    text: str
    mnemonic: str
    modifiers: tuple[str, ...]
    guard: str | None
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    accesses: tuple[Access, ...]
    target: int | None
    control: Control
    word: int

    def __str__(self) -> str:
        return f"{self.text} ; {self.control}"


@dataclass(frozen=True)
class Block:
    """Instructions that run one after another. Other blocks go by their places in `Function.blocks`."""

    instructions: range
    successors: tuple[int, ...]
    predecessors: tuple[int, ...]


@dataclass(frozen=True)
class Dependence:
    """Why an instruction may not pass the one with the index `instruction`."""

    kind: Literal["register", "memory", "barrier", "control-flow", "unknown"]
    instruction: int
    register: str | None
    text: str

    def __str__(self) -> str:
        return self.text


class Call:
    """A call of a hook, to insert. An argument is a 32-bit number, "guard", "address", or a register such as "R4"."""

    def __init__(self, hook: str, *arguments: int | str) -> None:
        self.hook = hook
        self.arguments = arguments


class Function:
    """A kernel or device function of a `Cubin`, or the one that a pass is given.

    Each edit takes effect at once, so the indices of later instructions shift. One that is refused raises `Error`, and
    changes nothing.
    """

    def __init__(self, code: Code, number: int, name: str, source_name: str, is_kernel: bool) -> None:
        self._code = code
        self._number = number
        self.name = name
        self.source_name = source_name
        self.is_kernel = is_kernel

    def __repr__(self) -> str:
        return f"<warpld.Function {self.name}>"

    def __len__(self) -> int:
        return self._code.length(self._number)

    @property
    def arch(self) -> str:
        """Such as "sm_90"."""
        return f"sm_{self._code.arch()}"

    @property
    def registers(self) -> int:
        """The count that it declares, which rises when an edit needs more."""
        return self._code.registers(self._number)

    @property
    def instructions(self) -> list[Instruction]:
        """A new list each time. After an edit, its control fields are stale until the function is scheduled."""
        instructions = []
        for index, row in enumerate(self._code.instructions(self._number)):
            text, mnemonic, modifiers, guard, reads, writes, accesses, target, control, word = row
            stall, stay, write, read, wait = control
            waited = tuple(board for board in range(_SCOREBOARDS) if wait >> board & 1)
            instruction = Instruction(
                index=index,
                text=text,
                mnemonic=mnemonic,
                modifiers=tuple(modifiers),
                guard=guard,
                reads=tuple(reads),
                writes=tuple(writes),
                accesses=tuple(Access(*access) for access in accesses),
                target=target,
                control=Control(stall, stay, write, read, waited),
                word=word,
            )
            instructions.append(instruction)
        return instructions

    @property
    def blocks(self) -> list[Block]:
        """Its control-flow graph, in the code's order."""
        rows = self._code.blocks(self._number)
        return [Block(range(start, end), tuple(after), tuple(before)) for start, end, after, before in rows]

    def free_registers(self) -> list[list[str]]:
        """For each instruction, the registers and predicates that code inserted just before it may overwrite."""
        return self._code.free_registers(self._number)

    def listing(self) -> str:
        """Its text as `warpld disasm --exact` prints it, once it has been scheduled."""
        return self._code.listing(self._number)

    def dependences(self, index: int, to: int) -> list[Dependence]:
        """What keeps an instruction from moving to the index `to`, the nearest first. Empty if it may."""
        return [Dependence(*row) for row in self._code.dependences(self._number, index, to)]

    def places(self, index: int) -> range:
        """The indices that an instruction may move to, its own among them."""
        return range(*self._code.places(self._number, index))

    def move(self, index: int, to: int) -> None:
        """Moves an instruction so that it has the index `to`. `move(to, index)` undoes that."""
        self._code.move(self._number, index, to)

    def reorder(self, order: Sequence[int]) -> None:
        """Makes many moves at once. `order` has the present index of each instruction."""
        self._code.reorder(self._number, order)

    def insert(self, index: int, code: str | Call, place: Place = "before") -> None:
        """Inserts lines of a listing, or a call, at an instruction."""
        self.insert_all({index: code}, place)

    def insert_all(self, codes: Mapping[int, str | Call], place: Place = "before") -> None:
        """Inserts at many instructions, whose indices are all from before this call."""
        rows = [
            (index, place, (code.hook, list(code.arguments)) if isinstance(code, Call) else code)
            for index, code in codes.items()
        ]
        self._code.insert(self._number, rows)

    def replace(self, index: int, text: str) -> None:
        """Puts one instruction in the place of another."""
        self._code.replace(self._number, index, text)

    def remove(self, index: int) -> None:
        """Takes an instruction out."""
        self._code.remove(self._number, index)

    def reschedule(self) -> None:
        """Works out all control fields anew."""
        self._code.reschedule(self._number)

    def cycles(self) -> int:
        """The modelled cycles of one warp that runs each instruction once. They do not predict the time on a GPU."""
        return self._code.cycles(self._number)
