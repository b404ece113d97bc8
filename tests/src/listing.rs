//! Compares listings of code, with each label replaced by the offset that it marks.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;

use cubin::elf::{self, names};

use crate::tools;

#[derive(PartialEq, Debug)]
pub struct Line {
    pub offset: u64,
    pub text: String,
    pub source: String,
}

/// Each section's instructions or data.
pub type Listing = BTreeMap<String, Vec<Line>>;

/// `resolve` gives the text that stands for a label at an offset.
pub fn parse(text: &str, resolve: impl Fn(u64) -> u64) -> Listing {
    let (mut listing, mut labels, mut pending) = (Listing::new(), HashMap::new(), Vec::new());
    let (mut section, mut source, mut end) = (String::new(), String::new(), 0);
    for line in text.lines().map(str::trim).chain([".section\t"]) {
        if let Some(name) = line.strip_prefix(".section\t") {
            labels.extend(pending.drain(..).map(|label| (label, end)));
            (section, source) = (name.split(',').next().unwrap().into(), String::new());
        } else if line.starts_with("//## ") {
            source = line.into();
        } else if let Some(label) = line.strip_prefix(".L_x_").and_then(|rest| rest.strip_suffix(':')) {
            pending.push(label);
        } else if let Some((offset, rest)) = line.strip_prefix("/*").and_then(|rest| rest.split_once("*/")) {
            let Ok(offset) = u64::from_str_radix(offset, 16) else { continue };
            labels.extend(pending.drain(..).map(|label| (label, offset)));
            end = offset + 16;
            let text =
                rest.split_whitespace().collect::<Vec<_>>().join(" ").replace(" ;", "").replace(';', "");
            listing.entry(section.clone()).or_default().push(Line { offset, text, source: source.clone() });
        }
    }
    for line in listing.values_mut().flatten().filter(|line| line.text.contains(".L_x_")) {
        let mut parts = line.text.split(".L_x_");
        line.text = parts.next().unwrap().to_owned()
            + &parts
                .map(|part| {
                    let (label, rest) =
                        part.split_at(part.find(|digit: char| !digit.is_ascii_digit()).unwrap_or(part.len()));
                    format!("<{:#x}>{rest}", resolve(labels[label]))
                })
                .collect::<String>();
    }
    listing
}

pub fn nvdisasm(cubin: &Path, flags: &[&str]) -> String {
    tools::succeed(Command::new(tools::tool("nvdisasm")).args(flags).arg(cubin))
}

/// Where `warpld disasm` differs from nvdisasm, unknown instructions aside.
pub fn printing_differences(warpld: &Path, cubin: &Path) -> Vec<String> {
    let ours = parse(
        &tools::succeed(Command::new(warpld).args(["disasm", "--self-check", "-g"]).arg(cubin)),
        |offset| offset,
    );
    let theirs = parse(&nvdisasm(cubin, &["-c", "-g"]), |offset| offset);
    assert!(
        ours.iter()
            .map(|(name, lines)| (name, lines.len()))
            .eq(theirs.iter().map(|(name, lines)| (name, lines.len())))
    );
    let pairs = ours.values().flatten().zip(theirs.values().flatten());
    let is_same = |(ours, theirs): &(&Line, &Line)| {
        ours.text.starts_with(".word")
            || ours.text == theirs.text && (theirs.source.is_empty() || ours.source == theirs.source)
    };
    pairs
        .filter(|pair| !is_same(pair))
        .map(|(ours, theirs)| format!("{ours:x?} is not {theirs:x?}"))
        .collect()
}

fn immediate(text: &str) -> Option<i64> {
    let word = text.split(" (*").next()?.rsplit(' ').next()?;
    let magnitude = i64::from_str_radix(word.trim_start_matches('-').strip_prefix("0x")?, 16).ok()?;
    Some(if word.starts_with('-') { -magnitude } else { magnitude })
}

/// Whether `new` is `old` with its constant moved as the offset of a return, an `LEPC` or a `BRX` has to be.
fn is_moved_constant(old: &Line, new: &Line, code: &[Line]) -> bool {
    let Some((before, after)) = immediate(&old.text).zip(immediate(&new.text)) else { return false };
    let has = |offset: i64, mnemonic: &str| {
        code.get(offset as usize / 16).is_some_and(|line| line.text.contains(mnemonic))
    };
    let is_same_otherwise = old.text.replacen(&format!("{:#x}", before.abs()), "", 1)
        == new.text.replacen(&format!("{:#x}", after.abs()), "", 1);
    is_same_otherwise
        && (old.text.contains("BRX") && after == -(new.offset as i64 + 16)
            || has(before - 16, "CALL") && after == 2 * before
            || has(before, "LEPC") && after == 2 * before + 16)
}

