//! `warpld disasm --exact`, `warpld asm`, and the dependences that moves are held to.

use warpld_tests::tools::{self, Run, project};

use super::TANGLE;
use crate::sandbox::Sandbox;

/// It has a barrier, a loop with a jump table, and a subroutine for the division.
const EXCHANGE: &str = r#"extern "C" __global__ void exchange(int* data, int* result, int rounds, float divisor) {
    __shared__ int tile[32];
    tile[threadIdx.x] = data[threadIdx.x] + threadIdx.x;
    __syncthreads();
    int value = tile[31 - threadIdx.x] * 1234;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round)
        asm volatile("{t: .branchtargets A, B, C; brx.idx %1, t; A: mul.lo.s32 %0, %0, 77; B: xor.b32 %0, %0, 0x555; C: }"
            : "+r"(value) : "r"(round % 3));
    result[threadIdx.x] = value + int(value / (divisor + 1e-40f) > 0);
}"#;
const LAUNCH: &str = "exchange 32 *1 *0 4 0";

impl Sandbox {
    fn exact_listing(&self, cubin: &str) -> String {
        tools::succeed(&mut self.command(&format!("disasm --exact {cubin}")))
    }

    /// Assembles `listing` into `in.cubin`, to give `out.cubin`.
    fn asm(&self, listing: impl AsRef<[u8]>, flags: &str) -> Run {
        self.write("k.sass", listing);
        let _ = std::fs::remove_file(self.path("out.cubin"));
        self.warpld(&format!("asm k.sass --into in.cubin -o out.cubin --suppress no-capsule {flags}"))
    }

    #[track_caller]
    fn assembled(&self, listing: impl AsRef<[u8]>, flags: &str) -> Vec<u8> {
        let run = self.asm(listing, flags);
        assert_eq!((run.status, &*run.stderr), (Some(0), ""));
        self.read("out.cubin")
    }

    #[track_caller]
    fn refuse_listing(&self, listing: impl AsRef<[u8]>, phrases: &[&str]) {
        let run = self.asm(listing, "");
        let is_told = phrases.iter().all(|phrase| run.stderr.contains(phrase));
        assert!(run.status != Some(0) && is_told && !self.path("out.cubin").exists(), "{}", run.stderr);
    }

    /// Compiles [`EXCHANGE`] to `in.cubin`, and returns its lines.
    fn exchange(&self, arch: u32) -> Vec<String> {
        self.compile("in", &format!("-arch=sm_{arch} -cubin -lineinfo"), EXCHANGE);
        self.exact_listing("in.cubin").lines().map(String::from).collect()
    }

    fn result_of(&self, cubin: &str, arch: u32) -> String {
        tools::succeed(&mut self.command(&format!("run --arch sm_{arch} ./launch {cubin} {LAUNCH}")))
    }
}

#[track_caller]
fn line_of(lines: &[String], phrase: &str) -> usize {
    lines.iter().position(|line| line.contains(phrase)).unwrap_or_else(|| panic!("no {phrase} in {lines:#?}"))
}

fn without_control(line: &str) -> String {
    line.split(';').next().unwrap().into()
}

#[test]
fn an_unedited_listing_gives_the_same_bytes() {
    let sandbox = Sandbox::new();
    for (name, flags) in [("general", "sm_80 -rdc=true"), ("tensor", "sm_90a"), ("tensor", "sm_100a")] {
        sandbox.run(&format!(
            "nvcc -w -arch={flags} -cubin {}/tests/sass/{name}.cu -o in.cubin",
            project().display()
        ));
        let listing = sandbox.exact_listing("in.cubin");
        assert!(!listing.contains(".word"), "{name} for {flags}");
        assert!(sandbox.assembled(&listing, "") == sandbox.read("in.cubin"), "{name} for {flags}");
    }
}

#[test]
fn the_bits_come_from_the_listing() {
    let sandbox = Sandbox::new();
    sandbox.compile("in", "-arch=sm_80 -cubin", EXCHANGE);
    let (original, listing) = (sandbox.read("in.cubin"), sandbox.exact_listing("in.cubin"));
    let other =
        listing.replace("desc=UR4", "desc=UR8").replace("0x4d2", "0x4d3").replace("stall=2 ", "stall=3 ");
    sandbox.write("in.cubin", sandbox.assembled(&other, ""));
    assert_eq!(sandbox.exact_listing("in.cubin"), other);
    assert!(sandbox.assembled(&listing, "") == original);
}

