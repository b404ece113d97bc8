//! Gives single global and constant variables other offsets, or leaves them out.
//!
//! The compiler puts all of a file's variables of one kind in one section, and `layout` only joins whole sections.
//! So where a pass has decided about a variable, all sections of its area are taken apart first. The variables
//! that stay are copied to one new section, with their relocations. Other areas are not touched.
//!
//! ```text
//! a.o: [x][y]   b.o: [z]     discard y, place z at 0 and x at 16     new: [z]....[x]
//! ```

use cubin::Image;
use cubin::elf::{Home, Relocation};
use foldhash::HashMap;

use super::{Area, Decision, Layout, Placement, place_commons, place_data};
use crate::input::{Loaded, NewSection};
use crate::link::Pruned;
use crate::link::prune::Live;
use crate::link::resolve::Resolution;
use crate::model::{Program, Role, Section, SectionId, SymbolId, SymbolKind};

/// What messages call the module of the new sections.
const MODULE_NAME: &str = "<rearranged variables>";

pub(super) fn area_of(program: &Program<'_>, id: SymbolId) -> Option<Area> {
    if program.symbols[id].home == Home::Common {
        return Some(Area::Zeros);
    }
    let role = program.role_of(id)?;
    Area::OF_PROGRAM.into_iter().find(|area| area.role() == role)
}

/// A cubin does not record it. It is at most what the variable has been given, so that is kept.
pub(super) fn alignment(program: &Program<'_>, id: SymbolId) -> u64 {
    let symbol = &program.symbols[id];
    match symbol.home {
        Home::Section(section) => 1 << (symbol.value | program.sections[section].align).trailing_zeros(),
        _ => symbol.value,
    }
}

/// Where the global and constant variables that stay are going to be.
pub(super) fn placements(link: &Pruned<'_, '_>, decision: &Decision) -> Vec<Placement> {
    let built_in = match &link.finished {
        Some(finished) => super::finished::placements(link, finished),
        None => built_in_placements(link),
    };
    let mut all = Vec::new();
    for area in Area::OF_PROGRAM {
        let mut placements: Vec<_> =
            built_in.iter().copied().filter(|placement| placement.area == area).collect();
        placements.sort_by_key(|placement| placement.offset);

        let count = placements.len();
        placements.retain(|placement| !link.live.discarded.contains(&placement.symbol));
        if placements.len() < count {
            close_gaps(&mut placements);
        }
        follow(decision, &mut placements);
        all.extend(placements);
    }
    all
}

fn built_in_placements(link: &Pruned<'_, '_>) -> Vec<Placement> {
    let (program, mut placements) = (&link.program, Vec::new());
    let mut layout = Layout::empty(program);
    place_data(link, &mut layout);
    place_commons(link, &mut layout);
    for &symbol in &link.resolution.definitions {
        if program.symbols[symbol].kind == SymbolKind::Variable
            && let Some(area) = area_of(program, symbol)
            && let Some(offset) = layout.offset(program, symbol, Image::Sass)
        {
            let (size, align) = (program.symbols[symbol].size, alignment(program, symbol));
            placements.push(Placement { symbol, area, size, align, offset });
        }
    }
    placements
}

/// Gives variables the offsets that passes have chosen. Any other that is in their way goes to the end.
fn follow(decision: &Decision, placements: &mut [Placement]) {
    let (mut chosen, mut end) = (Vec::new(), 0);
    for placement in placements.iter_mut() {
        if let Some(&offset) = decision.offsets.get(&placement.symbol) {
            placement.offset = offset;
            chosen.push(offset..offset + placement.size);
        }
        end = end.max(placement.offset + placement.size);
    }
    chosen.sort_by_key(|extent| extent.start);
    for placement in
        placements.iter_mut().filter(|placement| !decision.offsets.contains_key(&placement.symbol))
    {
        let earlier =
            &chosen[..chosen.partition_point(|extent| extent.start < placement.offset + placement.size)];
        if earlier.last().is_some_and(|extent| extent.end > placement.offset) {
            placement.offset = end.next_multiple_of(placement.align);
            end = placement.offset + placement.size;
        }
    }
}

fn close_gaps(placements: &mut [Placement]) {
    let mut end = 0_u64;
    for placement in placements {
        placement.offset = end.next_multiple_of(placement.align);
        end = placement.offset + placement.size;
    }
}

/// Carries out what passes have decided about single variables. An error says why that cannot be done.
pub fn rearrange(
    loaded: &mut Loaded<'_>,
    resolution: &Resolution,
    live: &Live,
    decision: &Decision,
) -> Result<(), String> {
    let decided = live.discarded.iter().chain(decision.offsets.keys());
    let touched: Vec<_> = decided.filter_map(|&id| area_of(&loaded.program, id)).collect();
    if touched.is_empty() {
        return Ok(());
    }
    if loaded.format.is_relocatable {
        return Err("a partial link leaves that to the final one".into());
    }
    let all = placements(&Pruned::new(loaded, resolution, live), decision);
    for area in Area::OF_PROGRAM.into_iter().filter(|area| touched.contains(area)) {
        check_separable(&loaded.program, area)?;
        let placements: Vec<_> = all.iter().copied().filter(|placement| placement.area == area).collect();
        move_to_new_section(loaded, area, &placements);
    }
    Ok(())
}

