//! The statistics and dumps that knobs ask `encode` for.

use std::collections::BTreeMap;
use std::path::Path;

use warpld_plugin::abi::{self, Control, Descriptor, Word};
use warpld_plugin::{Link, Result};

use crate::body::Body;
use crate::statistics::{COST, Change, Cost};
use crate::{assumes, knobs, offset_of};

pub const REPORT: Descriptor<'static> =
    Descriptor::new("report", abi::SEVERITY_INFO, "Statistics or a dump that a knob has asked for.");
/// How much of a function's name goes into that of its file. File systems allow 255 bytes in all.
const LONGEST_FILE_NAME: usize = 200;

/// The dumps show the function's words with `controls`.
pub fn on_request(link: &Link<'_>, controls: &[Control]) -> Result {
    let name = link.functions()[link.function()].name;
    if knobs::is_on(link, knobs::STATISTICS) {
        link.emit(REPORT, format!("'{name}': {}", statistics(link)));
    }
    if knobs::is_on(link, knobs::DUMP_COUNTS) {
        link.emit(REPORT, format!("'{name}': {}", mnemonic_counts(link)));
    }
    if knobs::is_on(link, knobs::DUMP_BINARY) {
        link.emit(REPORT, format!("'{name}':{}", bits(&words_with(link, controls))));
    }
    if knobs::is_on(link, knobs::WORKER_FILES) {
        write_file(link, &words_with(link, controls))?;
    }
    Ok(())
}

fn words_with(link: &Link<'_>, controls: &[Control]) -> Vec<Word> {
    let words = link.words(link.function());
    words.iter().zip(controls).map(|(&word, &control)| link.with_control(word, control)).collect()
}

fn statistics(link: &Link<'_>) -> String {
    let after = Cost::of(&Body::new(link));
    let before = Cost::from_bytes(link.fact(COST, link.function())).unwrap_or(after);
    let assumed = link.fact(assumes::IN_FLIGHT, link.function()).len();
    format!("{}, {assumed} bytes of assumes", Change { before, after })
}

fn mnemonic_counts(link: &Link<'_>) -> String {
    let mut counts = BTreeMap::<String, u32>::new();
    for instruction in link.instructions(link.function()).iter() {
        *counts.entry(instruction.mnemonic.to_string()).or_default() += 1;
    }
    let mut list = Vec::new();
    for (mnemonic, count) in &counts {
        let mnemonic = if mnemonic.is_empty() { "unknown" } else { mnemonic };
        list.push(format!("{mnemonic} {count}"));
    }
    list.join(", ")
}

fn bits(words: &[Word]) -> String {
    let mut text = String::new();
    for (index, &word) in words.iter().enumerate() {
        text += &format!("\n{:04x}: {:032x}", offset_of(index), u128::from(word));
    }
    text
}

fn write_file(link: &Link<'_>, words: &[Word]) -> Result {
    let function = link.function();
    let name = link.functions()[function].name.get();
    let plain_name: String = name
        .iter()
        .take(LONGEST_FILE_NAME)
        .map(|&byte| if byte.is_ascii_alphanumeric() { byte.into() } else { '_' })
        .collect();
    let folder = link.option("folder").as_path().unwrap_or(Path::new(""));
    let path = folder.join(format!("{function}-{plain_name}.sass"));

    let mut text = String::new();
    for (index, &word) in (0..).zip(words) {
        text += &link.print_exactly(word, index).unwrap_or_default();
        text.push('\n');
    }
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text));
    written.map_err(|error| format!("could not write '{}': {error}", path.display()).into())
}
