//! `warpld identify`: whether warpld has linked a file's device code.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cubin::elf::{self, FileType};
use cubin::note::ToolNote;
use cubin::stamp;

use crate::base::diagnostics::{Diagnostic, Diagnostics, Failure, Outcome, catalogue, printable, text};
use crate::base::storage::{Access, Storage};
use crate::input;

const NOT_OURS: Failure = Failure::Status(1);
const TROUBLE: Failure = Failure::Status(2);

/// Say which tool made each finished cubin in a file.
#[derive(clap::Parser)]
#[command(
    name = "warpld",
    bin_name = "warpld identify",
    after_help = "The exit status is 0 if warpld has linked code in each file, 1 if not, and 2 if one cannot be read."
)]
pub struct Arguments {
    /// A cubin, fatbin, object, archive, library or program
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(Arguments { files }: Arguments, diagnostics: &Diagnostics<'_>) -> Outcome {
    let mut outcome = Ok(());
    for path in files {
        let makers = makers(&path).map_err(|problem| {
            diagnostics.emit(problem);
            TROUBLE
        })?;
        let mut lines: Vec<_> =
            makers.iter().map(|(arch_number, maker)| format!("sm_{arch_number}: {maker}")).collect();
        if lines.is_empty() {
            lines.push("no finished machine code".into());
        }
        for line in lines {
            let line = printable(&format!("{}: {line}", path.display())) + "\n";
            super::print(line.as_bytes(), diagnostics).map_err(|_| TROUBLE)?;
        }
        if !makers.iter().any(|(_, maker)| maker.starts_with(stamp::PREFIX)) {
            outcome = Err(NOT_OURS);
        }
    }
    outcome
}

/// Each architecture with each tool that made a cubin for it.
fn makers(path: &Path) -> Result<BTreeSet<(u32, String)>, Diagnostic> {
    let (storage, mut makers) = (Storage::new(Access::Map), BTreeSet::new());
    for packed in input::cubins(&storage, path)? {
        let unpacked = Storage::new(Access::Map);
        let maker = packed.unpack(&unpacked).and_then(|image| maker(image.data)).map_err(|cause| {
            catalogue::BAD_INPUT.with(format!("Could not read input file '{}': {cause}", packed.name))
        })?;
        makers.extend(maker.map(|maker| (packed.arch_number, maker)));
    }
    Ok(makers)
}

/// `None` for a cubin that the compiler made for a later link.
pub fn maker(image: &[u8]) -> cubin::Result<Option<String>> {
    let file = elf::File::parse(image)?;
    if let Some(mark) = stamp::find(&file)? {
        return Ok(Some(text(mark).into()));
    }
    let maker = match ToolNote::of(&file)? {
        Some(note) if note.tool == b"warpld" => text(note.version),
        _ if file.file_type() != FileType::EXECUTABLE => return Ok(None),
        Some(note) => text(note.tool),
        None => "nvlink or ptxas".into(),
    };
    let edits = if stamp::has(&file, stamp::EDITED) { ", then edited by warpld" } else { "" };
    Ok(Some(format!("{maker}{edits}")))
}
