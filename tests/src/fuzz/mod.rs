//! Feeds warpld damaged input. A round follows from its target and its seed alone, so any can be run again.

mod corpus;
mod mutate;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use fastrand::Rng;

pub use corpus::Corpus;
use corpus::Sample;
use mutate::{Part, pick};

use crate::tools::{self, project};

/// What is damaged.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Target {
    /// Headers, symbols and relocations
    Cubin,
    /// `.nv.info`, notes and the call graph
    Attributes,
    /// Fatbins, and the host objects around them
    Fatbin,
    Archive,
    /// Line tables and other debug sections, which are then read and moved
    Lines,
    /// Instructions, as text and as bits
    Sass,
    /// Knob and pipeline files
    Settings,
    Arguments,
    /// Any part of any input, with any options and passes
    Link,
    /// The input of disasm, verify, size and rewrite
    Commands,
    /// The fatbins, objects, archives, libraries and programs that rewrite takes apart and puts together
    Containers,
}

const PLAIN: &[&str] = &["", "-v", "-g", "-r", "--preserve-relocs", "--binary-kind=sass", "--verify-each"];
const EXPLAINING: &[&str] =
    &["--map=/dev/null", "--dot-file=/dev/null", "--resource-report=/dev/null --remarks", "--pass=verify"];
const EDITING: &[&str] = &[
    "--load-plugin=$NOP --pass=nop",
    "--pipeline=reschedule",
    "--pipeline=conservative",
    "--pipeline=roundtrip",
    "--pipeline=reschedule --pass=dce,copy-prop,swap",
    "--pass=shared-pack",
    "--pipeline=coverage",
    "--pipeline=small --kernels-used=*",
];

/// Whether warpld took the input, or else how it failed in a way that it must not.
pub type Verdict = Result<bool, String>;

pub struct Fuzzer<'c> {
    corpus: &'c Corpus,
    warpld: &'c Path,
    /// The text of `--help`, `passes` and the built-in pipelines, which has every name that means something.
    vocabulary: String,
    scratch: tempfile::TempDir,
}

impl<'c> Fuzzer<'c> {
    pub fn new(corpus: &'c Corpus, warpld: &'c Path) -> Self {
        let said = |word| tools::succeed(&mut tools::command(project(), warpld, [word]));
        let vocabulary = said("--help") + &said("passes");
        Self { corpus, warpld, vocabulary, scratch: tempfile::tempdir_in(&corpus.folder).unwrap() }
    }

    pub fn round(&self, target: Target, seed: u64) -> Verdict {
        let rng = &mut Rng::with_seed(seed);
        let sample = pick(rng, &self.corpus.samples);
        let mut cubins = |parts: &[Part], flags: &[&[&str]]| {
            let mut inputs =
                damaged(rng, &sample.cubins, |rng, sound, image| mutate::elf(rng, sound, image, parts));
            // What is then undefined is explained with source lines.
            inputs.truncate(if rng.u8(..6) == 0 { 1 } else { usize::MAX });
            let flags: Vec<_> = flags.iter().map(|choices| *pick(rng, choices)).collect();
            self.link(sample, &inputs, &flags.join(" "))
        };
        match target {
            Target::Cubin => cubins(&[Part::Headers, Part::Symbols, Part::Relocations], &[PLAIN]),
            Target::Attributes => {
                cubins(&[Part::Attributes], &[PLAIN, &[EXPLAINING, &EDITING[..1]].concat()])
            }
            Target::Lines => cubins(&[Part::Debug], &[&[EDITING[0], EDITING[3], EDITING[6], "--remarks -v"]]),
            Target::Link => cubins(&Part::ALL, &[PLAIN, &[EXPLAINING, EDITING].concat()]),
            Target::Fatbin if rng.u8(..4) == 0 => {
                let fatbins = damaged(rng, &sample.fatbins[..1], |rng, _, bytes| mutate::fatbin(rng, bytes));
                fs::write(self.scratch.path().join("in"), &fatbins[0]).unwrap();
                self.run(self.scratch.path(), ["size", "in"])
            }
            Target::Fatbin if rng.bool() => self.link(
                sample,
                &damaged(rng, &sample.fatbins, |rng, _, bytes| mutate::fatbin(rng, bytes)),
                "",
            ),
            Target::Fatbin => {
                let damage = |rng: &mut Rng, sound: &[u8], image: &mut Vec<u8>| {
                    mutate::elf(rng, sound, image, &[Part::Headers, Part::Other])
                };
                self.link(
                    sample,
                    &damaged(rng, &sample.objects, damage),
                    "--register-link-binaries=/dev/null",
                )
            }
            Target::Archive => {
                let archive = std::slice::from_ref(pick(rng, &sample.archives));
                self.link(sample, &damaged(rng, archive, |rng, _, bytes| mutate::archive(rng, bytes)), "")
            }
            Target::Sass => instruction(rng, sample),
            Target::Settings => self.settings(rng, sample),
            Target::Arguments => self.arguments(rng),
            Target::Commands => self.command(rng, sample),
            Target::Containers => self.container(rng, sample),
        }
    }

