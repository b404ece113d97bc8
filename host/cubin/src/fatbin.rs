//! Fatbins: containers that hold one translation unit's code for several architectures.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use crate::arch::{Arch, Variant};
use crate::{Error, Result, bytes_at, elf, limits, malformed, named_numbers, unknown};

/// The first bytes of a fatbin.
pub const MAGIC: &[u8] = &0xBA55_ED50_u32.to_le_bytes();

named_numbers! {
    /// What an entry holds.
    Kind(u16) {
        PTX = 1,
        CUBIN = 2,
        LTO_IR = 8,
        /// Several images that are compressed as one, under `nvcc --concat`.
        BUNDLE = 0x100,
    }
}

const VERSION: u16 = 1;
const HEADER_SIZE: u16 = 16;
/// Where a fatbin's header gives its size, and that of the entries after it.
const HEADER_SIZE_FIELD: usize = 6;
const ENTRIES_SIZE_FIELD: usize = 8;
const MIN_ENTRY_HEADER: usize = 64;
const ENTRY_ALIGN: usize = 8;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ARCH_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;
/// The cubin has a Mercury capsule. The entry's options are then a copy of the cubin's `.nv.compat`.
const CAPSULE: u64 = 0x100_0000;
/// No LZ4 block grows by more than this factor.
const LZ4_MAX_RATIO: u64 = 255;
/// Memory is reserved up front only to this ratio, since the stated size may be a lie.
const TRUSTED_RATIO: u64 = 64;

/// One image in a fatbin.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    /// Machine code, PTX or LTO IR.
    pub kind: Kind,
    /// What it was compiled for.
    pub arch: Arch,
    /// For PTX and LTO IR, the options that it was meant to be compiled with.
    pub options: &'a [u8],
    #[allow(missing_docs)]
    pub header: &'a [u8],
    /// The header and the padded payload. A member of a bundle has those of the bundle.
    pub whole: &'a [u8],
    flags: u64,
    payload: &'a [u8],
    full_size: u64,
    /// For a member of a bundle: where its image lies in the unpacked payload.
    share: Option<Range<usize>>,
}

fn number<const N: usize>(data: &[u8], at: usize) -> Result<usize> {
    let bytes: [u8; N] = bytes_at(data, at).ok_or_else(truncated)?;
    Ok(bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

fn range(data: &[u8], start: usize, size: usize) -> Result<&[u8]> {
    data.get(start..).and_then(|rest| rest.get(..size)).ok_or_else(truncated)
}

fn truncated() -> Error {
    Error::Malformed("its fatbin is truncated or damaged".into())
}

/// One fatbin among those of a section.
pub struct Fatbin<'a> {
    /// Where it lies.
    pub range: Range<usize>,
    #[allow(missing_docs)]
    pub entries: Vec<Entry<'a>>,
}

/// The entries of each fatbin in `data`.
pub fn parse_all(data: &[u8]) -> Result<Vec<Vec<Entry<'_>>>> {
    Ok(locate_all(data)?.into_iter().map(|fatbin| fatbin.entries).collect())
}

/// The fatbins in `data`. A linker puts several in one section, with padding between.
pub fn locate_all(whole: &[u8]) -> Result<Vec<Fatbin<'_>>> {
    let (mut fatbins, mut end) = (Vec::new(), 0);
    while let Some(padding) = whole[end..].iter().position(|&byte| byte != 0) {
        let (start, data) = (end + padding, &whole[end + padding..]);
        if !data.starts_with(MAGIC) {
            malformed!("its fatbin does not start with the fatbin signature");
        }
        let header_size = number::<2>(data, HEADER_SIZE_FIELD)?.max(HEADER_SIZE.into());
        let mut rest = range(data, header_size, number::<8>(data, ENTRIES_SIZE_FIELD)?)?;
        end = start + header_size + rest.len();
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let entry = Entry::take(&mut rest)?;
            if entry.kind == Kind::BUNDLE {
                entries.extend(entry.members()?);
            } else {
                entries.push(entry);
            }
        }
        fatbins.push(Fatbin { range: start..end, entries });
    }
    Ok(fatbins)
}

/// The header of a fatbin whose entries take so many bytes.
pub fn header(entries_size: u64) -> Vec<u8> {
    [MAGIC, &VERSION.to_le_bytes(), &HEADER_SIZE.to_le_bytes(), &entries_size.to_le_bytes()].concat()
}

