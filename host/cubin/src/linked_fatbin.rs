//! Writes the fatbin of a device link, which holds one linked cubin for each architecture.

use zstd::zstd_safe::CParameter;

use crate::arch::{Arch, Variant};
use crate::elf::{self, SectionType};
use crate::fatbin::{self, Kind};
use crate::{Error, Result, unknown};

const VERSION: u16 = 1;
const HEADER_SIZE: u16 = 16;
const ENTRY_VERSION: u16 = 0x0101;
const FIXED_HEADER_SIZE: usize = 64;
const ALIGN: usize = 8;
/// A cubin's entry has this and the cubin's ELF ABI as the version of its code.
const CODE_MAJOR_VERSION: u16 = 1;

const IS_64_BIT: u64 = 0x1;
const IS_DEBUG: u64 = 0x2;
const IS_FOR_LINUX: u64 = 0x10;
const ZSTD: u64 = 0x8000;
const ARCH_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;
const HAS_CAPSULE: u64 = 0x100_0000;

/// NVIDIA's fatbinary compresses the cubins that are larger than this.
const LARGE: usize = 10_000_000;
/// It gives about the size that NVIDIA's fatbinary gets.
const LEVEL: i32 = 3;
/// The bytes that one thread compresses at a time. The result depends on this, and not on the number of threads.
const JOB_SIZE: u32 = 2 << 20;

/// Which cubins are compressed.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
#[allow(missing_docs)]
pub enum Packing {
    Never,
    /// Those that are large, and those of a debug build.
    #[default]
    IfWorthwhile,
    Always,
}

/// What holds for all entries.
#[derive(Default)]
#[allow(missing_docs)]
pub struct Settings {
    pub packing: Packing,
    pub is_debug: bool,
    /// The names of the link's inputs, for debuggers and profilers.
    pub sources: String,
}

/// The fatbin of these cubins, in their order.
pub fn write(cubins: &[(Arch, &[u8])], settings: &Settings, threads: usize) -> Result<Vec<u8>> {
    let mut out = [fatbin::MAGIC, &VERSION.to_le_bytes(), &HEADER_SIZE.to_le_bytes()].concat();
    let size_field = out.len()..usize::from(HEADER_SIZE);
    out.resize(size_field.end, 0);
    for &(arch, cubin) in cubins {
        add_entry(&mut out, arch, cubin, settings, threads)?;
    }
    let size = (out.len() - size_field.end) as u64;
    out[size_field].copy_from_slice(&size.to_le_bytes());
    Ok(out)
}

/// What follows the fixed part of a header.
#[derive(Default)]
struct Texts(Vec<u8>);

impl Texts {
    fn next_offset(&self) -> u32 {
        (FIXED_HEADER_SIZE + self.0.len()) as u32
    }

    /// Returns its offset in the header.
    fn add(&mut self, text: &[u8]) -> u32 {
        let offset = self.next_offset();
        self.0.extend(text);
        self.0.resize((self.0.len() + 1).next_multiple_of(ALIGN), 0);
        offset
    }

    /// The same for a copy of `.nv.compat`. It follows a pair of an offset and its length, and a NUL at that offset.
    fn add_compat(&mut self, compat: &[u8]) -> u32 {
        let span = [self.next_offset() + size_of::<[u32; 2]>() as u32, compat.len() as u32];
        self.add(&[span.map(u32::to_le_bytes).as_flattened(), &[0], compat].concat())
    }
}

fn add_entry(out: &mut Vec<u8>, arch: Arch, cubin: &[u8], settings: &Settings, threads: usize) -> Result<()> {
    let file = elf::File::parse(cubin)?;
    if !file.is_cuda() || file.abi_version() != elf::ABI_VERSION || file.arch_number() != arch.number {
        unknown!("it is not a cubin of the present ABI for {arch}");
    }
    let mut flags = IS_64_BIT | IS_FOR_LINUX;
    flags |= match arch.variant {
        Variant::Plain => 0,
        Variant::Family => FAMILY_SPECIFIC,
        Variant::Specific => ARCH_SPECIFIC,
    };
    if settings.is_debug {
        flags |= IS_DEBUG;
    }
    let (mut texts, mut sources_offset, mut compat_offset) = (Texts::default(), 0, 0);
    if !settings.sources.is_empty() {
        sources_offset = texts.add(settings.sources.as_bytes());
    }
    if file.has_capsule() {
        flags |= HAS_CAPSULE;
        let Some(compat) = file.sections().find(|section| section.kind == SectionType::COMPAT) else {
            unknown!("it has a capsule, and does not say which GPUs that serves");
        };
        compat_offset = texts.add_compat(file.contents(&compat)?);
    }
    let is_packed = match settings.packing {
        Packing::Never => false,
        Packing::IfWorthwhile => settings.is_debug || cubin.len() > LARGE,
        Packing::Always => true,
    };
    let (mut packed, mut full_size) = (Vec::new(), 0);
    if is_packed {
        packed = compress(cubin, threads).map_err(|error| Error::Unknown(error.to_string()))?;
        full_size = cubin.len() as u64;
        flags |= ZSTD;
    }
    let Ok(packed_size) = u32::try_from(packed.len()) else { unknown!("it is too large for a fatbin") };
    let payload = if is_packed { &packed } else { cubin };

    out.extend(Kind::CUBIN.0.to_le_bytes());
    out.extend(ENTRY_VERSION.to_le_bytes());
    out.extend(texts.next_offset().to_le_bytes());
    out.extend((payload.len().next_multiple_of(ALIGN) as u64).to_le_bytes());
    out.extend(packed_size.to_le_bytes());
    out.extend(compat_offset.to_le_bytes());
    out.extend(u16::from(elf::ABI_VERSION).to_le_bytes());
    out.extend(CODE_MAJOR_VERSION.to_le_bytes());
    out.extend(arch.number.to_le_bytes());
    out.extend(sources_offset.to_le_bytes());
    out.extend((settings.sources.len() as u32).to_le_bytes());
    out.extend(flags.to_le_bytes());
    // Only LTO IR uses this field.
    out.extend(0_u64.to_le_bytes());
    out.extend(full_size.to_le_bytes());
    out.extend(texts.0);
    out.extend(payload);
    out.resize(out.len().next_multiple_of(ALIGN), 0);
    Ok(())
}

/// One frame, as a driver expects.
fn compress(cubin: &[u8], threads: usize) -> std::io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
    compressor.set_parameter(CParameter::NbWorkers(threads as u32))?;
    compressor.set_parameter(CParameter::JobSize(JOB_SIZE))?;
    compressor.compress(cubin)
}
