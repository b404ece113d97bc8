//! Programs and shared libraries. None of their code or data can move.
//!
//! A fatbin that is no larger than before stays where it is. If any has grown, the whole section goes to a new segment at
//! the end, and the *wrappers* through which constructors register the fatbins are pointed there. The section's header
//! goes along, so that `cuobjdump` finds the new code and `strip` keeps it.
//!
//! ```text
//! before   [ code | .nv_fatbin      ] [ data: wrapper -> .nv_fatbin ]
//! after    [ code | .warpld.vacated ] [ data: wrapper -> .nv_fatbin ] [ .nv_fatbin ]
//! ```

use std::collections::BTreeMap;

use object::elf::{self as raw, Dyn64, ProgramHeader64, Rela64, SectionHeader64};
use object::read::elf::{FileHeader as _, ProgramHeader as _, Rela as _, SectionHeader as _};
use object::{LittleEndian as LE, U64, pod};

use super::host_file::{FatbinSection, HostFile, Moves, VACATED, damaged};
use super::patchwork::{Piece, Splices, size_of_all};
use super::{Replacement, Site, Use, assemble};
use crate::{Result, c_string, malformed, unknown};

const WRAPPERS: &[u8] = b".nvFatBinSegment";
/// The low half of a wrapper's first word. Its second word points to the fatbin.
const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const WORD_SIZE: u64 = 8;
/// The largest page size of both kinds of host.
const PAGE_SIZE: u64 = 1 << 16;
/// No program has addresses beyond this, and sums of smaller numbers cannot overflow.
const ADDRESS_LIMIT: u64 = 1 << 56;

/// Eight bytes of the file that say where a fatbin is.
struct Pointer {
    /// `None` if a symbol gives the address, and that is moved as a symbol.
    offset: Option<u64>,
    target: u64,
}

/// The wrappers' words, and the addends of the relocations that the loader applies.
fn pointers(file: &HostFile<'_>) -> Result<Vec<Pointer>> {
    let (relative, mut found) = match file.header.e_machine(LE) {
        raw::EM_AARCH64 => (raw::R_AARCH64_RELATIVE, Vec::new()),
        _ => (raw::R_X86_64_RELATIVE, Vec::new()),
    };
    for section in file.sections.iter() {
        if section.sh_type(LE) == raw::SHT_RELA && section.sh_flags(LE).contains(raw::SHF_ALLOC) {
            let table = section.sh_link(LE) as usize;
            let is_dynamic = file.section(table).is_ok_and(|table| table.sh_type(LE) == raw::SHT_DYNSYM);
            let symbols = if is_dynamic { file.symbols(table)? } else { Vec::new() };
            for (offset, relocation) in file.rows::<Rela64<LE>>(section)? {
                let addend = relocation.r_addend(LE) as u64;
                if relocation.r_type(LE, false) == relative {
                    found.push(Pointer { offset: Some(offset + 2 * WORD_SIZE), target: addend });
                } else if let Some((_, symbol, Some(_))) = symbols.get(relocation.r_sym(LE, false) as usize)
                    && addend == 0
                {
                    found.push(Pointer { offset: None, target: symbol.st_value.get(LE) });
                }
            }
        } else if file.name(section)? == WRAPPERS {
            let words: Vec<_> = file.rows::<U64<LE>>(section)?.collect();
            for [(_, magic), (offset, pointer)] in words.array_windows() {
                if magic.get(LE) as u32 == WRAPPER_MAGIC {
                    found.push(Pointer { offset: Some(*offset), target: pointer.get(LE) });
                }
            }
        }
    }
    Ok(found)
}

pub fn find_uses(file: &HostFile<'_>, sites: &mut [Site<'_>]) -> Result<()> {
    let mut targets: Vec<_> = pointers(file)?.into_iter().map(|pointer| pointer.target).collect();
    targets.sort_unstable();
    for section in &file.fatbin_sections {
        let header = file.section(section.index)?;
        for site in &mut sites[section.sites.clone()] {
            let address = header.sh_addr(LE).wrapping_add(site.range.start - header.sh_offset(LE));
            if section.is_relocatable {
                site.usage = Use::Linked;
            } else if targets.binary_search(&address).is_err() {
                site.usage = Use::Unreferenced;
            }
        }
    }
    Ok(())
}

