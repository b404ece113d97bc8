//! Compares the built-in tables with nvdisasm on real code.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use cubin::elf;
use sass::syntax::{self, Value};
use sass::{File, Flow, Instruction, Isa, RegisterSet, Registers, SIZE};

use crate::nvdisasm::{self, Said};

/// nvdisasm does not list these.
const UNLISTED: [Registers; 2] = [
    Registers { file: File::Uniform, first: 0, count: 4 },
    Registers { file: File::Uniform, first: 63, count: 192 },
];

/// How one architecture's tables did.
#[derive(Default)]
pub struct Score {
    /// How many instructions there were.
    pub total: usize,
    /// nvdisasm's text of those that no form describes.
    pub unknown: Vec<String>,
    /// Those whose text or registers differ, or whose text does not assemble.
    pub wrong: Vec<String>,
}

impl fmt::Display for Score {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{} instructions, {} unknown, {} wrong",
            self.total,
            self.unknown.len(),
            self.wrong.len()
        )?;
        let mut kinds = BTreeMap::new();
        for example in self.unknown.iter().chain(&self.wrong) {
            kinds.entry(syntax::split(example).mnemonic).or_insert(example);
        }
        kinds.values().try_for_each(|example| write!(out, "\n    {example}"))
    }
}

pub(crate) fn sections(path: &Path) -> (u32, Vec<(String, Vec<u128>)>) {
    let image = std::fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    let file =
        elf::File::parse(&image).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    let code = file.sections().filter(|section| section.flags & elf::flags::EXECUTE != 0);
    let read = |section| {
        Some((
            String::from_utf8_lossy(file.name(&section).ok()?).into(),
            sass::words(file.contents(&section).ok()?).collect(),
        ))
    };
    (file.arch_number(), code.filter_map(read).collect())
}

/// The code of each function of the cubins for `sm_ARCH`. Libraries repeat many, which count once.
pub(crate) fn distinct_functions(arch: u32, cubins: &[PathBuf]) -> impl Iterator<Item = Vec<u128>> {
    let (mut seen, hasher) = (HashSet::new(), RandomState::new());
    let files = cubins.iter().map(|path| sections(path)).filter(move |(number, _)| *number == arch);
    let functions = files.flat_map(|(_, functions)| functions).map(|(_, words)| words);
    functions.filter(move |words| seen.insert(hasher.hash_one(words)))
}

/// A cubin's architecture and all its instructions.
pub fn code(path: &Path) -> (u32, Vec<u128>) {
    let (arch, sections) = sections(path);
    (arch, sections.into_iter().flat_map(|(_, words)| words).collect())
}

/// The score of each architecture that the cubins are for.
pub fn compare(toolkit: &Path, cubins: &[PathBuf]) -> BTreeMap<u32, Score> {
    let mut scores = BTreeMap::<_, Score>::new();
    for path in cubins {
        let (arch, sections) = sections(path);
        let (Some(isa), score) = (Isa::of(arch), scores.entry(arch).or_default()) else { continue };
        let listing = nvdisasm::run(toolkit, "nvdisasm", &["-c", "-plr", "-lrm", "narrow"], path).stdout;
        for (name, lines) in nvdisasm::functions(&String::from_utf8_lossy(&listing)) {
            let Some((_, words)) = sections.iter().find(|(own, _)| *own == name) else { continue };
            for said in lines {
                let instruction = isa.decode(words[(said.offset / SIZE) as usize]);
                score.total += 1;
                match instruction.form {
                    None => score.unknown.push(format!("{} is unknown: {:#x}", said.text, instruction.word)),
                    Some(_) => score.wrong.extend(
                        difference(isa, instruction, &said)
                            .map(|ours| format!("{} {ours}: {:#x}", said.text, instruction.word)),
                    ),
                }
            }
        }
    }
    scores
}

fn difference(isa: &Isa, instruction: Instruction<'_>, said: &Said) -> Option<String> {
    let ours = syntax::tidy(&instruction.text(said.offset));
    let theirs = said.text.split(" (*").next().unwrap_or_default();
    // Names for numbers are the business of whoever knows the cubin.
    let registers = |text| {
        syntax::split(text)
            .pieces
            .into_iter()
            .filter(|piece| matches!(piece.value, Some(Value::Register(_, Some(_)))))
            .map(|piece| piece.value)
            .collect::<Vec<_>>()
    };
    let has_names = theirs.contains(['`', '(']);
    if if has_names { registers(&ours) != registers(theirs) } else { ours != theirs } {
        return Some(format!("is printed as {ours}"));
    }
    if let Err(why) = isa.round_trip(instruction.word, said.offset) {
        return Some(why);
    }
    // nvdisasm leaves out barriers and the predicates of PR, and shows the convention for a call or return.
    let whole = |file| Registers { file, first: 0, count: u8::MAX };
    let packed = [("PR", File::Predicate), ("UPR", File::UniformPredicate)]
        .into_iter()
        .filter(|(name, _)| ours.contains(&format!(" {name},")));
    let unlisted: RegisterSet =
        packed.map(|(_, file)| file).chain([File::Barrier]).map(whole).chain(UNLISTED).collect();
    let (reads, writes) = instruction.registers();
    let differs = |ours: RegisterSet, theirs: RegisterSet| ours.without(unlisted) != theirs.without(unlisted);
    let is_wrong = !matches!(instruction.flow(), Flow::Call | Flow::Return)
        && (differs(reads, said.reads) || differs(writes, said.writes));
    is_wrong
        .then(|| format!("reads [{reads}] and writes [{writes}], not [{}] and [{}]", said.reads, said.writes))
}
