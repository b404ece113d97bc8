//! Fatbins: containers that hold one translation unit's code for several architectures.

use std::borrow::Cow;
use std::io::Read;

use crate::arch::{Arch, Variant};
use crate::{Error, Result, bytes_at, limits, malformed, named_numbers};

/// The first bytes of a fatbin.
pub const MAGIC: &[u8] = &0xBA55_ED50_u32.to_le_bytes();

named_numbers! {
    /// What an entry holds.
    Kind(u16) {
        PTX = 1,
        CUBIN = 2,
        LTO_IR = 8,
    }
}

const VERSION: u16 = 1;
const HEADER_SIZE: u16 = 16;
const MIN_ENTRY_HEADER: usize = 64;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ARCH_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;
/// No LZ4 block grows by more than this factor.
const LZ4_MAX_RATIO: u64 = 255;
/// Memory is reserved up front only to this ratio, since the stated size may be a lie.
const TRUSTED_RATIO: u64 = 64;

/// One image in a fatbin.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// Machine code, PTX or LTO IR.
    pub kind: Kind,
    /// What it was compiled for.
    pub arch: Arch,
    /// For PTX and LTO IR, the options that it was meant to be compiled with.
    pub options: &'a [u8],
    /// The header and the padded payload.
    whole: &'a [u8],
    flags: u64,
    payload: &'a [u8],
    full_size: u64,
}

fn number<const N: usize>(data: &[u8], at: usize) -> Result<usize> {
    let bytes: [u8; N] = bytes_at(data, at).ok_or_else(truncated)?;
    Ok(bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

fn range(data: &[u8], start: usize, size: usize) -> Result<&[u8]> {
    data.get(start..).and_then(|rest| rest.get(..size)).ok_or_else(truncated)
}

fn truncated() -> Error {
    Error("its fatbin is truncated or damaged".into())
}

/// The entries of each fatbin in `data`. `ld -r` puts several in one section, with padding between.
pub fn parse_all(mut data: &[u8]) -> Result<Vec<Vec<Entry<'_>>>> {
    let mut fatbins = Vec::new();
    while let Some(start) = data.iter().position(|&byte| byte != 0) {
        data = &data[start..];
        if !data.starts_with(MAGIC) {
            malformed!("its fatbin does not start with the fatbin signature");
        }
        let header_size = number::<2>(data, 6)?.max(HEADER_SIZE.into());
        let mut rest = range(data, header_size, number::<8>(data, 8)?)?;
        data = &data[header_size + rest.len()..];
        let mut entries = Vec::new();
        while !rest.is_empty() {
            entries.push(Entry::take(&mut rest)?);
        }
        fatbins.push(entries);
    }
    Ok(fatbins)
}

impl<'a> Entry<'a> {
    fn take(data: &mut &'a [u8]) -> Result<Self> {
        let header = range(data, 0, number::<4>(data, 4)?)?;
        if header.len() < MIN_ENTRY_HEADER {
            return Err(truncated());
        }
        let padded = range(data, header.len(), number::<8>(header, 8)?)?;
        let whole;
        (whole, *data) = data.split_at(header.len() + padded.len());

        let flags = number::<8>(header, 40)? as u64;
        let variant = match flags {
            _ if flags & ARCH_SPECIFIC != 0 => Variant::Specific,
            _ if flags & FAMILY_SPECIFIC != 0 => Variant::Family,
            _ => Variant::Plain,
        };
        let kind = Kind(number::<2>(header, 0)? as u16);
        let options = match number::<4>(header, 20)? {
            at if at != 0 && kind != Kind::CUBIN => {
                range(header, number::<4>(header, at)?, number::<4>(header, at + 4)?)?
            }
            _ => &[],
        };
        Ok(Self {
            kind,
            arch: Arch { number: number::<4>(header, 28)? as u32, variant },
            options,
            whole,
            flags,
            payload: if flags & (LZ4 | ZSTD) == 0 {
                padded
            } else {
                range(padded, 0, number::<4>(header, 16)?)?
            },
            full_size: number::<8>(header, 56)? as u64,
        })
    }

    /// A fatbin of this entry alone, which is how NVIDIA's compiler takes LTO IR.
    pub fn alone(&self) -> Vec<u8> {
        [
            MAGIC,
            &VERSION.to_le_bytes(),
            &HEADER_SIZE.to_le_bytes(),
            &(self.whole.len() as u64).to_le_bytes(),
            self.whole,
        ]
        .concat()
    }

    /// The image, decompressed if need be.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>> {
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