    fn words(&self, line: &str) -> Vec<String> {
        let nop = self.corpus.folder.path().join("libnop.so");
        line.split_whitespace().map(|word| word.replace("$NOP", &nop.to_string_lossy())).collect()
    }

    fn link(&self, sample: &Sample, inputs: &[Vec<u8>], flags: &str) -> Verdict {
        let names: Vec<_> =
            (0..inputs.len()).map(|index| format!("{}/{index}", sample.folder.display())).collect();
        let inputs: Vec<_> = names.iter().zip(inputs).map(|(name, bytes)| (&name[..], &bytes[..])).collect();
        let mut arguments =
            self.words(&format!("-arch {} --threads 1 --cuda-release 13.0 {flags}", sample.arch));
        arguments.push(format!("--cuda={}", self.corpus.folder.path().display()));
        let mut fault = None;
        let linked = warpld::link_in_memory(arguments, &inputs, |message| {
            if is_fault(&message.text) {
                fault = Some(message.text.clone());
            }
        });
        let Ok(image) = linked else { return fault.map_or(Ok(false), Err) };
        let check = |file: cubin::elf::File<'_>| {
            file.sections().try_for_each(|section| file.contents(&section).map(drop))
        };
        cubin::elf::File::parse(&image)
            .and_then(check)
            .map(|()| true)
            .map_err(|why| format!("bad output: {why}"))
    }

    fn settings(&self, rng: &mut Rng, sample: &Sample) -> Verdict {
        let knobs =
            self.vocabulary.lines().filter_map(|line| line.trim().strip_prefix("knob ")?.split_once(" ("));
        let knobs: Vec<_> = knobs.collect();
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
        let mut text = text.into_bytes();
        (0..rng.usize(..3)).for_each(|_| mutate::text(rng, &mut text, self.vocabulary.as_bytes()));
        if rng.u8(..8) == 0 {
            text = text.into_iter().flat_map(|byte| [byte, 0]).collect();
        }
        let path = self.scratch.path().join("settings");
        fs::write(&path, text).unwrap();
        let flag = if is_knob_file { "--pipeline=reschedule --knobs" } else { "--pipeline" };
        self.link(sample, &sample.cubins, &format!("{flag} {}", path.display()))
    }

    fn arguments(&self, rng: &mut Rng) -> Verdict {
        let rows = self.vocabulary.lines().filter_map(|line| line.trim_start().split("  ").next());
        let options: Vec<_> =
            rows.filter(|row| row.starts_with('-')).map(|row| row.rsplit(", ").next().unwrap()).collect();
        let mut line = String::from("-arch sm_90 kernel.cubin library.cubin -o out.cubin");
        for _ in 0..rng.usize(1..4) {
            let option = pick(rng, &options);
            let name = &option.split([' ', '[']).next().unwrap()[rng.usize(..2)..];
            let value = pick(
                rng,
                &["1", "0", "true", "13.5", "sm_80", "verify", "a.b=c", "kernel.cubin", "", "json", "sass"],
            );
            line += &if option.contains('<') {
                format!(" {name}{}{value}", pick(rng, &[" ", "="]))
            } else {
                format!(" {name}")
            };
        }
        let mut line = line.into_bytes();
        (0..rng.usize(..3)).for_each(|_| mutate::text(rng, &mut line, self.vocabulary.as_bytes()));
        // Options name files to write, and those have to stay in the folder.
        line.retain(|&byte| byte != b'/');
        let folder = tempfile::tempdir_in(&self.scratch).unwrap();
        for name in ["kernel.cubin", "library.cubin"] {
            fs::copy(project().join("sample").join(name), folder.path().join(name)).unwrap();
        }
        let traps = line.windows(4).any(|word| word == b"trap");
        if rng.bool() {
            fs::write(folder.path().join("line"), std::mem::replace(&mut line, b"@line".into())).unwrap();
        }
        let words = line.split(|byte| b" \0".contains(byte)).map(OsStr::from_bytes);
        self.run(folder.path(), words)
            .or_else(|fault| if traps && !is_fault(&fault) { Ok(false) } else { Err(fault) })
    }

    fn command(&self, rng: &mut Rng, sample: &Sample) -> Verdict {
        let names: Vec<_> = (0..sample.cubins.len()).map(|index| index.to_string()).collect();
        let inputs: Vec<_> =
            names.iter().zip(&sample.cubins).map(|(name, bytes)| (&name[..], &bytes[..])).collect();
        let linked = warpld::link_in_memory(["--cuda-release=13.0", "-arch", &sample.arch], &inputs, |_| ());
        let sound = linked.ok().filter(|_| rng.bool()).unwrap_or_else(|| pick(rng, &sample.cubins).clone());
        let image = damaged(rng, &[sound], |rng, sound, image| mutate::elf(rng, sound, image, &Part::ALL));
        fs::write(self.scratch.path().join("in"), &image[0]).unwrap();
        let line = match rng.u8(..5) {
            0 => "disasm in --lines --registers --control".into(),
            1 => "verify in".into(),
            2 => return self.run(self.scratch.path(), ["size", "in", "--inputs", "in"]),
            _ => format!(
                "rewrite in -o out {} {}",
                pick(rng, EDITING),
                pick(rng, &["", "--print-after=prune"])
            ),
        };
        self.run(self.scratch.path(), self.words(&format!("{line} --threads 1")))
    }

    fn container(&self, rng: &mut Rng, sample: &Sample) -> Verdict {
        let elf =
            |rng: &mut Rng, sound: &[u8], image: &mut Vec<u8>| mutate::elf(rng, sound, image, &Part::ALL);
        let kinds = [&sample.fatbins, &sample.archives, &sample.objects, &sample.linked, &sample.linked];
        let files = *pick(rng, &kinds);
        let sound = std::slice::from_ref(pick(rng, files));
        let file = if sound[0].starts_with(cubin::elf::MAGIC) {
            damaged(rng, sound, elf)
        } else if sound[0].starts_with(cubin::fatbin::MAGIC) {
            damaged(rng, sound, |rng, _, bytes| mutate::fatbin(rng, bytes))
        } else {
            damaged(rng, sound, |rng, _, bytes| mutate::archive(rng, bytes))
        };
        fs::write(self.scratch.path().join("in"), &file[0]).unwrap();
        let line =
            format!("rewrite in -o out --threads 1 {} {}", EDITING[0], pick(rng, &["", "--remove-ptx"]));
        self.run(self.scratch.path(), self.words(&line))
    }

    fn run(&self, folder: &Path, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Verdict {
        let run = tools::run(tools::command(folder, self.warpld, words).env("PATH", ""));
        match run.status {
            Some(status @ (0 | 1 | 255)) if !is_fault(&run.stderr) => Ok(status == 0),
            status => Err(format!("status {status:?}: {}", run.stderr)),
        }
    }
}

