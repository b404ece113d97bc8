//! What each target does with its file. warpld may take it or refuse it, and must not fail in any other way.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use fastrand::Rng;

use super::mutate::pick;
use super::{Fuzzer, Original, Runner, Sample, Target, Verdict};
use crate::tools::{self, project};

const PLAIN: &[&str] = &["", "-v", "-g", "-r", "--preserve-relocs", "--binary-kind=sass", "--verify-each"];
const EXPLAINING: &[&str] = &[
    "",
    "--map=/dev/null",
    "--dot-file=/dev/null",
    "--resource-report=/dev/null --remarks",
    "--pass=verify",
];
const NOP: &str = "--load-plugin=$NOP --pass=nop";
const SMALL: &str = "--pipeline=small --kernels-used=*";
const EDITING: &[&str] = &[
    NOP,
    "--pipeline=reschedule",
    "--pipeline=conservative",
    "--pipeline=roundtrip",
    "--pipeline=reschedule --pass=dce,copy-prop,swap",
    "--pass=shared-pack",
    "--pipeline=coverage",
    SMALL,
];

impl Fuzzer<'_> {
    pub(super) fn check_file(&self, original: &Original<'_>, file: &[u8], rng: &mut Rng) -> Verdict {
        let sample = original.sample;
        let mut inputs: Vec<_> = original.files.iter().map(Vec::as_slice).collect();
        inputs[original.index] = file;
        match self.target {
            Target::Cubin => {
                // What is then undefined is explained with source lines.
                if rng.u8(..6) == 0 {
                    inputs = vec![file];
                }
                let more = if rng.bool() { EXPLAINING } else { EDITING };
                self.link(sample, &inputs, &format!("{} {}", pick(rng, PLAIN), pick(rng, more)))
            }
            Target::Lines => self.link(
                sample,
                &inputs,
                pick::<&str>(rng, &[NOP, "--pipeline=roundtrip", SMALL, "--remarks -v"]),
            ),
            Target::Inputs if rng.u8(..4) == 0 => self.command(file, "size $IN"),
            Target::Inputs => self.link(sample, &inputs, "--register-link-binaries=/dev/null"),
            Target::Instruction => instruction(sample, file, 16 * rng.u64(..1 << 12)),
            Target::Listing => {
                let flags = pick(rng, &["", "--schedule=anew", "--ignore-dependences --ignore-hazards"]);
                let into = sample.folder.join("finished.cubin");
                self.command(file, &format!("asm $IN --into {} -o $OUT --threads 1 {flags}", into.display()))
            }
            Target::Settings => {
                fs::write(self.scratch.path().join("in"), without_paths(file)).unwrap();
                let flags = pick(rng, &["--pipeline=reschedule --knobs $IN", "--pipeline $IN"]);
                self.link(sample, &sample.cubins.iter().map(Vec::as_slice).collect::<Vec<_>>(), flags)
            }
            Target::Arguments => self.arguments(&without_paths(file), rng),
            Target::Commands => {
                let sound = sample.folder.join("finished.cubin");
                let line = match rng.u8(..10) {
                    0 => "disasm $IN --lines --registers --control --threads 1".into(),
                    1 => "disasm $IN --exact --threads 1".into(),
                    2 => "verify $IN --threads 1".into(),
                    3 => "size $IN --inputs $IN".into(),
                    4 => format!("diff $IN {}", sound.display()),
                    5 => "identify $IN".into(),
                    _ => format!("rewrite $IN -o $OUT --threads 1 {}", pick(rng, &EDITING[..5])),
                };
                self.command(file, &line)
            }
            Target::Containers if rng.u8(..6) == 0 => self.command(file, "size $IN"),
            Target::Containers => {
                let flag = pick(rng, &["", "--remove-ptx"]);
                self.command(file, &format!("rewrite $IN -o $OUT --threads 1 {NOP} {flag}"))
            }
            Target::Emulator => Ok(emulate(sample, file)),
        }
    }

    fn words(&self, line: &str) -> Vec<OsString> {
        let path = |folder: &Path, name: &str| folder.join(name).display().to_string();
        let line = line
            .replace("$NOP", &path(&self.corpus.folder, "libnop.so"))
            .replace("$IN", &path(self.scratch.path(), "in"))
            .replace("$OUT", &path(self.scratch.path(), "out"));
        line.split_whitespace().map(OsString::from).collect()
    }

    fn link(&self, sample: &Sample, inputs: &[&[u8]], flags: &str) -> Verdict {
        let names: Vec<_> =
            (0..inputs.len()).map(|index| format!("{}/{index}", sample.folder.display())).collect();
        let inputs: Vec<_> = names.iter().zip(inputs).map(|(name, &bytes)| (&name[..], bytes)).collect();
        let (arch, toolkit) = (&sample.arch, self.corpus.folder.display());
        let arguments =
            self.words(&format!("-arch {arch} --threads 1 --cuda-release 13.0 --cuda={toolkit} {flags}"));
        let faults = Faults::default();
        let Ok(image) = warpld::link_in_memory(arguments, &inputs, |message| faults.hear(&message.text))
        else {
            return faults.verdict(false);
        };
        let file = cubin::elf::File::parse(&image).map_err(|why| format!("bad output: {why}"))?;
        for section in file.sections() {
            file.contents(&section).map_err(|why| format!("bad output: {why}"))?;
        }
        Ok(true)
    }

    fn command(&self, file: &[u8], line: &str) -> Verdict {
        fs::write(self.scratch.path().join("in"), file).unwrap();
        let mut words = self.words(line);
        if let Runner::Program(warpld) = self.runner {
            return run(warpld, self.scratch.path(), &words);
        }
        let (name, faults) = (words.remove(0), Faults::default());
        faults.verdict(warpld::run_subcommand(name.to_str().unwrap(), words, &|message| {
            faults.hear(&message.text)
        }))
    }

    fn arguments(&self, mut line: &[u8], rng: &mut Rng) -> Verdict {
        // With this option an abort is right.
        if line.windows(4).any(|word| word == b"trap") {
            return Ok(false);
        }
        let folder = tempfile::tempdir_in(&self.scratch).unwrap();
        for name in ["kernel.cubin", "library.cubin"] {
            fs::copy(project().join("sample").join(name), folder.path().join(name)).unwrap();
        }
        if rng.bool() {
            fs::write(folder.path().join("line"), line).unwrap();
            line = b"@line";
        }
        let words: Vec<_> =
            line.split(|byte| b" \0".contains(byte)).map(|word| OsStr::from_bytes(word).to_owned()).collect();
        if let Runner::Program(warpld) = self.runner {
            return run(warpld, folder.path(), &words);
        }
        let (home, faults) = (std::env::current_dir().unwrap(), Faults::default());
        std::env::set_current_dir(&folder).unwrap();
        let linked = warpld::link(words, |message| faults.hear(&message.text));
        std::env::set_current_dir(home).unwrap();
        faults.verdict(linked.is_ok())
    }
}

