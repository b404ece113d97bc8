//! Patches to debug sections that no relocation asks for.

use cubin::elf::{Bank, names};
use cubin::reloc::{Field, Patch};
use cubin::{Image, debug};
use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;

use super::Fixups;
use crate::link::LaidOut;
use crate::model::{ModuleId, Role, SectionId};

type Patches<'a> = IndexVec<SectionId, Fixups<'a>>;

pub fn add_patches(link: &LaidOut<'_, '_>, fixups: &mut Patches<'_>, image: Image) {
    rebase_partial_frames(link, fixups, image);
    if image == Image::Mercury {
        return;
    }
    rebase_inlined_names(link, fixups);
    if link.format.has_capsule && !link.format.is_relocatable && link.finished.is_none() {
        clear_unused_registers(link, fixups);
    }
}

fn parts<'l>(link: &'l LaidOut<'l, '_>, name: &'static str) -> &'l [SectionId] {
    link.layout.find(Role::Debug(name.as_bytes())).map_or(&[], |id| &link.layout.sections[id].parts)
}

fn moved(field: Field, contents: &[u8], at: usize, distance: u64) -> Option<(u64, Patch)> {
    let value = field.addend(&contents[at..]).wrapping_add_unsigned(distance);
    Some((at as u64, field.encode(value, Bank::default())?))
}

/// Line programs name inlined functions by offsets in their own module's `.debug_str`.
fn rebase_inlined_names(link: &LaidOut<'_, '_>, fixups: &mut Patches<'_>) {
    let (sections, offsets) = (&link.program.sections, &link.layout.section_offsets);
    let start = |&part: &SectionId| Some((sections[part].module, offsets[part].filter(|&start| start != 0)?));
    let starts: HashMap<ModuleId, u64> = parts(link, names::DEBUG_STRINGS).iter().filter_map(start).collect();
    for &part in parts(link, names::DEBUG_LINE) {
        let Some(&start) = starts.get(&sections[part].module) else { continue };
        let contents = sections[part].contents;
        fixups[part].patches.to_mut().extend(
            debug::lines::programs(contents)
                .filter_map(|program| program.string_base_field)
                .filter_map(|at| moved(Field::WORD, contents, at, start)),
        );
    }
}

/// A partial link fills in the links between frame entries, and drops their relocations.
fn rebase_partial_frames(link: &LaidOut<'_, '_>, fixups: &mut Patches<'_>, image: Image) {
    for &part in parts(link, names::DEBUG_FRAME) {
        let section = &link.program.sections[part];
        let (start, contents) = (link.layout.start(part, image).unwrap_or(0), section.contents_in(image));
        if start != 0 && link.program.modules[section.module].linker().is_some() {
            let relocated: HashSet<_> =
                section.relocations_in(image).iter().map(|relocation| relocation.offset as usize).collect();
            let links = debug::frames::links(contents).filter(|at| !relocated.contains(at));
            fixups[part]
                .patches
                .to_mut()
                .extend(links.filter_map(|at| moved(Field::LONG, contents, at, start)));
        }
    }
}

/// Debuggers look register ranges up by a function's name. The finalizer empties those of all copies
/// but the first that is in the output.
fn clear_unused_registers(link: &LaidOut<'_, '_>, fixups: &mut Patches<'_>) {
    let program = &link.program;
    let mut owners = HashMap::default();
    for &part in parts(link, names::REGISTER_PLACES) {
        let section = &program.sections[part];
        let is_live =
            |&id: &_| program.function_named_by(id).is_some_and(|function| link.live.contains(function));
        for id in program.modules[section.module].symbol_ids().filter(is_live) {
            owners.entry(program.symbols[id].name).or_insert(part);
        }
        let (mut patches, mut seen) = (Vec::new(), HashSet::default());
        let whole = debug::register_ranges(section.contents, |function, ranges| {
            // A partial link has several copies in one part.
            if owners.get(function) != Some(&part) || !seen.insert(function) {
                patches.extend(ranges.iter().map(|&at| (at as u64, Field::LONG.cleared())));
            }
        });
        if whole.is_some() {
            fixups[part].patches.to_mut().extend(patches);
        }
    }
}
