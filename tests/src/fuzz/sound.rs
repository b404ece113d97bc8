//! The sound file that each target starts from.

use std::borrow::Cow;

use fastrand::Rng;

use super::mutate::pick;
use super::{Fuzzer, Original, Sample, Target};

impl<'c> Fuzzer<'c> {
    pub(super) fn original(&self, rng: &mut Rng) -> Original<'c> {
        let sample = pick(rng, &self.corpus.samples);
        let one = |file: &'c Vec<u8>| Cow::Borrowed(std::slice::from_ref(file));
        let made = |file: Vec<u8>| Cow::Owned(vec![file]);
        let files = match self.target {
            Target::Cubin | Target::Lines => Cow::from(&sample.cubins),
            Target::Inputs => match rng.u8(..3) {
                0 => Cow::from(&sample.fatbins),
                1 => Cow::from(&sample.objects),
                _ => one(pick(rng, &sample.archives)),
            },
            Target::Instruction => made(instruction(rng, sample)),
            Target::Listing => made(function(rng, &sample.listing).into()),
            Target::Settings => made(settings(rng, &self.corpus.vocabulary)),
            Target::Arguments => made(arguments(rng, &self.corpus.vocabulary).into()),
            Target::Commands if rng.bool() => one(pick(rng, &sample.cubins)),
            Target::Commands | Target::Emulator => one(&sample.finished),
            Target::Containers => {
                let kinds =
                    [&sample.fatbins, &sample.archives, &sample.objects, &sample.linked, &sample.linked];
                let files = *pick(rng, &kinds);
                one(pick(rng, files))
            }
        };
        Original { sample, index: rng.usize(..files.len()), files }
    }
}

/// Its bits or its text.
fn instruction(rng: &mut Rng, sample: &Sample) -> Vec<u8> {
    let file = cubin::elf::File::parse(&sample.finished).unwrap();
    let code: Vec<_> =
        file.sections().filter(|section| section.flags & cubin::elf::flags::EXECUTE != 0).collect();
    let words: Vec<_> = sass::words(file.contents(pick(rng, &code)).unwrap()).collect();
    let word = *pick(rng, &words);
    match sample.isa().round_trip(word, 0) {
        Ok(text) if rng.bool() => text.into(),
        _ => word.to_le_bytes().into(),
    }
}

fn function(rng: &mut Rng, listing: &str) -> String {
    let functions: Vec<_> = listing.split(".section").skip(1).collect();
    format!(".section{}", pick(rng, &functions))
}

fn settings(rng: &mut Rng, vocabulary: &str) -> Vec<u8> {
    let knobs: Vec<_> =
        vocabulary.lines().filter_map(|line| line.trim().strip_prefix("knob ")?.split_once(" (")).collect();
    let is_knob_file = rng.bool();
    let mut text = if is_knob_file { "" } else { include_str!("pipeline.toml") }.to_owned() + "[knobs]\n";
    for _ in 0..rng.usize(..3) {
        let (name, kind) = pick(rng, &knobs);
        let value = if kind.contains("integer") {
            (rng.u64(..) >> rng.u32(..64)).to_string()
        } else {
            rng.bool().to_string()
        };
        text += &format!("{name} = {value} # why\n");
    }
    if rng.u8(..8) == 0 {
        return text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    }
    text.into()
}

fn arguments(rng: &mut Rng, vocabulary: &str) -> String {
    const VALUES: [&str; 11] =
        ["1", "0", "true", "13.5", "sm_80", "verify", "a.b=c", "kernel.cubin", "", "json", "sass"];
    let rows = vocabulary.lines().filter_map(|line| line.trim_start().split("  ").next());
    let options: Vec<_> =
        rows.filter(|row| row.starts_with('-')).map(|row| row.rsplit(", ").next().unwrap()).collect();
    let mut line = String::from("-arch sm_90 kernel.cubin library.cubin -o out.cubin");
    for _ in 0..rng.usize(1..4) {
        let option = pick(rng, &options);
        line += " ";
        line += &option.split([' ', '[']).next().unwrap()[rng.usize(..2)..];
        if option.contains('<') {
            line += &format!("{}{}", pick(rng, &[" ", "="]), pick(rng, &VALUES));
        }
    }
    line
}
