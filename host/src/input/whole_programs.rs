//! Code that was compiled without `-rdc`. A link cannot change it, so with passes at work it has to say what they miss.

use cubin::elf::{self, SectionType, flags};
use cubin::fatbin::{self, Entry, Kind};
use cubin::{Arch, stamp};

use super::Loaded;
use super::ptx::{self, Ptx};
use super::unit::Unit;
use crate::base::Context;
use crate::base::diagnostics::{Diagnostic, catalogue};

/// A warning names so many files.
const NAMED_FILES: usize = 3;

/// What one input has of such code for the target.
#[derive(Default, Clone, Copy)]
pub struct Summary {
    /// How many of its functions no pipeline has seen.
    unreached: usize,
    is_edited: bool,
    /// Whether it has the PTX of code that passes have changed.
    keeps_ptx: bool,
}

pub fn functions_in(file: &elf::File<'_>) -> usize {
    file.sections()
        .filter(|section| section.kind == SectionType::PROGBITS && section.flags & flags::EXECUTE != 0)
        .count()
}

/// Of a cubin, or the kernels of PTX. A damaged entry counts as one.
pub fn count_functions(entry: &Entry<'_>) -> usize {
    let Ok(image) = entry.contents() else { return 1 };
    match entry.kind {
        Kind::PTX => memchr::memmem::find_iter(&image, b".entry ").count(),
        _ => elf::File::parse(&image).map_or(1, |file| functions_in(&file)),
    }
}

pub fn summarise(sections: &[&[u8]], target: Arch) -> cubin::Result<Summary> {
    let mut summary = Summary::default();
    for section in sections {
        for entries in fatbin::parse_all(section)? {
            let ptx = entries.iter().find(|entry| entry.kind == Kind::PTX);
            let cubins =
                entries.iter().filter(|entry| entry.kind == Kind::CUBIN && entry.arch.code_fits(target));
            let Some(entry) = cubins.max_by_key(|entry| entry.arch) else {
                summary.unreached += ptx.map_or(0, count_functions);
                continue;
            };
            let image = entry.contents()?;
            let file = elf::File::parse(&image)?;
            if stamp::has(&file, stamp::EDITED) {
                summary.is_edited = true;
                summary.keeps_ptx |= ptx.is_some();
            } else if !stamp::has(&file, stamp::READ) {
                summary.unreached += functions_in(&file);
            }
        }
    }
    Ok(summary)
}

fn name_some(units: &[&Unit<'_>]) -> String {
    let names: Vec<_> = units.iter().take(NAMED_FILES).map(|unit| format!("'{}'", unit.name)).collect();
    match units.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

pub(super) fn report(loaded: &mut Loaded<'_>, units: &[Unit<'_>]) {
    loaded.inputs.has_edited_whole_programs = units.iter().any(|unit| unit.whole_programs.is_edited);
    let missed: Vec<_> = units.iter().filter(|unit| unit.whole_programs.unreached != 0).collect();
    if !missed.is_empty() {
        let count: usize = missed.iter().map(|unit| unit.whole_programs.unreached).sum();
        let functions = if count == 1 { "function" } else { "functions" };
        loaded.diagnostics.emit(
            catalogue::NOT_REACHED
                .with(format!("The passes have not reached {count} {functions} in {}", name_some(&missed)))
                .note("that code was compiled without -rdc=true, and a link cannot change it")
                .cure("compile it to machine code in an overlay, with the pipeline in WARPLD_PIPELINE or WARPLD_FLAGS; or use warpld rewrite"),
        );
    }
    let with_ptx: Vec<_> = units.iter().filter(|unit| unit.whole_programs.keeps_ptx).collect();
    if !with_ptx.is_empty() {
        let text = format!("The passes have not changed the PTX in {}", name_some(&with_ptx));
        loaded.diagnostics.emit(catalogue::PTX_REMAINS.with(text));
    }
}

/// A whole program that has nothing in it.
pub fn empty_cubin(context: Context<'_>) -> Result<Vec<u8>, Diagnostic> {
    let text = b".version 8.0\n.target sm_75\n.address_size 64\n";
    let ptx = Ptx {
        file: "an empty program",
        text,
        options: b"",
        arch: context.options.arch,
        is_whole: true,
        is_alone: false,
    };
    ptx::compile(&ptx, context, &mut Vec::new())
}
