//! Modules that have been device-linked before, or that the link has twice.
//!
//! Host code registers each module through a function that the module's device link defines. So a
//! module can be in one device link only, and once.

use cubin::elf;
use cubin::host::DeviceParts;
use foldhash::HashMap;

use super::skipped::Skip;
use super::unit::{Code, Unit};
use super::{RUNTIME_ID, files};
use crate::base::diagnostics::{Diagnostic, catalogue, text};
use crate::input::Loaded;
use crate::model::{NameId, Program};

/// A name that only a module which was left out defines, with that module's file.
pub type LeftOut = HashMap<NameId, String>;

/// The ids that the results of earlier device links list, each with the name of the result.
pub fn linked_ids(units: &[Unit<'_>]) -> HashMap<String, String> {
    let mut linked = HashMap::default();
    for unit in units.iter().filter(|unit| unit.is_host_object) {
        for id in &unit.linked_ids {
            linked.entry(id.clone()).or_insert_with(|| unit.name.clone());
        }
    }
    linked
}

/// Takes out the modules that have been linked, and adds the names that they define to `left_out`.
pub fn leave_out(units: &mut [Unit<'_>], linked: &HashMap<String, String>, left_out: &mut LeftOut) {
    for unit in units.iter_mut().filter(|unit| unit.is_host_object) {
        let linker_of = |id: &Option<String>| linked.get(id.as_ref()?);
        let Some(by) = unit.pieces.iter().find_map(|piece| linker_of(&piece.id)) else { continue };
        unit.skipped = Some(Skip::LinkedBefore { by: by.clone() });
        // Where fatbins cannot be paired with ids, they go only if all ids do.
        let all_go = unit.pieces.iter().all(|piece| piece.id.is_none() || linker_of(&piece.id).is_some());
        for piece in unit.pieces.extract_if(.., |piece| all_go || linker_of(&piece.id).is_some()) {
            let Code::Module(module) = piece.code else { continue };
            for symbol in module.symbols.iter().filter(|symbol| symbol.is_defined()) {
                left_out.extend(symbol.key.map(|name| (name, unit.name.clone())));
            }
        }
    }
}

/// Registers a module once however many inputs hold it. Returns an error for each id that different
/// modules have.
pub fn register_once(units: &mut [Unit<'_>]) -> Vec<Diagnostic> {
    let (mut first_holders, mut repeats, mut clashes) = (HashMap::default(), Vec::new(), Vec::new());
    for (unit_index, unit) in units.iter().enumerate().filter(|(_, unit)| unit.is_host_object) {
        for (piece_index, piece) in unit.pieces.iter().enumerate() {
            let Some(id) = &piece.id else { continue };
            let Some(&(first_name, first_code)) = first_holders.get(id) else {
                first_holders.insert(id, (&unit.name, &piece.code));
                continue;
            };
            repeats.push((unit_index, piece_index));
            if !is_same(first_code, &piece.code) {
                let text =
                    format!("'{first_name}' and '{}' differ, but both have the module id '{id}'", unit.name);
                clashes.push(catalogue::MODULE_ID_CLASH.with(text));
            }
        }
    }
    for (unit_index, piece_index) in repeats {
        units[unit_index].pieces[piece_index].id = None;
    }
    clashes
}

fn is_same(first: &Code<'_>, second: &Code<'_>) -> bool {
    fn outline<'p>(module: &'p Program<'_>) -> impl Iterator<Item = (&'p [u8], u64)> {
        let names = module.symbols.iter().map(|symbol| (symbol.name, symbol.size));
        names.chain(module.sections.iter().map(|section| (section.contents, section.size)))
    }
    match (first, second) {
        (Code::Module(first), Code::Module(second)) => outline(first).eq(outline(second)),
        (Code::Ir(first), Code::Ir(second)) => first.bytes == second.bytes,
        (Code::Module(_), Code::Ir(_)) | (Code::Ir(_), Code::Module(_)) => false,
        _ => true,
    }
}

/// A warning for each object of the link that a shared library on the line has device-linked too.
pub fn check_shared_libraries(loaded: &Loaded<'_>, units: &[Unit<'_>]) -> Vec<Diagnostic> {
    let mut libraries: HashMap<String, String> = HashMap::default();
    for unit in units.iter().filter(|unit| !unit.is_host_object) {
        libraries.extend(unit.linked_ids.iter().map(|id| (id.clone(), unit.name.clone())));
    }
    // The host's linker prefers these to the archives. One that cannot be read is for it to report.
    for path in loaded.options.libraries.iter().filter_map(|name| files::find_shared(loaded.options, name)) {
        let Ok(bytes) = loaded.storage.open(&path) else { continue };
        let Ok(parts) = elf::File::parse(bytes.data).and_then(|file| DeviceParts::read(&file)) else {
            continue;
        };
        libraries
            .extend(parts.linked_ids.iter().map(|id| (text(id).into_owned(), path.display().to_string())));
    }

    let mut warnings = Vec::new();
    for unit in units {
        // Each device link that needs cudadevrt has a copy of its own.
        let mut ids =
            unit.pieces.iter().filter_map(|piece| piece.id.as_ref()).filter(|id| !id.contains(RUNTIME_ID));
        if let Some(library) = ids.find_map(|id| libraries.get(id)) {
            let text =
                format!("'{}' is device-linked here, and also in the shared library '{library}'", unit.name);
            warnings.push(catalogue::LINKED_TWICE.with(text));
        }
    }
    warnings
}
