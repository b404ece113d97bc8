//! Feeds warpld damaged input: in seeded rounds for the tests, and under libFuzzer for `tests/fuzz/run`.
//!
//! An input is a header and then the bytes of one file. The header says which sound file that stands in for, and
//! which options go with it.

mod check;
mod corpus;
mod mutate;
mod sound;

use std::borrow::Cow;
use std::path::Path;

use fastrand::Rng;

pub use corpus::Corpus;
use corpus::Sample;
use mutate::{Part, pick};

/// What is damaged.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Target {
    /// Any part of a cubin, which is linked with any options and passes
    Cubin,
    /// Line tables and other debug sections, which are then read, moved and cut
    Lines,
    /// The fatbins, objects and archives that a link or size reads
    Inputs,
    /// One instruction, as text or as bits
    Instruction,
    /// The input of asm
    Listing,
    /// Knob and pipeline files
    Settings,
    Arguments,
    /// The cubin of disasm, verify, size, diff, identify and rewrite
    Commands,
    /// The fatbins, objects, archives, libraries and programs that rewrite takes apart and puts together
    Containers,
    /// A cubin that the emulator loads and runs
    Emulator,
}

/// Where commands run.
#[derive(Clone, Copy)]
pub enum Runner<'p> {
    Program(&'p Path),
    /// libFuzzer can follow them here. They print to this process's output, and change its folder.
    ThisProcess,
}

/// Whether warpld took the input, or else how it failed in a way that it must not.
pub type Verdict = Result<bool, String>;

/// Four bytes seed the choice of the sound file, and four more that of the options.
const HEADER_SIZE: usize = 8;

/// The sound file that an input stands in for.
struct Original<'c> {
    sample: &'c Sample,
    /// Those that are linked together. It is the one at `index`.
    files: Cow<'c, [Vec<u8>]>,
    index: usize,
}

pub struct Fuzzer<'c> {
    corpus: &'c Corpus,
    target: Target,
    runner: Runner<'c>,
    scratch: tempfile::TempDir,
}

fn seeded(bytes: &[u8]) -> Rng {
    Rng::with_seed(u32::from_le_bytes(bytes.try_into().unwrap()).into())
}

impl<'c> Fuzzer<'c> {
    pub fn new(corpus: &'c Corpus, target: Target, runner: Runner<'c>) -> Self {
        Self { corpus, target, runner, scratch: tempfile::tempdir_in(&corpus.folder).unwrap() }
    }

    /// Gives a sound input a few blows, and checks it.
    pub fn round(&self, seed: u64) -> Verdict {
        let rng = &mut Rng::with_seed(seed);
        let mut input = self.sound_input(rng);
        for _ in 0..*pick(rng, &[0, 1, 1, 2, 3, 6]) {
            self.damage(rng, &mut input);
        }
        self.check(&input)
    }

    pub fn sound_input(&self, rng: &mut Rng) -> Vec<u8> {
        let header = rng.u64(..).to_le_bytes();
        let original = self.original(&mut seeded(&header[..4]));
        [&header[..], &original.files[original.index]].concat()
    }

    /// Gives it one blow that knows the format, or other options.
    pub fn damage(&self, rng: &mut Rng, input: &mut Vec<u8>) {
        if input.len() < HEADER_SIZE {
            return;
        }
        if rng.u8(..16) == 0 {
            return rng.fill(&mut input[4..HEADER_SIZE]);
        }
        let original = self.original(&mut seeded(&input[..4]));
        let (sound, mut file) = (&original.files[original.index], input.split_off(HEADER_SIZE));
        let words = match self.target {
            Target::Listing | Target::Instruction => &original.sample.listing,
            _ => &self.corpus.vocabulary,
        };
        match self.target {
            Target::Lines => mutate::elf(rng, sound, &mut file, &[Part::Debug]),
            Target::Instruction if sound.len() == size_of::<u128>() => mutate::word(rng, &mut file),
            Target::Listing if rng.bool() => mutate::lines(rng, &mut file),
            _ if sound.starts_with(cubin::elf::MAGIC) => mutate::elf(rng, sound, &mut file, &Part::ALL),
            _ if sound.starts_with(cubin::fatbin::MAGIC) => mutate::fatbin(rng, &mut file),
            _ if sound.starts_with(b"!<") => mutate::archive(rng, &mut file),
            _ => mutate::text(rng, &mut file, words.as_bytes()),
        }
        input.extend(file);
    }

    pub fn check(&self, input: &[u8]) -> Verdict {
        let Some((header, file)) = input.split_at_checked(HEADER_SIZE) else { return Ok(false) };
        self.check_file(&self.original(&mut seeded(&header[..4])), file, &mut seeded(&header[4..]))
    }
}
