//! The hazard checker, on code written by hand.

use sass::{Control, Isa};
use warpld_tests::tools::toolkit_of;

use crate::sandbox::{SAMPLE, Sandbox};

#[test]
fn each_kind_of_hazard_is_found_and_its_cure_is_accepted() {
    let sandbox = Sandbox::new();
    // In each, ? stands for the first text in the faulty code, and for the second in the sound one.
    for (lines, [bad, good], finding) in [
        (
            "LDS R2, [R3] ; {stall=2 write=1}\nMOV R4, R2 ; {stall=1 ?}",
            ["", "wait=1"],
            "reads R2, which may still be being written by 'LDS R2, [R3]' at 0x0",
        ),
        (
            "LDS R2, [R3] ; {stall=2 write=1}\nMOV R2, R4 ; {stall=1 ?}",
            ["wait=2", "wait=1"],
            "writes R2, which may still be being written",
        ),
        (
            "STS [R3], R2 ; {stall=2 ?}\nMOV R2, R4 ; {stall=1 wait=0}",
            ["", "read=0"],
            "writes R2, which may still be being read",
        ),
        ("LDS R2, [R3] ; {stall=? write=1}\nMOV R4, R2 ; {stall=1 wait=1}", ["1", "2"], "waits too soon"),
        (
            "FADD R2, R3, R4 ; {stall=?}\nFMUL R5, R2, R2",
            ["3", "4"],
            "the stalls between them add up to 3, and 4 are needed",
        ),
        ("ISETP.NE.AND P0, PT, R2, RZ, PT ; {stall=?}\n@P0 EXIT", ["12", "13"], "reads P0 too soon"),
        (
            "MOV R4, R2 ; {stall=15 ?}\nLDS R2, [R3] ; {stall=2 write=1}\n@P0 BRA 0x0",
            ["", "wait=1"],
            "'MOV R4, R2' at 0x0 reads R2",
        ),
        ("@P0 LDS R2, [R3] ; {stall=2 write=1}\n@?0 MOV R2, RZ", ["P", "!P"], "writes R2"),
        (
            "LDS R2, [R3] ; {stall=2}\n? R4, [R3] ; {stall=2 write=1}\nMOV R5, R2 ; {stall=1 wait=1}",
            ["LDL", "LDS"],
            "needs a scoreboard",
        ),
        (
            "STS [R3], R2 ; {stall=2 read=0}\nRET.ABS.NODEC R20 0x0 ; {stall=5 ?}",
            ["", "wait=0"],
            "leaves the function",
        ),
        (
            "BAR.SYNC.DEFER_BLOCKING 0x0 ; {stall=?}\nLDS R2, [R3] ; {stall=2 write=1}",
            ["5", "6"],
            "issues too soon",
        ),
        (
            "F2F.F32.F64 R2, R4 ; {stall=2 write=1}\nMUFU.EX2 R2, R6 ; {stall=2 write=2 ?}",
            ["", "wait=1"],
            "writes R2, which may still be being written",
        ),
        (
            "STG.E desc[UR4][R4.64], R2 ; {stall=4 read=1}\nLDG.E R2, desc[UR4][R6.64] ; {stall=2 write=2 ?}",
            ["", "wait=1"],
            "writes R2, which may still be being read",
        ),
        (
            "UBLKCP.G.S [UR4], [UR6], UR7 ; {stall=12 read=1}\nEXIT ; {stall=5 ?}",
            ["", "wait=1"],
            "is in use by",
        ),
        ("LDS R2, [R3] ; {stall=?}\nMOV R4, R2", ["15", "0"], "needs a scoreboard"),
        ("FADD R2, R2?, R4 ; {stall=4 stay}\nFADD R5, R2, R4", [".reuse", ""], "old value of R2"),
    ] {
        sandbox.write_by_hand(&lines.replace('?', bad));
        let run = sandbox.warpld("verify hand.cubin");
        assert!(run.status == Some(255) && run.stderr.contains(finding), "{lines}\n{run:?}");
        sandbox.rewrite("hand.cubin --pipeline reschedule");
        sandbox.write_by_hand(&lines.replace('?', good));
        let run = sandbox.warpld("verify hand.cubin out.cubin");
        assert_eq!((run.status, &*run.stderr), (Some(0), ""), "{lines}");
    }
}