/// The table of tags for the dynamic loader.
struct Dynamic<'a> {
    offset: u64,
    tags: Vec<Dyn64<LE>>,
    strings_index: usize,
    strings: &'a [u8],
}

fn dynamic<'a>(file: &HostFile<'a>) -> Result<Option<Dynamic<'a>>> {
    let Some(section) = file.sections.iter().find(|section| section.sh_type(LE) == raw::SHT_DYNAMIC) else {
        return Ok(None);
    };
    let strings_index = section.sh_link(LE) as usize;
    let strings = file.section(strings_index)?.data(LE, file.data).map_err(damaged)?;
    let tags = file.rows::<Dyn64<LE>>(section)?.map(|(_, tag)| *tag).collect();
    Ok(Some(Dynamic { offset: section.sh_offset(LE), tags, strings_index, strings }))
}

pub fn needed_libraries<'a>(file: &HostFile<'a>) -> Result<Vec<&'a [u8]>> {
    let Some(Dynamic { tags, strings, .. }) = dynamic(file)? else { return Ok(Vec::new()) };
    let needed = tags.iter().filter(|tag| tag.d_tag.get(LE) == raw::DT_NEEDED);
    Ok(needed.filter_map(|tag| c_string(strings, tag.d_val.get(LE) as usize)).collect())
}

struct Rebuilder<'r, 'a> {
    file: &'r HostFile<'a>,
    splices: Splices,
    headers: Vec<SectionHeader64<LE>>,
    segments: Vec<ProgramHeader64<LE>>,
    /// What the new segment holds so far. It starts at the end of the old file.
    tail: Vec<Piece>,
    tail_address: u64,
}

