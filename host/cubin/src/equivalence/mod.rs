//! Decides whether two linked cubins are the same to a driver, debugger or profiler.
//!
//! Each cubin is described without its indices, table orders and file offsets, and the descriptions
//! are compared. Code, data and debug sections are compared byte for byte.
//!
//! From sm_100 NVIDIA's finalizer regenerates the machine code from the capsule, and warpld keeps the
//! compiler's. So between a cubin of each, the control bits are left out, and so is all of the frames and
//! line tables but whom they describe. The Mercury image is compared in full.

mod describe;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use describe::{Cubin, Leeway, Part};

use crate::Result;
use crate::elf::{self, flags, names};
use crate::note::ToolNote;

/// How many statements of each side a difference shows.
const SHOWN: usize = 4;
/// The bits that say which operation an instruction is, and on which kinds of operand.
const OPCODE: u16 = 0xfff;

/// Statements about a cubin, sorted, under the name of the part that they are about.
pub type Description = BTreeMap<String, Vec<String>>;

/// How two cubins differ.
#[derive(Default, Debug)]
pub struct Comparison {
    /// In the order of the parts' names.
    pub differences: Vec<Difference>,
    /// The functions to which the finalizer has given other instructions. What depends on their machine
    /// code cannot be compared, and is not among the differences.
    pub regenerated: BTreeSet<String>,
}

/// A section that only one cubin has, or that is not the same in both.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Difference {
    /// The section's name, or `file` for the header and the segments.
    pub part: String,
    /// What holds of the first cubin alone. `None` if it lacks the part.
    pub first: Option<Vec<String>>,
    /// The same for the second.
    pub second: Option<Vec<String>>,
}

impl Difference {
    /// The function to which the part belongs.
    pub fn function(&self) -> Option<&str> {
        describe::owner(&self.part)
    }

    /// Whether it is only that a newer finalizer has left its marks on older code in the first cubin.
    pub fn is_finalizer_mark(&self) -> bool {
        let marks: &[&str] =
            if self.part == names::COMPAT { &["0xe "] } else { &["NVSAL_SW_WAR ", "PREEXIT_USED Byte(0)"] };
        let is_mark = |statement: &String| marks.iter().any(|mark| statement.starts_with(mark));
        self.second.as_ref().is_some_and(Vec::is_empty)
            && self.first.as_ref().is_some_and(|statements| statements.iter().all(is_mark))
    }

    /// One line, in which the cubins have these names.
    pub fn describe(&self, first_name: &str, second_name: &str) -> String {
        let (Some(first), Some(second)) = (&self.first, &self.second) else {
            let holder = if self.first.is_some() { first_name } else { second_name };
            return format!("{}: only {holder} has it", self.part);
        };
        let mut sides = Vec::new();
        for (name, statements) in [(first_name, first), (second_name, second)] {
            if !statements.is_empty() {
                let more = if statements.len() > SHOWN { "; ..." } else { "" };
                let shown = statements[..statements.len().min(SHOWN)].join("; ");
                sides.push(format!("only {name} has [{shown}{more}]"));
            }
        }
        format!("{}: {}", self.part, sides.join(", "))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.describe("the first", "the second"))
    }
}

impl Comparison {
    /// Fails if either cubin is damaged.
    pub fn new(first: &[u8], second: &[u8]) -> Result<Self> {
        let files = [elf::File::parse(first)?, elf::File::parse(second)?];
        let mut leeway = Leeway::default();
        if is_finalized(&files[0])? != is_finalized(&files[1])? && files.iter().all(elf::File::has_capsule) {
            leeway =
                Leeway { ignores_schedule: true, regenerated: other_instructions(&files[0], &files[1])? };
        }
        let (first, second) = (Cubin::new(first, &leeway)?.parts()?, Cubin::new(second, &leeway)?.parts()?);

        let mut differences = Vec::new();
        for name in first.keys().chain(second.keys()).collect::<BTreeSet<_>>() {
            let (first, second) = (first.get(name), second.get(name));
            if first != second {
                differences.push(Difference {
                    part: name.clone(),
                    first: first.map(|part| surplus(part, second)),
                    second: second.map(|part| surplus(part, first)),
                });
            }
        }
        Ok(Self { differences, regenerated: leeway.regenerated })
    }

    /// Whether all could be compared, and is the same.
    pub fn is_equivalent(&self) -> bool {
        self.differences.is_empty() && self.regenerated.is_empty()
    }
}

/// Whether the machine code is NVIDIA's last word on the capsule.
fn is_finalized(file: &elf::File<'_>) -> Result<bool> {
    Ok(ToolNote::of(file)?.is_none_or(|note| note.tool != b"warpld"))
}

/// The functions that both files have, with different sequences of operations.
fn other_instructions(first: &elf::File<'_>, second: &elf::File<'_>) -> Result<BTreeSet<String>> {
    let operations = |file: &elf::File<'_>| -> Result<HashMap<Vec<u8>, Vec<u16>>> {
        let mut functions = HashMap::new();
        for section in file.sections().filter(|section| section.flags & flags::EXECUTE != 0) {
            let name = file.name(&section)?.strip_prefix(names::CODE.as_bytes()).unwrap_or_default();
            let words = file.contents(&section)?.as_chunks().0.iter();
            let opcodes = words.map(|&word| u128::from_le_bytes(word) as u16 & OPCODE);
            // Static functions of several files can have one name.
            functions.entry(name.to_vec()).or_insert_with(Vec::new).extend(opcodes);
        }
        Ok(functions)
    };
    let (first, second) = (operations(first)?, operations(second)?);
    let mut changed = BTreeSet::new();
    for (name, opcodes) in &first {
        if second.get(name).is_some_and(|other| other != opcodes) {
            changed.insert(String::from_utf8_lossy(name).into_owned());
        }
    }
    Ok(changed)
}

/// The statements that `part` has more often than `other`. Of its bytes, only the first rows that differ.
fn surplus(part: &Part<'_>, other: Option<&Part<'_>>) -> Vec<String> {
    let Some(other) = other else { return Vec::new() };
    let mut counts: HashMap<&String, usize> = HashMap::new();
    for statement in &other.statements {
        *counts.entry(statement).or_default() += 1;
    }
    let mut unmatched = Vec::new();
    for statement in &part.statements {
        match counts.get_mut(statement) {
            Some(count @ 1..) => *count -= 1,
            _ => unmatched.push(statement.clone()),
        }
    }
    let rows = (0..part.row_count()).filter(|&row| part.row(row) != other.row(row));
    unmatched.extend(rows.take(SHOWN + 1).map(|row| part.describe_row(row)));
    unmatched
}

/// All that counts of a cubin. With a capsule, that is not what the finalizer chooses.
pub fn describe(image: &[u8]) -> Result<Description> {
    let leeway = Leeway { ignores_schedule: elf::File::parse(image)?.has_capsule(), ..Leeway::default() };
    let mut description = Description::new();
    for (name, part) in Cubin::new(image, &leeway)?.parts()? {
        let mut statements: Vec<_> = (0..part.row_count()).map(|row| part.describe_row(row)).collect();
        statements.extend(part.statements);
        statements.sort();
        description.insert(name, statements);
    }
    Ok(description)
}