#[test]
fn the_way_it_was_saved_does_not_matter() {
    let sandbox = Sandbox::new();
    sandbox.compile("in", "-arch=sm_80 -rdc=true -cubin", TANGLE);
    let listing = sandbox.exact_listing("in.cubin").replacen("stall=1 ", "stall=9 ", 1);
    let expected = sandbox.assembled(&listing, "");
    assert!(expected != sandbox.read("in.cubin"));
    let without_addresses: Vec<_> = listing.lines().map(|line| line.rsplit("*/").next().unwrap()).collect();
    let variants = [
        listing.replace('\n', "\r\n"),
        listing.replace(' ', "\t"),
        listing.to_lowercase(),
        listing.to_uppercase(),
        listing.replace(", ", ",").replace(" ;", "").replace('}', "} // a comment; with {braces}"),
        format!("\u{feff}/* two\nlines */\n{}", without_addresses.join("\n\n")),
    ];
    for variant in variants {
        assert!(sandbox.assembled(&variant, "") == expected, "{variant}");
    }
    sandbox.refuse_listing(listing.replacen(", ", ",\u{a0}", 1), &["k.sass:", "a no-break space (U+00A0)"]);
}

#[test]
fn added_changed_removed_and_moved_lines_run() {
    let sandbox = Sandbox::with_launcher();
    for arch in [80, 120] {
        let mut lines = sandbox.exchange(arch);
        let before: u32 = sandbox.result_of("in.cubin", arch).lines().nth(1).unwrap().parse().unwrap();

        // A loop of three rounds loads `tile[0]`, which is 1, and adds it to what is stored.
        let store = lines.iter().rposition(|line| line.contains("STG")).unwrap();
        let value =
            without_control(&lines[store]).split(", ").nth(1).unwrap().split(' ').next().unwrap().to_owned();
        let tile = if arch == 80 { 0 } else { 0x400 };
        let code = format!(
            "MOV R40, 0x3\nagain: LDS R41, [{tile:#x}]\nIMAD {value}, R41, 0x1, {value}\nIMAD R40, R41, -0x1, R40\n\
             ISETP.NE.AND P6, PT, R40, RZ, PT\n@P6 BRA `(again)"
        );
        lines.insert(store, code);
        let first = line_of(&lines, "/*0000*/");
        lines.insert(first + 1, "NOP ; {stall=7}".into());
        sandbox.write("in.cubin", sandbox.assembled(lines.join("\n"), ""));
        assert_eq!(sandbox.result_of("in.cubin", arch), format!("1\n{}\n", before + 3), "sm_{arch}");
        sandbox.run("nvdisasm -g in.cubin");

        let mut lines: Vec<_> = sandbox.exact_listing("in.cubin").lines().map(String::from).collect();
        lines.remove(line_of(&lines, "NOP ; {stall=7}"));
        let count = line_of(&lines, "MOV R40, 0x3");
        let moved = without_control(&lines.remove(count)).replace("0x3", "0x5");
        lines.insert(count - 1, moved);
        sandbox.assembled(lines.join("\n"), "");
        assert_eq!(sandbox.result_of("out.cubin", arch), format!("1\n{}\n", before + 5), "sm_{arch}");
    }
}

#[test]
fn relocations_follow_their_instructions() {
    let sandbox = Sandbox::new();
    sandbox.compile("in", "-arch=sm_90 -rdc=true -cubin", TANGLE);
    let mut lines: Vec<_> = sandbox.exact_listing("in.cubin").lines().map(String::from).collect();
    let low = line_of(&lines, "32@lo(total)");
    lines.swap(low, low + 1);
    lines.insert(low, "NOP".into());
    sandbox.assembled(lines.join("\n"), "--schedule anew --ignore-dependences");
    let (old, new) =
        (sandbox.code_of("in.cubin", "_Z6kernelPiPf"), sandbox.code_of("out.cubin", "_Z6kernelPiPf"));
    let place = |code: &[String]| code.iter().position(|text| text.contains("32@lo(total)")).unwrap();
    assert_eq!((place(&new), &new[place(&new)]), (place(&old) + 2, &old[place(&old)]));
}

