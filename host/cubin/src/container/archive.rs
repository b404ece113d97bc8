//! Static libraries. Members change their sizes, and the index of symbols follows them.

use std::collections::HashMap;
use std::ops::Range;

use ::object::read::archive::{ArchiveFile, ArchiveKind};

use super::host_file::{HostFile, damaged};
use super::patchwork::{Piece, Splices, size_of_all};
use super::{Replacement, Site, object};
use crate::{Error, Result, elf, fatbin, malformed, unknown};

const HEADER_SIZE: u64 = 60;
/// Where a member's header has its size, in decimal.
const SIZE_FIELD: Range<u64> = 48..58;

pub struct Member<'a> {
    range: Range<u64>,
    /// Set if it is a host object.
    pub file: Option<HostFile<'a>>,
}

pub fn parse<'a>(data: &'a [u8], sites: &mut Vec<Site<'a>>) -> Result<Vec<Member<'a>>> {
    let archive = ArchiveFile::parse(data).map_err(damaged)?;
    if archive.is_thin() {
        unknown!("it is a thin archive, which only names its members; rewrite those");
    }
    if ![ArchiveKind::Gnu, ArchiveKind::Gnu64, ArchiveKind::Unknown].contains(&archive.kind()) {
        unknown!("it is an archive in a format other than GNU's");
    }
    let mut members = Vec::new();
    for member in archive.members() {
        let member = member.map_err(damaged)?;
        let (contents, (start, size)) = (member.data(data).map_err(damaged)?, member.file_range());
        let in_member = |error| {
            Error::Malformed(format!("its member '{}': {error}", String::from_utf8_lossy(member.name())))
        };
        let is_cubin = elf::File::parse(contents).is_ok_and(|file| file.is_cuda());
        let is_apart_from_header = data
            .element_offset(&member.header().map_or(&[0; 16], |header| &header.name)[0])
            != Some(start.wrapping_sub(HEADER_SIZE) as usize);
        let mut file = None;
        if is_cubin || contents.starts_with(fatbin::MAGIC) || contents.starts_with(&::object::archive::MAGIC)
        {
            return Err(in_member(Error::Unknown(
                "it is not a host object; take it out and rewrite it alone".into(),
            )));
        } else if is_apart_from_header {
            unknown!("it is an archive in a format other than GNU's");
        } else if contents.starts_with(elf::MAGIC) {
            let parsed =
                HostFile::parse(data, start..start + size, Some(member.name()), sites).map_err(in_member)?;
            if !parsed.is_object() {
                return Err(in_member(Error::Unknown(
                    "it is linked already; take it out and rewrite it alone".into(),
                )));
            }
            file = Some(parsed);
        } else if contents.starts_with(b"BC") && memchr::memmem::find(contents, b"__cudaRegister").is_some() {
            return Err(in_member(Error::Unknown(
                "it was compiled with -flto, which hides its device code".into(),
            )));
        }
        members.push(Member { range: start..start + size, file });
    }
    // A file that is cut between two members still parses, but its index points past the end.
    if let Some(symbol) = archive.symbols().map_err(damaged)?.and_then(Iterator::last) {
        archive.member(symbol.map_err(damaged)?.offset()).map_err(damaged)?;
    }
    Ok(members)
}

pub fn rebuild(
    data: &[u8],
    members: &[Member<'_>],
    sites: &[Site<'_>],
    replacements: &[Replacement],
) -> Result<Vec<Piece>> {
    let mut splices = Splices::new(0..data.len() as u64);
    // The new offset of each member's header, by the old one.
    let (mut places, mut shift) = (HashMap::new(), 0_u64);
    for Member { range, file } in members {
        let header = range.start - HEADER_SIZE;
        places.insert(header, header.wrapping_add(shift));
        let Some(file) = file else { continue };
        // An object changes its size by an even number, so the padding after it stays right.
        let pieces = object::rebuild(file, sites, replacements)?;
        let (size, width) = (size_of_all(&pieces), (SIZE_FIELD.end - SIZE_FIELD.start) as usize);
        let text = format!("{size:<width$}");
        if text.len() > width {
            malformed!("one of its members would be too large for an archive");
        }
        if size != range.end - range.start {
            splices.put_bytes(header + SIZE_FIELD.start, text.as_bytes());
        }
        shift = shift.wrapping_add(size).wrapping_sub(range.end - range.start);
        splices.replace(range.clone(), pieces);
    }
    move_index(data, &places, &mut splices)?;
    splices.finish()
}

/// The index is the first member. It has a count and then the offset of a member for each symbol, all big-endian.
fn move_index(data: &[u8], places: &HashMap<u64, u64>, splices: &mut Splices) -> Result<()> {
    let first = &data[::object::archive::MAGIC.len()..];
    let width = if first.starts_with(b"/SYM64/ ") {
        size_of::<u64>()
    } else if first.starts_with(b"/ ") {
        size_of::<u32>()
    } else {
        return Ok(());
    };
    let numbers = first.get(HEADER_SIZE as usize..).unwrap_or_default().chunks_exact(width);
    let mut numbers =
        numbers.map(|bytes| bytes.iter().fold(0, |number, &byte| number << u8::BITS | u64::from(byte)));
    let (count, mut table) = (numbers.next().unwrap_or(0), Vec::new());
    for old in numbers.take(count as usize) {
        let Some(new) = places.get(&old) else { malformed!("its index names a member that is not there") };
        let (high, low) = (new.to_be_bytes(), size_of::<u64>() - width);
        if high[..low].iter().any(|&byte| byte != 0) {
            malformed!("it would be too large for its index");
        }
        table.extend(&high[low..]);
    }
    splices.put_bytes((data.len() - first.len() + width) as u64 + HEADER_SIZE, &table);
    Ok(())
}