/// Requires every byte that matters in the area to belong to one variable, and to be reached only through its name.
pub fn check_separable(program: &Program<'_>, area: Area) -> Result<(), String> {
    if area == Area::Shared {
        let fixed = program.modules.iter().find(|module| module.has_fixed_offsets);
        return fixed
            .map_or(Ok(()), |module| Err(format!("'{}' has offsets built into its code", module.name)));
    }
    let mut extents: HashMap<SectionId, Vec<_>> = HashMap::default();
    for symbol in &program.symbols {
        if let (SymbolKind::Variable, Home::Section(section)) = (symbol.kind, symbol.home) {
            extents.entry(section).or_default().push(symbol.value..symbol.value + symbol.size);
        }
    }
    for (id, section) in program.sections.iter_enumerated() {
        let module = &program.modules[section.module];
        let refuse = |why: &str| Err(format!("'{}' {why}", module.name));
        let mut targets = section.relocations.iter().map(|relocation| relocation.symbol);
        if targets
            .any(|id| program.symbols[id].kind != SymbolKind::Variable && area_of(program, id) == Some(area))
        {
            return refuse("refers to data by its section, and not by a variable's name");
        }
        if section.role != area.role() || section.size == 0 {
            continue;
        }
        let has_built_in_offsets =
            module.has_fixed_offsets || module.linker().is_some_and(|note| note.tool == b"nvlink");
        if section.role == Role::UserConstants && has_built_in_offsets {
            return refuse("has the offsets of its constants built into its code");
        }
        let mut extents = extents.remove(&id).unwrap_or_default();
        extents.retain(|extent| !extent.is_empty());
        extents.sort_by_key(|extent| extent.start);
        extents.push(section.size..section.size);
        let mut end = 0;
        for extent in extents {
            if extent.start < end {
                return refuse("has variables that overlap");
            }
            if !is_blank(section, end..extent.start) {
                return refuse("has data that belongs to no variable");
            }
            end = extent.end;
        }
    }
    Ok(())
}

fn is_blank(section: &Section<'_>, gap: std::ops::Range<u64>) -> bool {
    let bytes = section.contents.get(gap.start as usize..gap.end as usize).unwrap_or_default();
    gap.is_empty()
        || bytes.iter().all(|&byte| byte == 0)
            && !section.relocations.iter().any(|relocation| gap.contains(&relocation.offset))
}

/// The relocations within the variables, at their new offsets.
fn moved_relocations(
    program: &Program<'_>,
    placements: &[Placement],
    image: Image,
) -> Vec<Relocation<SymbolId>> {
    let mut sorted: HashMap<SectionId, Vec<Relocation<SymbolId>>> = HashMap::default();
    let mut moved = Vec::new();
    for placement in placements {
        let symbol = &program.symbols[placement.symbol];
        let Home::Section(section) = symbol.home else { continue };
        let all = sorted.entry(section).or_insert_with(|| {
            let mut all = program.sections[section].relocations_in(image).to_vec();
            all.sort_by_key(|relocation| relocation.offset);
            all
        });
        let first = all.partition_point(|relocation| relocation.offset < symbol.value);
        for relocation in all[first..].iter().take_while(|next| next.offset < symbol.value + symbol.size) {
            moved.push(Relocation {
                offset: relocation.offset - symbol.value + placement.offset,
                ..*relocation
            });
        }
    }
    moved
}

fn move_to_new_section(loaded: &mut Loaded<'_>, area: Area, placements: &[Placement]) {
    let (program, role) = (&loaded.program, area.role());
    let size = placements.iter().map(|placement| placement.offset + placement.size).max().unwrap_or(0);
    let align = placements.iter().map(|placement| placement.align).max().unwrap_or(1);
    let mut contents = Vec::new();
    if role.holds_initial_values() {
        contents = vec![0; size as usize];
        for placement in placements {
            let symbol = &program.symbols[placement.symbol];
            let Home::Section(section) = symbol.home else { continue };
            let bytes = &program.sections[section].contents[symbol.value as usize..][..symbol.size as usize];
            contents[placement.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
    }
    let [relocations, twin_relocations] =
        [Image::Sass, Image::Mercury].map(|image| moved_relocations(program, placements, image));

    // What is not given a new home below is no longer defined, so no later phase sees it.
    for id in loaded.program.symbols.indices() {
        if loaded.program.symbols[id].kind == SymbolKind::Variable
            && area_of(&loaded.program, id) == Some(area)
        {
            loaded.program.symbols[id].home = Home::Undefined;
        }
    }
    for section in loaded.program.sections.iter_mut().filter(|section| section.role == role) {
        section.is_vacated = true;
    }
    if placements.is_empty() {
        return;
    }
    let id = loaded.add_section(MODULE_NAME, NewSection { role, size, align, contents }, None);
    let section = &mut loaded.program.sections[id];
    section.relocations = relocations;
    if let Some(twin) = &mut section.twin {
        twin.relocations = twin_relocations;
    }
    for placement in placements {
        let symbol = &mut loaded.program.symbols[placement.symbol];
        (symbol.home, symbol.value) = (Home::Section(id), placement.offset);
    }
}
