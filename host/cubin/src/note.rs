//! The two notes of a cubin: which toolkit it is for, and which tools made it.

use crate::elf::{self, SectionType, flags};
use crate::{Release, Result, bytes_at, c_string, malformed};

/// The alignment of both note sections.
pub const ALIGN: u64 = 4;

const OWNER: &[u8; 12] = b"NVIDIA Corp\0";
const BODY: usize = 12 + OWNER.len();
const CUDA_NOTE: u32 = 1000;
const TOOL_NOTE: u32 = 2000;
const VERSION: u16 = 2;
const LEGACY_VERSION: u16 = 1;
/// The versions of the Mercury instruction set and ABI, each 1.0.
const LEGACY_CODE_VERSIONS: [u8; 8] = [1, 0, 0, 0, 1, 0, 0, 0];
/// The places, among the fields of a tool's note, of those that give the offsets of strings.
const TOOL_NAME_FIELD: usize = 2;
const TOOL_VERSION_FIELD: usize = 3;
const TOOL_OPTIONS_FIELD: usize = 5;

fn framed(kind: u32, body: &[u8]) -> Vec<u8> {
    let size = body.len().next_multiple_of(ALIGN as usize);
    let mut note = [OWNER.len() as u32, size as u32, kind].map(u32::to_le_bytes).concat();
    note.extend(OWNER);
    note.extend(body);
    note.resize(BODY + size, 0);
    note
}

/// `.note.nv.cuinfo`, or `.note.nv.cuver` before CUDA 13.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct CudaNote {
    /// The number of the PTX `.target`.
    pub virtual_arch: u16,
    /// The toolkit that made the cubin.
    pub release: Release,
}

impl CudaNote {
    /// Reads the section. The older form leaves the release to the cubin's `tool_notes`.
    pub fn parse(bytes: &[u8], tool_notes: &[u8]) -> Result<Self> {
        let half = |at| bytes_at(bytes, at).map(u16::from_le_bytes);
        let release = match half(BODY) {
            Some(VERSION) => bytes_at(bytes, BODY + 4),
            Some(LEGACY_VERSION) => bytes_at(tool_notes, BODY),
            _ => None,
        };
        match (half(BODY + 2), release) {
            (Some(virtual_arch), Some(release)) => {
                Ok(Self { virtual_arch, release: Release(u32::from_le_bytes(release)) })
            }
            _ => malformed!("its CUDA note is damaged or of an unknown version"),
        }
    }

    /// The section's contents, as its release writes them.
    pub fn to_bytes(self) -> Vec<u8> {
        let (version, rest) = if self.release.conventions().has_cuda_note {
            (VERSION, &self.release.0.to_le_bytes()[..])
        } else {
            (LEGACY_VERSION, &LEGACY_CODE_VERSIONS[..])
        };
        framed(CUDA_NOTE, &[&version.to_le_bytes(), &self.virtual_arch.to_le_bytes(), rest].concat())
    }
}

/// One entry of `.note.nv.tkinfo`.
#[derive(Default)]
#[allow(missing_docs)]
pub struct ToolNote<'a> {
    pub tool: &'a [u8],
    pub version: &'a [u8],
    pub options: &'a [u8],
    /// Whatever follows the strings. NVIDIA's tools neither write nor read it.
    pub appendix: &'a [u8],
}

/// The note's version, then the offsets of the object's name, the tool, its version, its build and its options.
const TOOL_FIELDS: usize = 6;

impl<'a> ToolNote<'a> {
    /// That of the tool that wrote the cubin. Those of ELF ABI 7 have none.
    pub fn of(file: &elf::File<'a>) -> Result<Option<Self>> {
        let mut notes = file.sections().filter(|section| section.kind == SectionType::NOTE);
        match notes.find(|section| section.flags & flags::TOOL_NOTE != 0) {
            Some(section) => Ok(Self::first(file.contents(&section)?)),
            None => Ok(None),
        }
    }

    /// How many entries the section has.
    pub fn count(section: &[u8]) -> usize {
        memchr::memmem::find_iter(section, OWNER).count()
    }

    /// The first entry of the section.
    pub fn first(section: &'a [u8]) -> Option<Self> {
        let size = u32::from_le_bytes(bytes_at(section, 4)?) as usize;
        let body = section.get(BODY..)?.get(..size)?;
        let strings = body.get(4 * TOOL_FIELDS..)?;
        let offset = |field: usize| bytes_at(body, 4 * field).map(|bytes| u32::from_le_bytes(bytes) as usize);
        let string = |field| c_string(strings, offset(field)?);
        let options = string(TOOL_OPTIONS_FIELD)?;
        let appendix = &strings[offset(TOOL_OPTIONS_FIELD)? + options.len() + 1..];
        Some(Self { tool: string(TOOL_NAME_FIELD)?, version: string(TOOL_VERSION_FIELD)?, options, appendix })
    }

    /// The entry, as `release` writes it.
    pub fn to_bytes(&self, release: Release) -> Vec<u8> {
        let version = if release.conventions().has_cuda_note { VERSION.into() } else { release.0 };
        let mut body = version.to_le_bytes().to_vec();
        let mut strings = Vec::new();
        for text in [b"", self.tool, self.version, b"", self.options] {
            body.extend((strings.len() as u32).to_le_bytes());
            strings.extend(text.iter().chain(&[0]));
        }
        framed(TOOL_NOTE, &[&body, &strings, self.appendix].concat())
    }
}

/// Changes an option that the tool which wrote a cubin has noted, into one of the same length.
pub fn replace_option(cubin: &mut [u8], old: &str, new: &str) {
    let find = || {
        let options = ToolNote::of(&elf::File::parse(cubin).ok()?).ok()??.options;
        cubin.element_offset(&options[memchr::memmem::find(options, old.as_bytes())?])
    };
    if let Some(at) = find() {
        cubin[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
}
