//! Host objects. A section of fatbins changes its size where it is, and symbols and addends follow the fatbins.

use object::LittleEndian as LE;
use object::elf::{self as raw, Rela64};
use object::read::elf::{Rela as _, SectionHeader as _};

use super::host_file::{HostFile, Moves};
use super::patchwork::{Piece, Splices, size_of_all};
use super::{Replacement, Site};
use crate::{Result, unknown};

/// What follows a section moves by a multiple of this, which keeps all tables aligned.
const STEP: u64 = 64;

pub fn rebuild(file: &HostFile<'_>, sites: &[Site<'_>], replacements: &[Replacement]) -> Result<Vec<Piece>> {
    let (mut splices, mut headers) = (file.splices(), Vec::from_iter(file.sections.iter().copied()));
    // The old end of each section that changes, and how far all from there on moves for it.
    let mut shifts = Vec::new();
    for section in &file.fatbin_sections {
        let moves = Moves::new(file, section, sites, replacements)?;
        if moves.is_empty() {
            continue;
        }
        file.move_symbols(section.index, &moves, [0, 0], &mut splices)?;
        move_addends(file, section.index, &moves, &mut splices)?;

        let header = &mut headers[section.index];
        let (start, old_size, new_size) =
            (header.sh_offset(LE), header.sh_size(LE), size_of_all(&moves.pieces));
        let padding = old_size.wrapping_sub(new_size) % STEP;
        header.sh_size.set(LE, new_size);
        shifts.push((start + old_size, (new_size + padding).wrapping_sub(old_size)));
        splices.replace(start..start + old_size, [moves.pieces, vec![Piece::Zeros(padding)]].concat());
    }
    if shifts.is_empty() {
        return splices.finish();
    }

    let moved = |offset: u64| {
        let earlier = shifts.iter().filter(|&&(end, _)| end <= offset);
        earlier.fold(offset, |offset, &(_, shift)| offset.wrapping_add(shift))
    };
    for header in &mut headers {
        header.sh_offset.set(LE, moved(header.sh_offset(LE)));
    }
    let (mut file_header, table) = (*file.header, file.header.e_shoff.get(LE));
    file_header.e_shoff.set(LE, moved(table));
    splices.put(0, &file_header);
    splices.put_bytes(table, object::pod::bytes_of_slice(&headers));
    splices.finish()
}

fn move_addends(file: &HostFile<'_>, index: usize, moves: &Moves, splices: &mut Splices) -> Result<()> {
    let mut symbols = (None, Vec::new());
    for section in file.sections.iter() {
        if [raw::SHT_REL, raw::SHT_CREL].contains(&section.sh_type(LE)) {
            unknown!("it has relocations in a form that warpld cannot change");
        }
        if section.sh_type(LE) != raw::SHT_RELA {
            continue;
        }
        let table = section.sh_link(LE) as usize;
        if symbols.0 != Some(table) {
            symbols = (Some(table), file.symbols(table)?);
        }
        for (offset, old) in file.rows::<Rela64<LE>>(section)? {
            let symbol =
                symbols.1.get(old.r_sym(LE, false) as usize).filter(|&&(_, _, home)| home == Some(index));
            // An addend that leads out of the section only corrects for the place of the instruction.
            if let Some((_, symbol, _)) = symbol
                && let Some(target) = symbol.st_value.get(LE).checked_add_signed(old.r_addend(LE))
            {
                let addend = moves.follow(target)?.wrapping_sub(moves.follow(symbol.st_value.get(LE))?);
                let mut relocation = *old;
                relocation.r_addend.set(LE, addend as i64);
                splices.put(offset, &relocation);
            }
        }
    }
    Ok(())
}
