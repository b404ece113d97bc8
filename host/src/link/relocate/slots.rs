//! The indexed loads of image slots in unoptimised code from sm_100 on.
//!
//! ```text
//! MOV R20, `(sampler)
//! LDC R20, c[0x0][R20+0x390]
//! ```
//!
//! The `MOV` gets the slot's offset among the slots. The `LDC` has no relocation, and holds the start of
//! the slots as the compiler guessed it from one file. NVIDIA's finalizer corrects that, and so must we.

use cubin::Image;
use cubin::elf::{Bank, Relocation};
use cubin::reloc::{Action, Patch, RelocationType};

use super::fate::Site;
use crate::model::{Role, SymbolId, SymbolKind};

const LDC: u128 = 0xb82;
const RESULT_SHIFT: u32 = 16;
const INDEX_SHIFT: u32 = 24;

/// Whether the relocation is that of such a `MOV`.
pub fn is_indexed(site: &Site<'_, '_>, relocation: &Relocation<SymbolId>) -> bool {
    relocation.kind == RelocationType::ABS16_32
        && site.image == Image::Sass
        && site.link.format.arch.is_mercury()
        && matches!(site.section.role, Role::Code(_))
        && matches!(site.link.program.symbols[relocation.symbol].kind, SymbolKind::Image(_))
}

/// The patch for the `LDC`, and its offset.
pub fn start_of_slots(
    site: &Site<'_, '_>,
    relocation: &Relocation<SymbolId>,
) -> Result<(u64, Patch), String> {
    let mut words = sass::words(&site.section.contents[relocation.offset as usize..]);
    let is_load = match (words.next(), words.next()) {
        (Some(index), Some(load)) => {
            load & sass::form::OPCODE == LDC && (load >> INDEX_SHIFT) as u8 == (index >> RESULT_SHIFT) as u8
        }
        _ => false,
    };
    let patch = match RelocationType::CONST_FIELD21_38.action() {
        Some(Action::Fill(field)) if is_load => {
            field.encode(site.link.layout.slots_start as i64, Bank::PARAMETERS)
        }
        _ => None,
    };
    let patch = patch.ok_or("no load of the slot follows")?;
    Ok((relocation.offset + sass::SIZE, patch))
}