/// What is wrong with `new`, which should be `old` with a NOP before every instruction of some functions.
/// All their places then lie at twice the offset, and the instructions themselves 16 bytes further.
pub fn faults_after_nops(old: &Path, new: &Path) -> Vec<String> {
    let mut faults = Vec::new();
    for flag in ["-g", "-gp"] {
        let text = nvdisasm(new, &[flag]);
        let (before, after, halved) =
            (parse(&nvdisasm(old, &[flag]), |at| at), parse(&text, |at| at), parse(&text, |at| at / 32 * 16));
        let moved = |function: &str| {
            before
                .get(&format!(".text.{function}"))
                .filter(|code| after[&format!(".text.{function}")].len() != code.len())
        };
        for (name, lines) in &before {
            let mut fault = |what: String| faults.push(format!("{name}: {what}"));
            match (name.strip_prefix(names::CODE), name.strip_prefix(names::FUNCTION_INFO)) {
                (Some(function), _) if moved(function).is_some() => {
                    check_code(lines, &halved[name], &mut fault)
                }
                (_, Some(function)) if moved(function).is_some() => {
                    for ((old, halved), new) in lines.iter().zip(&halved[name]).zip(&after[name]) {
                        // Only the targets of a jump table are places, and the others instructions.
                        let is_target = |text: &str| {
                            moved(function)
                                .unwrap()
                                .iter()
                                .any(|line| line.text.contains("BRANCH_TARGETS") && line.text.contains(text))
                        };
                        let label =
                            |line: &Line| Some(line.text.split_once('<')?.1.split_once('>')?.0.to_owned());
                        let is_on_nop =
                            label(new).is_some_and(|at| u64::from_str_radix(&at[2..], 16).unwrap() % 32 == 0);
                        if old.text != halved.text
                            || is_on_nop && !is_target(&format!("<{}>", label(old).unwrap()))
                        {
                            fault(format!("{} became {}", old.text, new.text));
                        }
                    }
                }
                (Some(_), _) | (_, Some(_)) if *lines != after[name] => {
                    fault("it changed, though its code did not move".into())
                }
                _ => {}
            }
        }
        if !before.contains_key(names::SASS_LINE) {
            break;
        }
    }
    faults.extend(table_faults(&std::fs::read(old).unwrap(), &std::fs::read(new).unwrap()));
    faults
}

fn check_code(old: &[Line], new: &[Line], fault: &mut impl FnMut(String)) {
    if new.len() != 2 * old.len() || new.iter().step_by(2).any(|line| line.text != "NOP") {
        return fault("it does not have a NOP before each instruction".into());
    }
    for (index, (before, after)) in old.iter().zip(new.iter().skip(1).step_by(2)).enumerate() {
        if before.source != after.source
            || before.text != after.text && !is_moved_constant(before, after, old)
        {
            fault(format!("{before:x?} became {after:x?}"));
        }
        let returns_to = |code: &[Line], call: &Line| {
            code.iter().any(|line| {
                line.text.contains("MOV") && immediate(&line.text) == Some(call.offset as i64 + 16)
            })
        };
        if before.text.contains("CALL.REL.NOINC `($")
            && returns_to(&old[..index], before)
            && !returns_to(&new[..2 * index + 1], after)
        {
            fault(format!("{after:x?} has lost its return address"));
        }
    }
}

/// Each jump table must be in a constant bank.
fn table_faults(old: &[u8], new: &[u8]) -> Vec<String> {
    let found = |image: &[u8]| {
        let file = elf::File::parse(image).unwrap();
        let named = |prefix: &'static str| {
            file.sections()
                .filter(|section| file.name(section).unwrap().starts_with(prefix.as_bytes()))
                .map(|section| file.contents(&section).unwrap())
                .collect::<Vec<_>>()
        };
        let tables = named(names::FUNCTION_INFO)
            .into_iter()
            .flat_map(|records| cubin::offsets::jump_tables(cubin::info::Records::parse(records).unwrap()));
        let count = |(_, targets): (u32, Vec<u32>)| {
            let bytes: Vec<_> = targets.into_iter().flat_map(u32::to_le_bytes).collect();
            named(names::POOL)
                .iter()
                .filter(|bank| bank.windows(bytes.len()).any(|window| window == bytes))
                .count()
        };
        tables.map(count).map(|count| count != 0).collect::<Vec<_>>()
    };
    (found(old) != found(new))
        .then(|| "a jump table is not as its attribute says".into())
        .into_iter()
        .collect()
}
