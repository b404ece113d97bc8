//! Finds where a capsule keeps the fields that the linker fills.

use cubin::capsule::Map;
use cubin::elf::Relocation;
use cubin::reloc::Patch;
use cubin::{Image, Result, malformed};

use super::fate::{Fate, Site};
use crate::model::{Role, SymbolId};

/// Both images fill the same fields in the same order, which tells each patch its machine instruction.
/// Returns the patches that the capsule itself needs, at their offsets in it.
pub fn place(
    site: &Site<'_, '_>,
    mut patches: Vec<(&Relocation<SymbolId>, Patch)>,
) -> Result<Vec<(u64, Patch)>> {
    let machine = Site { image: Image::Sass, ..*site };
    let is_filled_in_both = |relocation: &&Relocation<SymbolId>| {
        site.link.program.role_of(site.link.resolution.of(relocation.symbol)) != Some(Role::ReservedShared)
            && matches!(machine.fate(relocation), Ok(Fate::Patched { .. }))
    };
    let mut partners: Vec<_> = site.section.relocations.iter().filter(is_filled_in_both).collect();
    partners.sort_by_key(|relocation| relocation.offset);
    patches.sort_by_key(|(relocation, _)| relocation.offset);
    let target = |relocation: &Relocation<SymbolId>| (relocation.symbol, relocation.addend);
    if !partners
        .iter()
        .map(|partner| target(partner))
        .eq(patches.iter().map(|(relocation, _)| target(relocation)))
    {
        malformed!("its capsule and its machine code have different relocations");
    }

    let capsule = site.section.contents_in(Image::Mercury);
    let map = Map::new(capsule, site.section.size)?;
    let mut placed = Vec::new();
    for (partner, (relocation, patch)) in partners.into_iter().zip(patches) {
        let Some(at) = map.field(partner.offset, relocation.offset)? else { continue };
        if !patch.is_blank(&capsule[at as usize..]) {
            malformed!("its capsule has no field for the relocation at {:#x}", partner.offset);
        }
        placed.push((at, patch));
    }
    Ok(placed)
}