/// Options name files to write and to load, and those have to stay in the folder.
fn without_paths(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|&byte| byte != b'/').collect()
}

/// The first message that tells of a fault of warpld's own.
#[derive(Default)]
struct Faults(OnceLock<String>);

impl Faults {
    fn hear(&self, said: &str) {
        // A message can also quote these words from the input.
        let is_fault = |line: &str| {
            let text = line.strip_prefix("warpld fatal   : ").unwrap_or(line);
            text.starts_with("Internal error") || text.starts_with("Out of memory")
        };
        if said.lines().any(is_fault) || said.contains("panicked") {
            self.0.get_or_init(|| said.to_owned());
        }
    }

    fn verdict(&self, is_taken: bool) -> Verdict {
        self.0.get().cloned().map_or(Ok(is_taken), Err)
    }
}

fn run(warpld: &Path, folder: &Path, words: &[OsString]) -> Verdict {
    let (run, faults) =
        (tools::run(tools::command(folder, warpld, words).env("PATH", "")), Faults::default());
    faults.hear(&run.stderr);
    // Like diff(1), the commands that compare end with 2 when they are in trouble.
    match run.status {
        Some(status @ (0 | 1 | 2 | 255)) => faults.verdict(status == 0),
        status => Err(format!("status {status:?}: {}", run.stderr)),
    }
}

/// The assembler may refuse a text, but what it takes has to give the bits that the text came from.
fn instruction(sample: &Sample, file: &[u8], offset: u64) -> Verdict {
    let isa = sample.isa();
    let word = match file.try_into() {
        Ok(bits) => u128::from_le_bytes(bits),
        Err(_) => match isa.assemble(&String::from_utf8_lossy(file), offset) {
            Ok(word) => word,
            Err(_) => return Ok(false),
        },
    };
    match isa.round_trip(word, offset) {
        Ok(_) => Ok(true),
        Err(why) if why.starts_with("cannot assemble") => Ok(false),
        Err(why) => Err(why),
    }
}

/// Runs each kernel for a while, with pointers for all its parameters. Returns whether the cubin has loaded.
fn emulate(sample: &Sample, image: &[u8]) -> bool {
    let chip = emulator::Chip::of(cubin::Arch::plain(sample.number())).unwrap();
    let settings = emulator::Settings { instruction_limit: 2000, ..Default::default() };
    let mut device = emulator::Device::new(chip, settings);
    let Ok(module) = device.load(image, &mut |_| None) else { return false };
    let pointer = device.memory.allocate(4096).unwrap();
    let parameters = pointer.to_le_bytes().repeat(512);
    for kernel in module.kernels.iter().filter(|kernel| chip.largest_block(kernel) >= 33) {
        let (grid, block) = ([1; 3], [33, 1, 1]);
        let launch = emulator::Launch {
            grid,
            block,
            dynamic_shared: 256,
            parameters: &parameters,
            is_cooperative: false,
        };
        // A fault is as right an answer as any.
        device.launch(&module, kernel, launch).ok();
    }
    true
}
