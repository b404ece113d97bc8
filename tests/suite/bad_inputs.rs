//! Bad input gets an error that names the file and the cause, and never a crash.

use clap::ValueEnum;
use cubin::reloc::RelocationType;
use warpld_tests::fuzz::{Corpus, Fuzzer, Runner, Target};

use crate::sandbox::{SAMPLE, Sandbox, WARPLD, section};

#[test]
fn unreadable_files_are_all_named() {
    let phrases = [
        "Could not open input file 'gone.o'",
        "No such file",
        "Could not open input file '.'",
        "Is a directory",
    ];
    Sandbox::new().refuse("-arch sm_90 gone.o kernel.cubin .", 1, &phrases);
}

#[test]
fn truncated_files_are_refused() {
    let sandbox = Sandbox::new();
    for line in [
        "nvcc -arch=sm_90 -dc library.cu",
        "nvcc -arch=sm_90 -rdc=true -fatbin library.cu",
        "ar rcs library.a library.o",
    ] {
        sandbox.run(line);
    }
    for extension in ["cubin", "o", "fatbin", "a"] {
        let (whole, name) = (sandbox.read(&format!("library.{extension}")), format!("cut.{extension}"));
        for length in [3, 40, whole.len() / 2, whole.len() - 9] {
            sandbox.write(&name, &whole[..length]);
            sandbox.refuse(&format!("-arch sm_90 kernel.cubin {name}"), 1, &[&name, "truncated"]);
        }
    }
    sandbox.write("empty.cubin", "");
    sandbox.refuse("-arch sm_90 empty.cubin", 1, &["'empty.cubin': it is empty"]);
    sandbox.write("text.cubin", "not a cubin at all");
    sandbox.refuse("-arch sm_90 text.cubin", 1, &["'text.cubin': it is not a cubin"]);
}

#[test]
fn cubins_that_cannot_be_linked_are_refused() {
    let sandbox = Sandbox::new();
    assert!(sandbox.agree("-arch sm_80 kernel.cubin").warpld.run.stderr.contains("it holds code for sm_90"));
    sandbox.link(crate::sandbox::SAMPLE);
    sandbox.refuse("-arch sm_90 out.cubin", 1, &["'out.cubin' is already linked"]);
    sandbox.run("nvcc -gencode=arch=compute_90,code=lto_90 -dc library.cu");
    sandbox.refuse("-arch sm_90 library.o", 1, &["LTO objects found", "'library.o' holds lto_90"]);
}

#[test]
fn relocations_that_are_not_understood_are_refused() {
    let sandbox = Sandbox::new();
    let original = sandbox.read("library.cubin");
    let entry = section(&original, ".rela.text._Z5blendf").offset as usize;
    let (offset, kind, symbol, addend) = (entry, entry + 8, entry + 12, entry + 16);
    let cases: [(usize, u32, i32, &str); 5] = [
        (kind, 999, 1, "unknown relocation type 999"),
        (offset, 1 << 20, 1, "lies outside its section"),
        (symbol, 5000, 1, "names symbol 5000"),
        (addend, 1 << 20, 255, "does not fit the field"),
        (kind, RelocationType::ABS20_44.0, 0, ""),
    ];
    for (place, value, status, cause) in cases {
        let mut image = original.clone();
        image[place..place + 4].copy_from_slice(&value.to_le_bytes());
        sandbox.write("edited.cubin", image);
        match status {
            0 => drop(sandbox.agree_and_link("-arch sm_90 kernel.cubin edited.cubin")),
            _ => sandbox.refuse("-arch sm_90 kernel.cubin edited.cubin", status, &["'edited.cubin'", cause]),
        }
    }
}

