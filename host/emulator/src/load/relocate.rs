//! The relocations that a linker leaves to the loader. Their fields are described here anew, so that a mistake in the
//! linker's table shows.

use cubin::elf::{Home, Relocation, SectionType, SymbolType};
use cubin::reloc::RelocationType as Type;
use sass::SIZE;
use sass::bits::Field;

use super::{Code, Placement, Tables, bad_cubin};
use crate::{Fault, FaultKind, Memory};

/// The symbols that the driver gives a place in the reserved shared memory start like this.
const RESERVED_SHARED: &[u8] = b".nv.reservedSmem.";

/// Where a relocation writes, and what.
struct Recipe {
    field: Field,
    /// How many low bits of the value are left out.
    shift: u32,
    /// Whether a constant variable stands for its generic address, and not for its offset in the bank.
    is_generic: bool,
}

/// `None` for a type that changes nothing which the emulator executes.
fn recipe(kind: Type) -> Result<Option<Recipe>, Fault> {
    let byte_after = |first: Type| kind.0.checked_sub(first.0).filter(|&byte| byte < 8);
    let is_generic = matches!(kind, Type::G32 | Type::G64) || byte_after(Type::G8_0).is_some();
    let (runs, shift) = match kind {
        Type::DATA32 | Type::G32 | Type::FUNC_DESC_32 | Type::UNIFIED_32 | Type::DATA32_LO => {
            (vec![(0, 32)], 0)
        }
        Type::DATA32_HI => (vec![(0, 32)], 32),
        Type::DATA64 | Type::G64 | Type::FUNC_DESC_64 | Type::UNIFIED => (vec![(0, 64)], 0),
        Type::ABS32_32 | Type::FUNC_DESC32_32 => (vec![(32, 32)], 0),
        Type::ABS32_LO_32 | Type::FUNC_DESC32_LO_32 | Type::UNIFIED32_LO_32 => (vec![(32, 32)], 0),
        Type::ABS32_HI_32 | Type::FUNC_DESC32_HI_32 | Type::UNIFIED32_HI_32 => (vec![(32, 32)], 32),
        Type::ABS24_40 => (vec![(40, 24)], 0),
        Type::ABS47_34 => (vec![(34, 47)], 2),
        Type::ABS55_16_34 => (vec![(16, 8), (34, 47)], 2),
        Type::ABS56_16_34 => (vec![(16, 8), (34, 48)], 2),
        Type::YIELD_OPCODE9_0 | Type::YIELD_CLEAR_PRED4_87 | Type::UNUSED_CLEAR32 | Type::UNUSED_CLEAR64 => {
            return Ok(None);
        }
        // The instructions that would use these slots stop the run.
        Type::TEX_HEADER_INDEX
        | Type::SAMP_HEADER_INDEX
        | Type::SAMP_HEADER_INDEX_0
        | Type::SURF_HEADER_INDEX
        | Type::SURF_HW_DESC
        | Type::SURF_HW_SW_DESC => return Ok(None),
        _ => match [Type::DATA8_0, Type::G8_0, Type::FUNC_DESC_8_0, Type::UNIFIED_8_0]
            .into_iter()
            .find_map(byte_after)
        {
            Some(byte) => (vec![(0, 8)], 8 * byte),
            None => {
                let cause = format!("it leaves a relocation of type {kind} to the loader");
                return Err(Fault::new(FaultKind::Unsupported, cause));
            }
        },
    };
    Ok(Some(Recipe { field: Field { runs }, shift, is_generic }))
}

impl Recipe {
    fn size(&self) -> usize {
        (self.field.mask().ilog2() / 8 + 1) as usize
    }

    fn apply(&self, word: u128, symbol: u64, addend: Option<i64>) -> u128 {
        let addend = addend.map_or(self.field.get(word) << self.shift, |addend| addend as u64);
        self.field.holding(symbol.wrapping_add(addend) >> self.shift).apply(word)
    }
}

fn symbol_value(
    tables: &Tables<'_>,
    placements: &[Placement],
    code: &mut Code,
    relocation: Relocation,
    is_generic: bool,
) -> Result<u64, Fault> {
    let (name, symbol) = tables.symbol(relocation.symbol)?;
    let start = match symbol.home {
        Home::Section(section) => match placements.get(section as usize) {
            Some(&(Placement::Code(address) | Placement::Global(address))) => address,
            Some(&Placement::Constant(address)) if is_generic => address,
            _ => 0,
        },
        Home::Undefined if symbol.kind == SymbolType::FUNCTION => code.driver_function(name),
        Home::Undefined if name.is_empty() || name.starts_with(RESERVED_SHARED) => 0,
        _ => {
            return Err(bad_cubin(format!(
                "it refers to '{}', which it does not define",
                super::readable(name)
            )));
        }
    };
    Ok(start.wrapping_add(symbol.value))
}

pub fn apply_all(
    tables: &Tables<'_>,
    placements: &[Placement],
    code: &mut Code,
    memory: &mut Memory,
) -> Result<(), Fault> {
    for (_, table) in tables.sections() {
        if !matches!(table.kind, SectionType::REL | SectionType::RELA) {
            continue;
        }
        let placement = placements.get(table.info as usize).copied().unwrap_or(Placement::Nowhere);
        let (Placement::Code(start) | Placement::Global(start) | Placement::Constant(start)) = placement
        else {
            continue;
        };
        let size = tables.sections[table.info as usize].size;
        let outside =
            || bad_cubin(format!("{} has an offset outside its section", tables.file.describe(table)));
        for relocation in tables.file.relocations(table)? {
            let Some(recipe) = recipe(relocation.kind)? else { continue };
            if relocation.offset >= size {
                return Err(outside());
            }
            let value = symbol_value(tables, placements, code, relocation, recipe.is_generic)?;
            let address = start + relocation.offset;
            if let Placement::Code(_) = placement {
                let index = code.index(address).ok_or_else(outside)?;
                let word = &mut code.words[index as usize];
                *word = recipe.apply(*word, value, relocation.addend);
            } else {
                let bytes = memory.bytes_mut(address, recipe.size()).ok_or_else(outside)?;
                let mut word = [0; SIZE as usize];
                word[..bytes.len()].copy_from_slice(bytes);
                let word = recipe.apply(u128::from_le_bytes(word), value, relocation.addend).to_le_bytes();
                bytes.copy_from_slice(&word[..bytes.len()]);
            }
        }
    }
    Ok(())
}
