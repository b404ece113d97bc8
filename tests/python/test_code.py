"""Reading and editing an open cubin."""

import random

import numpy as np
import pytest
import warpld


def index_of(function, mnemonic):
    return next(each.index for each in function.instructions if each.mnemonic == mnemonic)


def reversed_by(cubin):
    data = np.arange(32, dtype=np.int32)
    cubin.launch("reverse", 1, 32, [data, 3])
    return data[::-1].tolist()


def test_an_unedited_cubin_keeps_its_bytes(built, cubin):
    cubin.assemble("".join(function.listing() for function in cubin.functions))
    assert bytes(cubin) == bytes(cubin.copy()) == (built / "whole.cubin").read_bytes()


def test_instructions_and_blocks_describe_the_code(cubin):
    assert (cubin.arch, cubin.function("talk").name) == ("sm_90", "_Z4talkds")
    kernel = cubin.function("reverse")
    load = kernel.instructions[index_of(kernel, "LDG")]
    assert load.accesses == (warpld.Access("global", True, False, 4),)
    assert load.modifiers == (".E",) and len(load.writes) == 1 and load.control.write is not None
    assert f"/*{16 * load.index:04x}*/ {load}\n" in kernel.listing()
    talk = cubin.function("talk")
    assert [index for block in talk.blocks for index in block.instructions] == list(range(len(talk)))
    assert talk.blocks[0].successors == (1,) and talk.blocks[1].predecessors == (0,)
    with pytest.raises(KeyError, match=r"only: .*reverse"):
        cubin.function("revers")


def test_a_store_does_not_pass_a_barrier(built, cubin):
    kernel = cubin.function("reverse")
    store, barrier = index_of(kernel, "STS"), index_of(kernel, "BAR")
    assert ("barrier", barrier) in [(each.kind, each.instruction) for each in kernel.dependences(store, barrier)]
    assert kernel.dependences(store, 0)[0].register in kernel.instructions[store].reads
    with pytest.raises(warpld.Error, match="barrier") as refusal:
        kernel.move(store, barrier)
    assert refusal.value.code == "refused-edit"
    assert bytes(cubin) == (built / "whole.cubin").read_bytes()


def test_allowed_moves_keep_the_result(cubin):
    kernel, chance, moves = cubin.function("reverse"), random.Random(0), 0
    # There are enough steps for the cubin to move to fresh memory on the way.
    for _ in range(400):
        index = chance.randrange(len(kernel))
        places = kernel.places(index)
        assert places.start == 0 or kernel.dependences(index, places.start - 1)
        to = chance.choice(places)
        kernel.move(index, to)
        moves += to != index
    assert moves > 50 and reversed_by(cubin) == [3 * n for n in range(32)]


def test_edits_are_scheduled_and_copies_stay_apart(cubin):
    before, kernel = cubin.copy(), cubin.function("reverse")
    store = kernel.instructions[index_of(kernel, "STG")]
    value = store.text.split()[-1]
    kernel.insert(store.index, f"SPILL 0x0, {value}\nRESTORE R30, 0x0\nIADD3 {value}, R30, 0x5, RZ")
    assert reversed_by(cubin.copy().copy()) == [3 * n + 5 for n in range(32)]
    assert bytes(cubin.copy().copy()) == bytes(cubin)
    assert kernel.registers > 30 and kernel.cycles() > before.function("reverse").cycles()
    added = next(each.index for each in kernel.instructions if "0x5, RZ" in each.text)
    kernel.replace(added, f"IADD3 {value}, R30, 0x7, RZ")
    assert reversed_by(cubin) == [3 * n + 7 for n in range(32)]
    kernel.remove(added)
    assert reversed_by(cubin) == reversed_by(before) == [3 * n for n in range(32)]


def test_a_hazard_is_refused_until_it_is_mended(cubin):
    kernel = cubin.function("reverse")
    store = kernel.instructions[index_of(kernel, "STG")]
    kernel.replace(store.index, f"{store.text} ; {warpld.Control(stall=1)}")
    with pytest.raises(warpld.Error, match="hazard"):
        cubin.to_bytes()
    kernel.reschedule()
    assert reversed_by(cubin) == [3 * n for n in range(32)]


def test_bad_requests_name_their_cause(cubin):
    kernel = cubin.function("reverse")
    for request, phrase in [
        (lambda: kernel.insert(0, "NOP\nMOV R4, -0x1"), "<text>:2:9: operand 2"),
        (lambda: kernel.insert(0, "NOP", "inside"), "not 'inside'"),
        (lambda: kernel.replace(0, "NOP\nNOP"), "one instruction"),
        (lambda: kernel.move(0, 999), "no instruction 999"),
        (lambda: kernel.reorder([0, 0]), "each of the"),
        (lambda: warpld.Cubin(b"text"), "not a whole cubin"),
    ]:
        with pytest.raises(warpld.Error, match=phrase):
            request()