#[test]
fn a_fatbin_that_lies_about_its_size_is_refused() {
    const FULL_SIZE_OF_FIRST_ENTRY: usize = 16 + 56;
    let sandbox = Sandbox::new();
    for mode in ["speed", "size"] {
        sandbox.run(&format!("nvcc -gencode=arch=compute_90,code=sm_90 -rdc=true -fatbin --compress-mode={mode} -Xfatbin -compress-all library.cu"));
        let mut fatbin = sandbox.read("library.fatbin");
        fatbin[FULL_SIZE_OF_FIRST_ENTRY..][..8].copy_from_slice(&(1_u64 << 40).to_le_bytes());
        sandbox.write("library.fatbin", fatbin);
        sandbox.refuse(
            "-arch sm_90 library.fatbin",
            1,
            &["'library.fatbin'", "1099511627776 bytes in one compressed entry, and the limit is"],
        );
    }
}

/// `tests/fuzz` is the long run.
#[test]
fn a_round_of_each_fuzzer_finds_nothing() {
    let sandbox = Sandbox::new();
    let corpus = Corpus::open(sandbox.folder(), &["calls"], WARPLD.as_ref());
    for &target in Target::value_variants() {
        let fuzzer = Fuzzer::new(&corpus, target, Runner::Program(WARPLD.as_ref()));
        let round =
            |seed| fuzzer.round(seed).unwrap_or_else(|fault| panic!("{target:?}, seed {seed}: {fault}"));
        let rounds = if matches!(target, Target::Instruction) { 1000 } else { 40 };
        let taken = (0..rounds).filter(|&seed| round(seed)).count();
        assert!(
            (1..rounds as usize).contains(&taken),
            "{target:?} should reach both outcomes, but {taken} were taken"
        );
    }
}

#[test]
fn the_value_of_a_dynamic_shared_symbol_is_not_taken_for_an_alignment() {
    let sandbox = Sandbox::new();
    let body = ".extern .shared .b8 dynamic[]; .visible .shared .b8 tile[4];
                .visible .func unused() { st.shared.b8 [tile], 1; ret; } .visible .entry kernel() { st.shared.b8 [dynamic], 1; ret; }";
    sandbox.assemble("odd", "sm_90", body);
    let (expected, mut image) = (sandbox.link("-arch sm_90 odd.cubin"), sandbox.read("odd.cubin"));
    let symbols = cubin::elf::File::parse(&image).unwrap().symbols(3).unwrap();
    let index = (0..symbols.count())
        .position(|index| symbols.string(symbols.get(index).unwrap().name).unwrap() == b"dynamic");
    let high_half_of_value = section(&image, ".symtab").offset as usize + 24 * index.unwrap() + 12;
    image[high_half_of_value] = 0x2f;
    sandbox.write("odd.cubin", image);
    assert_eq!(sandbox.link("-arch sm_90 odd.cubin"), expected);
}

#[test]
fn a_variable_cannot_claim_to_be_in_reserved_shared_memory() {
    let sandbox = Sandbox::new();
    sandbox.assemble("odd", "sm_90", ".visible .global .u32 counter;");
    let mut image = sandbox.read("odd.cubin");
    let symbols = section(&image, ".symtab");
    let flags_of_last = (symbols.offset + symbols.size) as usize - 24 + 5;
    image[flags_of_last] = cubin::elf::Space::RESERVED_SHARED.0;
    sandbox.write("odd.cubin", image);
    sandbox.refuse("-arch sm_90 odd.cubin", 1, &["'counter' does not fit the section that defines it"]);
}

#[test]
fn passes_on_code_for_an_unknown_architecture_fail_with_a_message() {
    const ARCHITECTURE_BYTE: usize = 0x31;
    let sandbox = Sandbox::new();
    sandbox.link(SAMPLE);
    let mut image = sandbox.read("out.cubin");
    image[ARCHITECTURE_BYTE] = 130;
    sandbox.write("later.cubin", image);
    for pass in ["conservative", "scoreboard", "complete", "dce", "copy-prop", "swap", "verify"] {
        let run = sandbox.warpld(&format!("rewrite later.cubin -o new.cubin --pass {pass}"));
        let is_explained = run.stderr.contains("sm_130") && !run.stderr.contains("panicked");
        assert!(run.status == Some(1) && is_explained, "{pass}: {run:?}");
    }
}
