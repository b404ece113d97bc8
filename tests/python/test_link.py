"""Links, and Python functions as passes."""

import numpy as np
import pytest
import warpld


def test_paths_bytes_and_ptx_link_alike(built):
    expected = warpld.link([built / "part.cubin"], "sm_90")
    assert warpld.link([(built / "part.cubin").read_bytes()], "sm_90") == expected
    listing = warpld.Cubin(expected).function("reverse").listing()
    for ptx in [(built / "part.ptx").read_text(), (built / "part.ptx").read_bytes() + b"\0"]:
        assert warpld.Cubin(warpld.link([ptx], "sm_90")).function("reverse").listing() == listing


def test_diagnostics_become_an_exception_and_warnings(root):
    kernel, library = root / "sample/kernel.cubin", root / "sample/library.cubin"
    with pytest.raises(warpld.Error, match="blend") as failure:
        warpld.link([kernel], "sm_90")
    assert failure.value.code == "undefined-reference"
    with pytest.warns(warpld.WarpldWarning, match="unknown-symbol") as heard:
        warpld.link([kernel, library], "sm_90", arguments=["--why-live=absent"])
    assert heard[0].filename == __file__
    with pytest.raises(TypeError, match="must be a list"):
        warpld.link(kernel, "sm_90")


def before_stores(function, code):
    stores = [each for each in function.instructions if each.mnemonic in ("STS", "STG")]
    if function.name == "reverse":
        function.insert_all({each.index: code for each in stores})


def counted(cubin, name):
    data, count = np.arange(32, dtype=np.int32), np.zeros(1, np.uint64)
    cubin.launch("reverse", 1, 32, [data, 1], variables={name: count})
    assert data.tolist() == list(reversed(range(32)))
    return count[0]


def test_a_pass_can_add_a_variable_and_count_in_it(built):
    code = "ADDRESS R30, `(stores)\nMOV R32, 0x1\nREDG.E.ADD.STRONG.GPU [R30], R32"
    counter = warpld.Pass(lambda function: before_stores(function, code), variables={"stores": 8})
    linked = warpld.link([built / "part.cubin"], "sm_90", passes=["dce", counter], pipeline="reschedule")
    assert counted(warpld.Cubin(linked), "stores") == 2 * 32


def test_a_pass_can_call_a_hook(built):
    call = warpld.Call("note", 5, "guard")
    caller = warpld.Pass(lambda function: before_stores(function, call), inputs=[built / "hook.cubin"], hooks=["note"])
    linked = warpld.link([built / "part.cubin"], "sm_90", passes=[caller])
    assert counted(warpld.Cubin(linked), "total") == 5 * 2 * 32


def test_a_pass_works_on_a_finished_cubin(cubin):
    padded = cubin.rewrite([lambda function: function.insert(0, "NOP ; {stall=9}", "entry")])
    assert [str(function.instructions[0]) for function in padded.functions] == ["NOP ; {stall=9}"] * 2
    assert cubin.function("reverse").instructions[0].mnemonic != "NOP"


def test_an_exception_in_a_pass_comes_out_and_its_function_expires(built):
    kept = []

    def fail(function):
        kept.append(function)
        with pytest.raises(warpld.Error, match="no instruction FLY"):
            function.insert(0, "FLY")
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        warpld.link([built / "part.cubin"], "sm_90", passes=[fail])
    with pytest.raises(RuntimeError, match="until it returns"):
        kept[0].cycles()