#[test]
fn a_hazard_from_an_edit_fails_the_link_and_names_the_line() {
    let sandbox = Sandbox::with_probe();
    sandbox.compile(
        "a",
        "-arch=sm_90 -lineinfo -rdc=true -cubin",
        "extern \"C\" __global__ void k(int* p) {\n  *p = *p * 3;\n}",
    );
    let load =
        sandbox.schedule_of("a.cubin", "k").iter().position(|(text, _)| text.starts_with("LDG")).unwrap();
    sandbox.script("code", &format!("control:k:{load}:2:7"));
    sandbox.refuse(
        "-arch sm_90 a.cubin --pipeline p.toml",
        255,
        &["hazard in 'k'", "LDG.E", "a.cu:2", "*p = *p * 3;"],
    );
    let unchecked = [b"disable = [\"verify\"]\n".to_vec(), sandbox.read("p.toml")].concat();
    sandbox.write("p.toml", unchecked);
    sandbox.link("-arch sm_90 a.cubin --pipeline p.toml");
    assert_eq!(sandbox.warpld("verify out.cubin").status, Some(255));
}

#[test]
fn it_reads_any_file_with_code_and_says_what_it_skips() {
    let sandbox = Sandbox::new();
    sandbox.link(&format!("{SAMPLE} --pass verify"));
    let run = sandbox.warpld("verify $CUDA/lib/libcudadevrt.a --arch sm_90");
    assert_eq!((run.status, &*run.stderr), (Some(0), ""));
    assert!(sandbox.warpld("verify kernel.cubin --arch sm_80").stderr.contains("has no such machine code"));
    sandbox.write_by_hand(".word 0x1");
    assert!(sandbox.warpld("verify hand.cubin").stderr.contains("1 function could not be checked"));
    assert!(sandbox.warpld("verify hand.cubin --remarks").stderr.contains("at 0x0 is not checked"));
}

#[test]
fn debug_code_that_drains_in_place_of_waiting_is_accepted() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "extern \"C\" __global__ void k(int* out) { *out += 1; }");
    sandbox.run(&format!("{}/bin/nvcc -arch=sm_90 -G -rdc=true -cubin k.cu", toolkit_of("13.5").display()));
    assert!(sandbox.schedule_of("k.cubin", "k").iter().all(|(_, control)| control.write.is_none()));
    let run = sandbox.warpld("verify k.cubin");
    assert_eq!((run.status, &*run.stderr), (Some(0), ""));
}

#[test]
fn a_missing_wait_for_a_warpgroup_is_found() {
    let sandbox = Sandbox::new();
    sandbox.compile_specimen("guards/accumulators", "-arch=sm_90a");
    let isa = Isa::of(90).unwrap();
    for replacement in ["NOP", "WARPGROUP.DEPBAR.LE gsb0, 0x1"] {
        let word = isa.assemble(replacement, 0).unwrap();
        sandbox.alter(
            "accumulators.cubin",
            "broken.cubin",
            |own| if own.has(".DEPBAR") { word } else { own.word },
        );
        let said = sandbox.warpld("verify broken.cubin").stderr;
        assert!(said.contains("hazard in 'tiles'") && said.contains("needs a WARPGROUP.DEPBAR"), "{said}");
    }
}

#[test]
fn hazards_past_the_limit_are_only_counted() {
    let sandbox = Sandbox::new();
    sandbox.compile_specimen("general", "-arch=sm_90");
    sandbox
        .alter("general.cubin", "broken.cubin", |own| Control { wait: 0, ..own.control() }.apply(own.word));
    let hazards = |flags: &str| {
        let said = sandbox.warpld(&format!("verify broken.cubin {flags}")).stderr;
        (said.lines().filter(|line| line.contains("error*")).map(String::from).collect::<Vec<_>>(), said)
    };
    let all = hazards("--error-limit 0").0;
    for threads in [1, 8] {
        let (shown, said) = hazards(&format!("--error-limit 5 --threads {threads}"));
        assert_eq!(shown, all[..5]);
        assert!(said.contains(&format!("{} more of 'verify.hazard' not shown", all.len() - 5)), "{said}");
    }
}