fn is_fault(said: &str) -> bool {
    ["Internal error", "Out of memory", "panicked"].iter().any(|phrase| said.contains(phrase))
}

/// The files, with a few blows to one of them.
fn damaged(rng: &mut Rng, files: &[Vec<u8>], damage: impl Fn(&mut Rng, &[u8], &mut Vec<u8>)) -> Vec<Vec<u8>> {
    let (mut copies, victim) = (files.to_vec(), rng.usize(..files.len()));
    (0..*pick(rng, &[1, 1, 2, 3, 6])).for_each(|_| damage(rng, &files[victim], &mut copies[victim]));
    copies
}

/// The assembler may refuse a text, but what it takes has to give the bits that the text came from.
fn instruction(rng: &mut Rng, sample: &Sample) -> Verdict {
    let isa = sass::Isa::of(sample.arch["sm_".len()..].parse().unwrap()).unwrap();
    let file = cubin::elf::File::parse(pick(rng, &sample.cubins).as_slice()).unwrap();
    let code: Vec<_> =
        file.sections().filter(|section| section.flags & cubin::elf::flags::EXECUTE != 0).collect();
    let Some(section) = rng.choice(&code) else { return Ok(false) };
    let words: Vec<_> = sass::words(file.contents(section).unwrap()).collect();
    // Another opcode reaches the instructions that the cases do not use.
    let [word, other] = [(); 2].map(|()| {
        let flips = (0..rng.usize(..4)).fold(0, |flips, _| flips | 1 << rng.u32(..128));
        pick(rng, &words) ^ flips ^ if rng.bool() { rng.u128(..1 << 12) } else { 0 }
    });
    let offset = 16 * rng.u64(..1 << 12);
    let check = || {
        let (mut text, other) = (isa.round_trip(word, offset)?.into_bytes(), isa.round_trip(other, offset)?);
        (0..rng.usize(1..4)).for_each(|_| mutate::text(rng, &mut text, other.as_bytes()));
        let assembled = isa.assemble(&String::from_utf8_lossy(&text), offset);
        assembled.map_or(Ok(false), |word| isa.round_trip(word, offset).map(|_| true))
    };
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(check)) {
        Ok(Err(why)) if why.starts_with("cannot assemble") => Ok(false),
        verdict => verdict.unwrap_or_else(|_| Err("panicked".into())),
    }
}
