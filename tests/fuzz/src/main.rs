//! Lets libFuzzer drive the target that `WARPLD_FUZZ_TARGET` names. The script `run` starts it in a folder of its own.

#![no_main]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use clap::ValueEnum;
use fastrand::Rng;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use warpld_tests::fuzz::{Corpus, Fuzzer, Runner, Target};

const CASES: [&str; 6] = ["calls", "data", "recursion", "shared-memory", "system-calls", "virtual"];
const SEEDS: u64 = 200;

static CORPUS: LazyLock<Corpus> = LazyLock::new(|| {
    Corpus::open(&env::current_dir().unwrap().join("../sound"), &CASES, env::var("WARPLD").unwrap().as_ref())
});

static FUZZER: LazyLock<Fuzzer<'_>> = LazyLock::new(|| {
    let target = Target::from_str(&env::var("WARPLD_FUZZ_TARGET").unwrap(), false).unwrap();
    Fuzzer::new(&CORPUS, target, Runner::ThisProcess)
});

/// warpld has its own handlers for signals, so libFuzzer does not always get to save a finding.
static LAST_INPUT: LazyLock<File> = LazyLock::new(|| File::create("last-input").unwrap());

fn write_seeds(folder: &Path) {
    for seed in 0..SEEDS {
        fs::write(folder.join(format!("seed-{seed}")), FUZZER.sound_input(&mut Rng::with_seed(seed)))
            .unwrap();
    }
}

fuzz_target!(init: write_seeds("corpus".as_ref()), |input: &[u8]| {
    LAST_INPUT.write_all_at(input, 0).unwrap();
    LAST_INPUT.set_len(input.len() as u64).unwrap();
    if let Err(fault) = FUZZER.check(input) {
        panic!("{fault}");
    }
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let rng = &mut Rng::with_seed(seed.into());
    // libFuzzer's own changes know which values the code compares, and ours know the formats.
    if rng.bool() {
        return fuzzer_mutate(buffer, size, max_size);
    }
    let mut input = buffer[..size].to_vec();
    FUZZER.damage(rng, &mut input);
    input.truncate(max_size);
    buffer[..input.len()].copy_from_slice(&input);
    input.len()
});