/// Has `padding` more bytes count as part of the entry with this header.
pub fn pad_entry(header: &mut [u8], padding: u64) -> Result<()> {
    let size = number::<8>(header, field::SIZE)? as u64;
    put(header, field::SIZE, &(size + padding).to_le_bytes());
    Ok(())
}

fn put(header: &mut [u8], at: usize, bytes: &[u8]) {
    header[at..at + bytes.len()].copy_from_slice(bytes);
}

/// The offsets of the fields of an entry's header.
mod field {
    pub const KIND: usize = 0;
    /// In a member of a bundle, the offset of its image.
    pub const HEADER_SIZE: usize = 4;
    pub const SIZE: usize = 8;
    pub const PACKED_SIZE: usize = 16;
    /// The offset of an offset and a length, or zero. In a bundle, that of its table of members.
    pub const OPTIONS: usize = 20;
    pub const ARCH: usize = 28;
    /// An offset and a length.
    pub const SOURCE_NAME: usize = 32;
    pub const FLAGS: usize = 40;
    pub const FULL_SIZE: usize = 56;
}

/// The range that the pair of an offset and a length at `at` stands for.
fn span(header: &[u8], at: usize) -> Result<Range<usize>> {
    let start = number::<4>(header, at)?;
    Ok(start..start + number::<4>(header, at + 4)?)
}

fn options_span(header: &[u8]) -> Result<Range<usize>> {
    match number::<4>(header, field::OPTIONS)? {
        0 => Ok(0..0),
        at => span(header, at),
    }
}

fn arch(header: &[u8]) -> Result<Arch> {
    let flags = number::<8>(header, field::FLAGS)? as u64;
    let variant = if flags & ARCH_SPECIFIC != 0 {
        Variant::Specific
    } else if flags & FAMILY_SPECIFIC != 0 {
        Variant::Family
    } else {
        Variant::Plain
    };
    Ok(Arch { number: number::<4>(header, field::ARCH)? as u32, variant })
}

fn kind_and_options(header: &[u8]) -> Result<(Kind, &[u8])> {
    let kind = Kind(number::<2>(header, field::KIND)? as u16);
    if !matches!(kind, Kind::PTX | Kind::LTO_IR) {
        return Ok((kind, &[]));
    }
    Ok((kind, header.get(options_span(header)?).ok_or_else(truncated)?))
}

impl<'a> Entry<'a> {
    fn take(data: &mut &'a [u8]) -> Result<Self> {
        let header = range(data, 0, number::<4>(data, field::HEADER_SIZE)?)?;
        if header.len() < MIN_ENTRY_HEADER {
            return Err(truncated());
        }
        let mut payload = range(data, header.len(), number::<8>(header, field::SIZE)?)?;
        let whole;
        (whole, *data) = data.split_at(header.len() + payload.len());

        let flags = number::<8>(header, field::FLAGS)? as u64;
        if flags & (LZ4 | ZSTD) != 0 {
            payload = range(payload, 0, number::<4>(header, field::PACKED_SIZE)?)?;
        }
        let (kind, options) = kind_and_options(header)?;
        let full_size = number::<8>(header, field::FULL_SIZE)? as u64;
        Ok(Self { kind, arch: arch(header)?, options, header, whole, flags, payload, full_size, share: None })
    }

    /// A bundle's header ends with a table: a count, the table's size, and a header for each member.
    fn members(&self) -> Result<Vec<Self>> {
        let start = number::<4>(self.whole, field::OPTIONS)?;
        let table = range(self.whole, start, number::<4>(self.whole, start + 4)?)?;
        let (mut members, mut at) = (Vec::new(), 2 * size_of::<u32>());
        for _ in 0..number::<4>(table, 0)? {
            let header = table.get(at..).ok_or_else(truncated)?;
            let (kind, options) = kind_and_options(header)?;
            if matches!(kind, Kind::LTO_IR | Kind::BUNDLE) {
                unknown!("its fatbin has a bundle with an entry of kind {kind}, which warpld cannot unpack");
            }
            let offset = number::<4>(header, field::HEADER_SIZE)?;
            let share = Some(offset..offset.saturating_add(number::<8>(header, field::SIZE)?));
            // No field has the size of a member's header. It ends after its last text and a NUL.
            let texts_end = options_span(header)?.end.max(span(header, field::SOURCE_NAME)?.end);
            let header =
                range(header, 0, (texts_end + 1).next_multiple_of(ENTRY_ALIGN).max(MIN_ENTRY_HEADER))?;
            members.push(Self { kind, arch: arch(header)?, options, header, share, ..self.clone() });
            at += header.len();
        }
        if at != table.len() {
            unknown!("its fatbin has a bundle of entries in a form that warpld does not know");
        }
        Ok(members)
    }

