//! Code for an earlier GPU of the target's family.

use cubin::elf;
use warpld_tests::tools::NEWEST;

use crate::sandbox::{Sandbox, says, section};

const ARITHMETIC: &str =
    "extern \"C\" __global__ void real(double* p) { p[0] = p[1] * p[2] + p[3] * p[4] + p[5]; }
    extern \"C\" __global__ void whole(int* p, int n) { p[0] = min(p[1] + p[2], p[3]) + max(p[4], n); }
    extern \"C\" __global__ void plain(int* p) { p[0] = p[1]; }";
const FP64_OPCODES: [u128; 3] = [0x228, 0x229, 0x22b];

fn code(image: &[u8], function: &str) -> Vec<u128> {
    let contents =
        elf::File::parse(image).unwrap().contents(&section(image, &format!(".text.{function}"))).unwrap();
    sass::words(contents).collect()
}

/// For each FP64 instruction, whether it has a scoreboard for its result.
fn tracked(image: &[u8]) -> Vec<bool> {
    let words = code(image, "real").into_iter().filter(|word| FP64_OPCODES.contains(&(word & 0xfff)));
    words.map(|word| word >> 110 & 7 != 7).collect()
}

#[test]
fn code_for_sm_100_gets_the_scoreboards_that_nvlink_gives_it_for_sm_103() {
    let sandbox = Sandbox::new();
    sandbox.compile("code", "-arch=sm_100 -rdc=true -cubin", ARITHMETIC);
    let both = sandbox.compare("-arch sm_103 code.cubin");
    assert!(
        both.differences().iter().all(|line| line == "real: other instructions"),
        "{:?}",
        both.differences()
    );
    let (theirs, ours) = (both.nvlink.cubin.unwrap(), both.warpld.cubin.unwrap());
    assert_eq!(tracked(&ours), tracked(&theirs));
    assert_ne!(tracked(&ours), tracked(&sandbox.read("code.cubin")));
    assert_eq!(
        code(&ours, "plain"),
        code(&sandbox.read("code.cubin"), "plain"),
        "portable code stays as it is"
    );
    assert_eq!(sandbox.warpld("verify by-warpld.cubin").status, Some(0));
}

#[test]
fn a_partial_link_ports_code_too() {
    let sandbox = Sandbox::new();
    sandbox.compile("code", "-arch=sm_100 -rdc=true -cubin", ARITHMETIC);
    sandbox.link("-arch sm_103 code.cubin");
    let direct = tracked(&sandbox.read("out.cubin"));
    sandbox.link("-arch sm_103 -r code.cubin");
    assert_eq!(tracked(&sandbox.read("out.cubin")), direct);
}

#[test]
fn instructions_that_sm_107_lacks_are_replaced() {
    let sandbox = Sandbox::of_release(NEWEST);
    sandbox.compile("code", "-arch=sm_100 -rdc=true -cubin", ARITHMETIC);
    assert!(sandbox.run("nvdisasm code.cubin").contains("VIADDMNMX"));
    sandbox.link("-arch sm_107 code.cubin --binary-kind=sass");
    let listing = sandbox.run("nvdisasm out.cubin");
    assert!(listing.contains("sm_107") && listing.matches("VIMNMX.S32").count() == 2, "{listing}");
    assert_eq!(sandbox.warpld("verify out.cubin").status, Some(0));
}

#[test]
fn the_entry_is_the_one_that_nvlink_picks() {
    let choices = [
        ("elf100 ptx90", "103"),
        ("elf100 ptx100", "103"),
        ("elf100 ptx103", "103"),
        ("elf100a ptx90", "103"),
        ("elf100f elf100", "103"),
        ("elf100 elf103a", "103"),
        ("elf100 elf103a", "103a"),
        ("ptx103a ptx100", "103"),
        ("elf120a ptx120", "121"),
    ];
    for release in ["13.0", NEWEST] {
        let sandbox = Sandbox::of_release(release);
        for (entries, target) in choices {
            let mut line = String::from("fatbinary --create=all.fatbin -64 --device-c");
            for entry in entries.split(' ') {
                let (kind, arch) = entry.split_at(3);
                sandbox.assemble(entry, &format!("sm_{arch}"), &format!(".visible .global .u32 {entry}_;\n"));
                let extension = if kind == "elf" { "cubin" } else { "ptx" };
                line += &format!(" --image3=kind={kind},sm={arch},file={entry}.{extension}");
            }
            sandbox.run(&line);
            let both = sandbox.compare(&format!("-arch sm_{target} all.fatbin"));
            let picked = [both.nvlink, both.warpld].map(|linked| {
                let cubin = warpld_tests::equivalence::describe(&linked.cubin.unwrap()).unwrap();
                entries.split(' ').find(|entry| says(&cubin, ".symtab", &format!("{entry}_ ")))
            });
            assert!(
                picked[0].is_some() && picked[0] == picked[1],
                "{release}: {entries} for {target}: {picked:?}"
            );
        }
    }
}
