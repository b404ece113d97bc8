//! The `relocate` phase: turns each section's relocations into patches, and a list for the driver.

mod capsule;
mod debug;
mod fate;
mod slots;

use std::borrow::Cow;

use bumpalo_herd::Member;
use cubin::Image;
use cubin::elf::Relocation;
use cubin::reloc::Patch;
use index_vec::IndexVec;

use fate::{Fate, Site};

use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::link::LaidOut;
use crate::model::{Role, SectionId, SymbolId, SymbolKind};

/// The fixups of every input section, in each image.
pub struct AllFixups<'a>([IndexVec<SectionId, Fixups<'a>>; 2]);

impl<'a> AllFixups<'a> {
    pub fn of(&self, section: SectionId, image: Image) -> &Fixups<'a> {
        &self.0[image as usize][section]
    }
}

/// The fate of one input section's relocations. Offsets are within that section.
#[derive(Default)]
pub struct Fixups<'a> {
    pub patches: Cow<'a, [(u64, Patch)]>,
    /// For the driver, against resolved symbols: without addends, and with them.
    pub rel: &'a [Relocation<SymbolId>],
    pub rela: &'a [Relocation<SymbolId>],
    /// The relocations that the patches came from, if the output is to list them.
    pub applied: &'a [Relocation<SymbolId>],
}

/// One thread's lists, which each section fills and empties.
#[derive(Default)]
struct Lists {
    patches: Vec<(u64, Patch)>,
    rel: Vec<Relocation<SymbolId>>,
    rela: Vec<Relocation<SymbolId>>,
    applied: Vec<Relocation<SymbolId>>,
}

impl Lists {
    fn take<'a>(&mut self, arena: &Member<'a>) -> Fixups<'a> {
        fn take<'a, T: Copy>(list: &mut Vec<T>, arena: &Member<'a>) -> &'a [T] {
            let copy = arena.alloc_slice_copy(list);
            list.clear();
            copy
        }
        Fixups {
            patches: take(&mut self.patches, arena).into(),
            rel: take(&mut self.rel, arena),
            rela: take(&mut self.rela, arena),
            applied: take(&mut self.applied, arena),
        }
    }
}

/// After an error the result is incomplete, and nothing is written.
pub fn run<'a>(link: &LaidOut<'_, 'a>) -> AllFixups<'a> {
    let sections: Vec<_> = link.program.sections.indices().collect();
    let mut all = AllFixups(Default::default());
    // A finished cubin either keeps its capsule as it is, or loses it.
    let images = if link.finished.is_some() { &[Image::Sass] } else { link.format.images() };
    for &image in images {
        // Past a limit, offsets overflow their fields, and each would only repeat that error.
        if link.diagnostics.has_errors() {
            break;
        }
        let scratch = || (Lists::default(), link.storage.arena());
        let results = link.workers.map_with(&sections, 512, scratch, |(lists, arena), &section| {
            let outcome = relocate(link, section, image, lists);
            outcome.and(Ok(lists.take(arena)))
        });
        let report = |problem: Box<Diagnostic>| {
            link.diagnostics.emit(*problem);
            Fixups::default()
        };
        all.0[image as usize] = results.into_iter().map(|result| result.unwrap_or_else(report)).collect();
        debug::add_patches(link, &mut all.0[image as usize], image);
    }
    all
}

/// Whether the output lists the relocations that the linker applied.
fn lists_applied_relocations(link: &LaidOut<'_, '_>) -> bool {
    link.options.preserve_relocations && !link.format.has_capsule
}

fn relocate(
    link: &LaidOut<'_, '_>,
    id: SectionId,
    image: Image,
    fixups: &mut Lists,
) -> Result<(), Box<Diagnostic>> {
    if link.layout.section_offsets[id].is_none() {
        return Ok(());
    }
    let site = Site { link, section: &link.program.sections[id], image };
    let is_capsule = image == Image::Mercury && matches!(site.section.role, Role::Code(_));

    let mut in_capsule = Vec::new();
    for relocation in link.resolution.surviving_relocations(&link.program, id, image) {
        match site.fate(relocation).map_err(|cause| site.refusal(relocation, &cause))? {
            Fate::Dropped => {}
            Fate::Cleared(patch) => fixups.patches.push((relocation.offset, patch)),
            Fate::Patched { patch, addend } => {
                if is_capsule {
                    in_capsule.push((relocation, patch));
                } else {
                    fixups.patches.push((relocation.offset, patch));
                }
                if slots::is_indexed(&site, relocation) {
                    let load = slots::start_of_slots(&site, relocation);
                    fixups.patches.push(load.map_err(|cause| site.refusal(relocation, &cause))?);
                }
                if lists_applied_relocations(link) {
                    // The output has one symbol for the whole section.
                    let is_of_section = link.program.symbols[relocation.symbol].kind == SymbolKind::Section;
                    let start =
                        link.layout.offset(&link.program, relocation.symbol, image).filter(|_| is_of_section);
                    fixups.applied.push(Relocation {
                        addend: Some(addend.wrapping_add_unsigned(start.unwrap_or(0))),
                        ..*relocation
                    });
                }
            }
            Fate::Kept(relocation, patch) => {
                if !is_capsule && let Some(patch) = patch {
                    fixups.patches.push((relocation.offset, patch));
                }
                match relocation.addend {
                    Some(_) => fixups.rela.push(relocation),
                    None => fixups.rel.push(relocation),
                }
            }
        }
    }
    if !in_capsule.is_empty() {
        fixups.patches = capsule::place(&site, in_capsule).map_err(|cause| {
            let file = &link.program.modules[site.section.module].name;
            let problem = catalogue::BAD_RELOCATION
                .with(format!("Cannot relocate {} in '{file}': {cause}", site.place()));
            problem.unsupported().cure("--binary-kind=sass links the machine code alone")
        })?;
    }
    Ok(())
}
