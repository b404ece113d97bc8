//! The two notes of a cubin: which toolkit it is for, and which tools made it.

use crate::{Result, bytes_at, malformed};

/// The alignment of both note sections.
pub const ALIGN: u64 = 4;

const OWNER: &[u8; 12] = b"NVIDIA Corp\0";
const BODY: usize = 12 + OWNER.len();
const CUDA_NOTE: u32 = 1000;
const TOOL_NOTE: u32 = 2000;
const VERSION: u16 = 2;

fn framed(kind: u32, body: &[u8]) -> Vec<u8> {
    let size = body.len().next_multiple_of(ALIGN as usize);
    let mut note = [OWNER.len() as u32, size as u32, kind].map(u32::to_le_bytes).concat();
    note.extend(OWNER);
    note.extend(body);
    note.resize(BODY + size, 0);
    note
}

/// `.note.nv.cuinfo`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct CudaNote {
    /// The number of the PTX `.target`.
    pub virtual_arch: u16,
    /// Ten times the major version plus the minor: 130 for CUDA 13.0.
    pub toolkit: u32,
}

impl CudaNote {
    /// Reads the section.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        match (
            bytes_at(bytes, BODY).map(u16::from_le_bytes),
            bytes_at(bytes, BODY + 2),
            bytes_at(bytes, BODY + 4),
        ) {
            (Some(VERSION), Some(arch), Some(toolkit)) => {
                Ok(Self { virtual_arch: u16::from_le_bytes(arch), toolkit: u32::from_le_bytes(toolkit) })
            }
            _ => malformed!("its CUDA note is damaged or of an unknown version"),
        }
    }

    /// The section's contents.
    pub fn to_bytes(self) -> Vec<u8> {
        let body =
            [&VERSION.to_le_bytes()[..], &self.virtual_arch.to_le_bytes(), &self.toolkit.to_le_bytes()];
        framed(CUDA_NOTE, &body.concat())
    }
}

/// One entry of `.note.nv.tkinfo`.
pub fn tool_note(tool: &str, version: &str, build: &str, options: &str) -> Vec<u8> {
    let mut body = u32::from(VERSION).to_le_bytes().to_vec();
    let mut strings = Vec::new();
    // The first string is the name of the object, which NVIDIA's tools leave empty too.
    for text in ["", tool, version, build, options] {
        body.extend((strings.len() as u32).to_le_bytes());
        strings.extend(text.bytes().chain([0]));
    }
    body.extend(strings);
    framed(TOOL_NOTE, &body)
}