pub fn rebuild(
    file: &HostFile<'_>,
    sites: &[Site<'_>],
    replacements: &[Replacement],
    library: Option<&[u8]>,
) -> Result<Vec<Piece>> {
    let (mut splices, mut grown) = (file.splices(), None);
    for section in &file.fatbin_sections {
        let moves = Moves::new(file, section, sites, replacements)?;
        if !moves.all_fit() && (section.is_relocatable || grown.is_some()) {
            unknown!("a fatbin that cannot move would grow");
        }
        for place in section.sites.clone() {
            let (Some(entries), old) = (&replacements[place], sites[place].range.clone()) else { continue };
            let size = old.end - old.start;
            // No stale copy of the code may stay behind.
            splices.replace(
                old,
                if moves.all_fit() { assemble(entries, size)? } else { vec![Piece::Zeros(size)] },
            );
        }
        if !moves.all_fit() {
            grown = Some((section, moves));
        }
    }
    if grown.is_none() && library.is_none() {
        return splices.finish();
    }

    let segments = file.header.program_headers(LE, file.data).map_err(damaged)?.to_vec();
    let ends = segments.iter().filter(|segment| segment.p_type(LE) == raw::PT_LOAD);
    let end = ends.map(|segment| segment.p_vaddr(LE).saturating_add(segment.p_memsz(LE))).max();
    let Some(end) = end.filter(|&end| end < ADDRESS_LIMIT) else { malformed!("its segments are damaged") };
    let headers = file.sections.iter().copied().collect();
    let tail_address = end.next_multiple_of(PAGE_SIZE) + tail_offset(file) % PAGE_SIZE;
    let mut rebuilder = Rebuilder { file, splices, headers, segments, tail: Vec::new(), tail_address };
    let earlier = rebuilder.earlier_tail()?;
    let is_in_earlier = |index: usize| {
        earlier.is_some_and(|start| file.section(index).is_ok_and(|one| one.sh_addr(LE) >= start))
    };

    let mut vacated = None;
    if grown.is_none()
        && let Some(section) = file.fatbin_sections.iter().find(|section| is_in_earlier(section.index))
    {
        grown = Some((section, Moves::new(file, section, sites, replacements)?));
    }
    if let Some((section, moves)) = grown {
        vacated = (!is_in_earlier(section.index)).then(|| rebuilder.headers[section.index]);
        rebuilder.move_fatbins(section, moves)?;
    }
    match dynamic(file)? {
        Some(dynamic) if library.is_some() || is_in_earlier(dynamic.strings_index) => {
            rebuilder.move_strings(dynamic, library)?
        }
        None if library.is_some() => unknown!("it is linked statically, so it cannot load a library"),
        _ => {}
    }
    rebuilder.add_segment(earlier)?;
    rebuilder.finish(vacated)
}

fn tail_offset(file: &HostFile<'_>) -> u64 {
    (file.data.len() as u64).next_multiple_of(2 * WORD_SIZE)
}

impl Rebuilder<'_, '_> {
    /// The address of the last segment, if it holds only what an earlier rewrite has put there. The new one replaces it.
    fn earlier_tail(&self) -> Result<Option<u64>> {
        let loads = self.segments.iter().filter(|segment| segment.p_type(LE) == raw::PT_LOAD);
        let last =
            loads.max_by_key(|segment| segment.p_vaddr(LE)).filter(|last| last.p_flags(LE) == raw::PF_R);
        let Some(start) = last.map(|last| last.p_vaddr(LE)) else { return Ok(None) };
        let strings = dynamic(self.file)?.map(|dynamic| dynamic.strings_index);
        let is_ours = |index| {
            Some(index) == strings
                || self.file.fatbin_sections.iter().any(|one| one.index == index && !one.is_relocatable)
        };
        let is_inside = |section: &SectionHeader64<LE>| {
            section.sh_flags(LE).contains(raw::SHF_ALLOC) && section.sh_addr(LE) >= start
        };
        let inside: Vec<_> =
            (0..self.headers.len()).filter(|&index| is_inside(&self.headers[index])).collect();
        Ok((!inside.is_empty() && inside.into_iter().all(is_ours)).then_some(start))
    }

    /// Gives a section these contents, in the new segment. Returns its address.
    fn append(&mut self, index: usize, pieces: Vec<Piece>) -> u64 {
        let (used, header) = (size_of_all(&self.tail), &mut self.headers[index]);
        let address =
            (self.tail_address + used).next_multiple_of(header.sh_addralign(LE).clamp(WORD_SIZE, PAGE_SIZE));
        header.sh_addr.set(LE, address);
        header.sh_offset.set(LE, tail_offset(self.file) + (address - self.tail_address));
        header.sh_size.set(LE, size_of_all(&pieces));
        self.tail.push(Piece::Zeros(address - self.tail_address - used));
        self.tail.extend(pieces);
        address
    }

    fn move_fatbins(&mut self, section: &FatbinSection, moves: Moves) -> Result<()> {
        let old = self.headers[section.index];
        let (old_start, new_start) = (old.sh_addr(LE), self.append(section.index, moves.pieces.clone()));
        self.file.move_symbols(section.index, &moves, [old_start, new_start], &mut self.splices)?;
        let mut words = BTreeMap::new();
        for Pointer { offset, target } in pointers(self.file)? {
            if let Some(offset) = offset.filter(|_| target.wrapping_sub(old_start) < old.sh_size(LE)) {
                words.insert(offset, new_start + moves.follow(target - old_start)?);
            }
        }
        for (offset, address) in words {
            self.splices.put_bytes(offset, &address.to_le_bytes());
        }
        Ok(())
    }

    /// Moves the loader's strings to the new segment, and names `library` as the first that the file needs.
    fn move_strings(
        &mut self,
        Dynamic { offset, mut tags, strings_index, strings }: Dynamic<'_>,
        library: Option<&[u8]>,
    ) -> Result<()> {
        let mut new_strings = strings.to_vec();
        if let Some(library) = library {
            // The table cannot grow. Most linkers leave it spare rows, and the count of relative relocations is only a hint.
            let with =
                |wanted| (0..tags.len()).filter(|&row| tags[row].d_tag.get(LE) == wanted).collect::<Vec<_>>();
            let spare = with(raw::DT_NULL)
                .get(1)
                .or(with(raw::DT_RELACOUNT).first())
                .or(with(raw::DT_DEBUG).first())
                .copied();
            let Some(spare) = spare else { unknown!("it has no room to name one more library") };
            let mut needed = tags.remove(spare);
            needed.d_tag.set(LE, raw::DT_NEEDED);
            needed.d_val.set(LE, strings.len() as u64);
            tags.insert(0, needed);
            new_strings.extend(library.iter().chain(&[0]));
        }
        let size = new_strings.len() as u64;
        let address = self.append(strings_index, vec![Piece::New(new_strings)]);
        for tag in &mut tags {
            match tag.d_tag.get(LE) {
                raw::DT_STRTAB => tag.d_val.set(LE, address),
                raw::DT_STRSZ => tag.d_val.set(LE, size),
                _ => {}
            }
        }
        self.splices.put_bytes(offset, pod::bytes_of_slice(&tags));
        Ok(())
    }

    /// The table of segments cannot grow either, so the new one takes the row of one that the loader does not need.
    fn add_segment(&mut self, earlier: Option<u64>) -> Result<()> {
        let segments = &mut self.segments;
        let of_type = |kind| segments.iter().position(|segment| segment.p_type(LE) == kind);
        let is_earlier = |segment: &ProgramHeader64<LE>| {
            segment.p_type(LE) == raw::PT_LOAD && Some(segment.p_vaddr(LE)) == earlier
        };
        let properties = of_type(raw::PT_GNU_PROPERTY).map(|row| segments[row].p_offset(LE));
        let is_repeated = |segment: &ProgramHeader64<LE>| {
            segment.p_type(LE) == raw::PT_NOTE && Some(segment.p_offset(LE)) == properties
        };
        let candidates = [
            segments.iter().position(is_earlier),
            of_type(raw::PT_NULL),
            segments.iter().position(is_repeated),
            of_type(raw::PT_NOTE),
            of_type(raw::PT_PHDR).filter(|_| of_type(raw::PT_INTERP).is_none()),
        ];
        let Some(spare) = candidates.into_iter().flatten().next() else {
            unknown!("it has no room for one more segment; link it with --build-id, which leaves some");
        };
        let (mut segment, size) = (segments.remove(spare), size_of_all(&self.tail));
        segment.p_type.set(LE, raw::PT_LOAD);
        segment.p_flags.set(LE, raw::PF_R);
        segment.p_offset.set(LE, tail_offset(self.file));
        segment.p_vaddr.set(LE, self.tail_address);
        segment.p_paddr.set(LE, self.tail_address);
        segment.p_filesz.set(LE, size);
        segment.p_memsz.set(LE, size);
        segment.p_align.set(LE, PAGE_SIZE);
        let after_loads = segments
            .iter()
            .rposition(|segment| segment.p_type(LE) == raw::PT_LOAD)
            .map_or(0, |last| last + 1);
        segments.insert(after_loads, segment);
        self.splices.put_bytes(self.file.header.e_phoff.get(LE), pod::bytes_of_slice(segments));
        Ok(())
    }

    /// Puts the new segment behind the old file, and the sections' names and headers behind that.
    fn finish(mut self, vacated: Option<SectionHeader64<LE>>) -> Result<Vec<Piece>> {
        let (file, mut file_header) = (self.file, *self.file.header);
        let names_index = file.header.shstrndx(LE, file.data).map_err(damaged)? as usize;
        let mut names = file.section(names_index)?.data(LE, file.data).map_err(damaged)?.to_vec();
        if let Some(mut header) = vacated {
            header.sh_name.set(LE, names.len() as u32);
            names.extend(VACATED.bytes().chain([0]));
            self.headers.push(header);
        }
        let Some(count) = u16::try_from(self.headers.len()).ok().filter(|&count| count < raw::SHN_LORESERVE)
        else {
            unknown!("it has too many sections");
        };
        let names_offset = tail_offset(file) + size_of_all(&self.tail);
        let table_offset = (names_offset + names.len() as u64).next_multiple_of(WORD_SIZE);
        self.headers[names_index].sh_offset.set(LE, names_offset);
        self.headers[names_index].sh_size.set(LE, names.len() as u64);
        names.resize((table_offset - names_offset) as usize, 0);
        file_header.e_shoff.set(LE, table_offset);
        file_header.e_shnum.set(LE, count);
        self.splices.put(0, &file_header);

        let mut pieces = self.splices.finish()?;
        pieces.push(Piece::Zeros(tail_offset(file) - file.data.len() as u64));
        pieces.extend(self.tail);
        pieces.extend([Piece::New(names), Piece::New(pod::bytes_of_slice(&self.headers).to_vec())]);
        Ok(pieces)
    }
}