#[test]
fn a_mistake_is_shown_in_its_line() {
    let sandbox = Sandbox::new();
    let lines = sandbox.exchange(80);
    let at = line_of(&lines, "BAR.SYNC");
    let with = |line: &str| [&lines[..at], &[line.into()], &lines[at..]].concat().join("\n");
    let place = |column: usize| format!("k.sass:{}:{column}: ", at + 1);
    let caret = ". MOV R4, -0x1\nwarpld         .         ^\n";
    sandbox.refuse_listing(with("  MOV R4, -0x1"), &[&place(11), "so write 0xffffffff", caret]);
    sandbox.refuse_listing(
        with("IADD3 R4, R5, R6 ;"),
        &[&place(17), "needs more after operand 3", "  IADD3 R4, R5, R6, "],
    );
    let cases = [
        ("BRA `(nowhere)", "no label 'nowhere'"),
        ("LDG.E R4, [R2.64]", "add (*desc=UR4*)"),
        ("LDS.128 R5, [R2]", "not a multiple of 4"),
        ("NOP ; {stall=16}", "'stall=16' is not part of a control field"),
        ("NOP ; {stall=12 stay}", "needs a stall of 1 to 11"),
        ("NOP ; NOP", "a line holds one instruction"),
        ("MOV R4, R5 (*flip=0x10000*)", "would make this 'MOV R5, R5'"),
        (".align 4", "neither a label nor a known directive"),
        (".target sm_90", "the cubin for sm_80"),
        (".section .text.exchang", "the nearest is 'exchange'"),
        ("/* open", "no end"),
        ("CALL.REL.NOINC `(exchange)", "only insert_call can add a call"),
    ];
    for (line, phrase) in cases {
        let listing = if line == "/* open" { lines.join("\n") + "\n" + line } else { with(line) };
        sandbox.refuse_listing(listing, &[phrase]);
    }
    sandbox.refuse_listing("", &["'k.sass' has no function"]);
    sandbox.refuse_listing(sandbox.read("in.cubin"), &["it is not a text file"]);
    sandbox.compile("in", "-arch=sm_80 -cubin", "__global__ void k(int* p) { *p = 1; }");
    sandbox.refuse_listing(
        sandbox.exact_listing("in.cubin").split("EXIT").next().unwrap(),
        &["can run past its last"],
    );
}

#[test]
fn written_control_fields_are_kept_and_checked() {
    let sandbox = Sandbox::new();
    let mut lines = sandbox.exchange(90);
    let store = line_of(&lines, "STS");
    let waiter = (0..=store).rfind(|&line| lines[line].contains("wait=")).unwrap();
    lines[waiter] = without_control(&lines[waiter]) + "; {stall=9}";
    sandbox.refuse_listing(lines.join("\n"), &["hazard in 'exchange'"]);
    sandbox.assembled(lines.join("\n"), "--ignore-hazards");
    assert_eq!(sandbox.exact_listing("out.cubin").lines().nth(waiter), Some(&*lines[waiter]));

    lines[store + 1] = without_control(&lines[store + 1]);
    assert!(sandbox.asm(lines.join("\n"), "--schedule keep").stderr.contains("needs a control field"));
    sandbox.assembled(lines.join("\n"), "");
    assert!(sandbox.exact_listing("out.cubin").lines().nth(waiter).unwrap().contains("{stall=9 wait="));
}

#[test]
fn a_store_does_not_pass_a_barrier() {
    let sandbox = Sandbox::new();
    let mut lines = sandbox.exchange(90);
    let (store, barrier) = (line_of(&lines, "STS"), line_of(&lines, "BAR.SYNC"));
    let index = |line: usize| line - line_of(&lines, "/*0000*/");
    let root = project().display();
    sandbox.run(&format!(
        "cc -shared -fPIC -I {root}/plugin-api/include {root}/tests/plugins/shuffle.c -o libshuffle.so"
    ));
    let run = sandbox.warpld(&format!(
        "rewrite in.cubin -o out.cubin --load-plugin ./libshuffle.so --pass force --pass-option force.index={} \
         --pass-option force.to={}",
        index(store),
        index(barrier)
    ));
    let answer =
        format!("force: kind {} at {}: 'STS ", warpld_plugin::abi::DEPENDENCE_BARRIER, index(barrier));
    assert!(
        run.stderr.contains(&answer) && run.stderr.contains("cannot have the new order"),
        "{}",
        run.stderr
    );
    assert!(run.status == Some(1) && !sandbox.path("out.cubin").exists());

    let moved = lines.remove(store);
    lines.insert(barrier, moved);
    sandbox.refuse_listing(
        lines.join("\n"),
        &["has changed places with", "one is a barrier", "[broken-dependence]"],
    );
    sandbox.assembled(lines.join("\n"), "--ignore-dependences --schedule anew");

    let mut lines = sandbox.exchange(90);
    let label = lines.iter().position(|line| line.starts_with(".L_")).unwrap();
    lines.swap(label, label + 1);
    sandbox.refuse_listing(lines.join("\n"), &["it is in another block"]);
}
