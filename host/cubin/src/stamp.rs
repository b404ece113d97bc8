//! The mark by which a cubin says that warpld has linked it.
//!
//! Cubins of CUDA 12 have no note for that, and ptxas writes the cubin of a whole program. Every cubin has
//! string tables, though, and a string that nothing refers to means nothing to a driver.

use memchr::memmem;

use crate::elf::{self, SectionType, names};
use crate::{Result, c_string};

/// A string table holds this, followed by warpld's version. No name has a space.
pub const PREFIX: &str = "warpld ";

/// The mark, such as `warpld 0.1.0`, if the cubin has one.
pub fn find<'a>(file: &elf::File<'a>) -> Result<Option<&'a [u8]>> {
    let start = [b"\0", PREFIX.as_bytes()].concat();
    for section in file.sections().filter(|section| section.kind == SectionType::STRTAB) {
        let strings = file.contents(&section)?;
        if let Some(at) = memmem::find(strings, &start) {
            return Ok(c_string(strings, at + 1));
        }
    }
    Ok(None)
}

/// Marks a cubin of ptxas's, and moves nothing in it. Returns whether there was room.
///
/// ptxas starts the symbols' string table with the names of the ELF tables, which no symbol has.
pub fn add(image: &mut [u8], mark: &str) -> Result<bool> {
    let unused = ["", names::SECTION_NAMES, names::STRINGS, names::SYMBOLS, ""].join("\0");
    let file = elf::File::parse(image)?;
    let mut place = None;
    for (index, table) in (0..).zip(file.sections()) {
        if !matches!(table.kind, SectionType::SYMTAB | SectionType::MERCURY_SYMTAB) {
            continue;
        }
        let (symbols, strings) = (file.symbols(index)?, file.section(table.link)?);
        let is_names_table = file.name(&strings)? != names::STRINGS.as_bytes();
        if is_names_table || !file.contents(&strings)?.starts_with(unused.as_bytes()) {
            return Ok(false);
        }
        for symbol in 0..symbols.count() {
            if (1..unused.len()).contains(&(symbols.get(symbol)?.name as usize)) {
                return Ok(false);
            }
        }
        place = Some(strings.offset as usize + 1);
    }
    let Some(at) = place.filter(|_| mark.len() + 2 <= unused.len()) else { return Ok(false) };
    image[at..at + mark.len()].copy_from_slice(mark.as_bytes());
    image[at + mark.len()] = 0;
    Ok(true)
}