    /// The image as it lies in the file. The members of a bundle have the same.
    pub fn stored_payload(&self) -> &'a [u8] {
        self.payload
    }

    /// A fatbin of this entry alone, which is how NVIDIA's compiler takes LTO IR.
    pub fn alone(&self) -> Vec<u8> {
        [&header(self.whole.len() as u64), self.whole].concat()
    }

    /// Whether it is compressed together with others.
    pub fn is_bundled(&self) -> bool {
        self.share.is_some()
    }

    /// The header and the padded payload of an entry like this one that holds `image`. It is compressed as this one is.
    pub fn holding(&self, image: &[u8]) -> Result<(Vec<u8>, Vec<u8>)> {
        let mut header = self.header.to_vec();
        let mut flags =
            number::<8>(&header, field::FLAGS)? as u64 & !(LZ4 | ZSTD) | self.flags & (LZ4 | ZSTD);
        if self.kind == Kind::CUBIN && flags & CAPSULE != 0 && !elf::File::parse(image)?.has_capsule() {
            flags &= !CAPSULE;
            put(&mut header, field::OPTIONS, &0_u32.to_le_bytes());
            let name_end = span(&header, field::SOURCE_NAME)?.end;
            header.truncate(if name_end <= MIN_ENTRY_HEADER { MIN_ENTRY_HEADER } else { header.len() });
        }
        let mut payload = if flags & ZSTD != 0 {
            zstd::bulk::compress(image, zstd::DEFAULT_COMPRESSION_LEVEL)
                .map_err(|error| Error::Malformed(error.to_string()))?
        } else if flags & LZ4 != 0 {
            lz4_flex::block::compress(image)
        } else {
            image.to_vec()
        };
        let (packed_size, full_size) =
            if flags & (LZ4 | ZSTD) != 0 { (payload.len(), image.len()) } else { (0, 0) };
        limits::check("bytes in one compressed entry", full_size as u64, limits::UNPACKED_SIZE)?;
        payload.resize(payload.len().next_multiple_of(ENTRY_ALIGN), 0);
        let header_size = header.len() as u32;
        put(&mut header, field::HEADER_SIZE, &header_size.to_le_bytes());
        put(&mut header, field::SIZE, &(payload.len() as u64).to_le_bytes());
        put(&mut header, field::PACKED_SIZE, &(packed_size as u32).to_le_bytes());
        put(&mut header, field::FLAGS, &flags.to_le_bytes());
        put(&mut header, field::FULL_SIZE, &(full_size as u64).to_le_bytes());
        Ok((header, payload))
    }

    /// The image, decompressed if need be.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>> {
        let payload = self.unpacked_payload()?;
        match &self.share {
            Some(share) => Ok(payload.get(share.clone()).ok_or_else(truncated)?.to_vec().into()),
            None => Ok(payload),
        }
    }

    fn unpacked_payload(&self) -> Result<Cow<'a, [u8]>> {
        if self.flags & (LZ4 | ZSTD) != 0 {
            limits::check("bytes in one compressed entry", self.full_size, limits::UNPACKED_SIZE)?;
        }
        let packed_size = self.payload.len() as u64;
        let unpacked = if self.flags & ZSTD != 0 {
            if self.full_size <= packed_size * TRUSTED_RATIO {
                zstd::bulk::decompress(self.payload, self.full_size as usize)
                    .map_err(|error| error.to_string())
            } else {
                self.stream_zstd().map_err(|error| error.to_string())
            }
        } else if self.flags & LZ4 != 0 {
            let room = self.full_size.min(packed_size * LZ4_MAX_RATIO);
            lz4_flex::block::decompress(self.payload, room as usize).map_err(|error| error.to_string())
        } else {
            return Ok(Cow::Borrowed(self.payload));
        };
        let (arch, stated) = (self.arch, self.full_size);
        match unpacked {
            Ok(bytes) if bytes.len() as u64 == stated => Ok(Cow::Owned(bytes)),
            Ok(_) => {
                malformed!("its {arch} entry does not unpack to the {stated} bytes that its header states")
            }
            Err(cause) => malformed!("its compressed {arch} entry is damaged: {cause}"),
        }
    }

    fn stream_zstd(&self) -> std::io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let decoder = zstd::stream::Decoder::with_buffer(self.payload)?;
        decoder.take(self.full_size.saturating_add(1)).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
