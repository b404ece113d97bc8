//! What each kernel of a linked cubin needs.

use std::collections::{BTreeMap, HashMap};

use crate::Result;
use crate::elf::{self, CodeInfo, SectionType, flags, names};
use crate::info::{Attribute, Records, UNKNOWN_STACK};

/// Sizes are in bytes.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct Kernel {
    /// For each thread, with its callees'.
    pub registers: u32,
    /// `None` if it has no bound.
    pub stack: Option<u32>,
    /// Its static shared memory, with what the system reserves.
    pub shared: u64,
    /// Its own machine code.
    pub code: u64,
}

/// The kernels, by name.
pub fn read(file: &elf::File<'_>) -> Result<BTreeMap<Vec<u8>, Kernel>> {
    let Some(table) = file.sections().position(|section| section.kind == SectionType::SYMTAB) else {
        return Ok(BTreeMap::new());
    };
    let symbols = file.symbols_to_copy(table as u32)?;
    let (mut numbers, mut shared_sizes) = (HashMap::new(), HashMap::new());
    for section in file.sections() {
        if section.kind == SectionType::INFO && section.info == 0 {
            for record in Records::parse(file.contents(&section)?)? {
                numbers.insert((record.subject(), record.attribute), record.number());
            }
        } else if file.name(&section)?.starts_with(names::KERNEL_SHARED.as_bytes()) {
            shared_sizes.insert(section.info, section.size);
        }
    }

    let mut kernels = BTreeMap::new();
    for (index, section) in (0..).zip(file.sections()) {
        if section.flags & flags::EXECUTE == 0 {
            continue;
        }
        let info = CodeInfo::unpack(section.info);
        let symbol = symbols.get(info.symbol)?;
        if !symbol.flags.is_kernel() {
            continue;
        }
        let number = |attribute| numbers.get(&(Some(info.symbol), attribute)).copied();
        let stack = number(Attribute::MIN_STACK_SIZE).or(number(Attribute::FRAME_SIZE)).unwrap_or(0);
        let kernel = Kernel {
            registers: number(Attribute::REGCOUNT).unwrap_or(info.registers.into()),
            stack: (stack != UNKNOWN_STACK).then_some(stack),
            shared: shared_sizes.get(&index).copied().unwrap_or(0),
            code: section.size,
        };
        kernels.insert(symbols.string(symbol.name)?.to_vec(), kernel);
    }
    Ok(kernels)
}
