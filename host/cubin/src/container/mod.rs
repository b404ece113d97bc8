//! Files that hold fatbins, and how they are made again with other ones.

mod archive;
mod host_file;
mod object;
mod patchwork;
mod program;

use std::ops::Range;

use host_file::HostFile;
use patchwork::Splices;
pub use patchwork::{Piece, size_of_all};

use crate::fatbin::{self, Entry};
use crate::{Result, elf, malformed};

/// What the file does with a fatbin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// It is loaded, or goes into a link.
    Active,
    /// A program keeps it although it has been linked. A driver links it again for a GPU that the result does not fit.
    Linked,
    /// A program has no pointer to it that could be changed.
    Unreferenced,
}

/// A fatbin in a file.
pub struct Site<'a> {
    /// The name of the archive's member that it is in, if any.
    pub member: Option<&'a [u8]>,
    /// In the whole file.
    pub range: Range<u64>,
    #[allow(missing_docs)]
    pub entries: Vec<Entry<'a>>,
    #[allow(missing_docs)]
    pub usage: Use,
}

/// One entry of a new fatbin.
pub struct NewEntry {
    #[allow(missing_docs)]
    pub header: Vec<u8>,
    #[allow(missing_docs)]
    pub payload: Piece,
}

/// What becomes of a site: `None` if it stays as it is.
pub type Replacement = Option<Vec<NewEntry>>;

enum Form<'a> {
    Fatbins,
    Host(HostFile<'a>),
    Archive(Vec<archive::Member<'a>>),
}

/// A fatbin, a host object, an archive, a shared library or a program.
pub struct Container<'a> {
    data: &'a [u8],
    form: Form<'a>,
    /// In the order of the file's sections or members.
    pub sites: Vec<Site<'a>>,
}

/// Whether `data` starts as one does.
pub fn is_container(data: &[u8]) -> bool {
    let magics = [fatbin::MAGIC, elf::MAGIC, &::object::archive::MAGIC, &::object::archive::THIN_MAGIC];
    magics.iter().any(|magic| data.starts_with(magic))
}

/// How many fatbins and cubins start in `data`. A program may keep these as plain data and load them itself.
pub fn count_images(data: &[u8]) -> usize {
    const MACHINE_FIELD: usize = 18;
    let fatbin_header = fatbin::header(0);
    let fatbins = memchr::memmem::find_iter(data, &fatbin_header[..size_of::<u64>()]).count();
    let is_cubin = |&at: &usize| {
        data[at..].get(MACHINE_FIELD..MACHINE_FIELD + 2) == Some(&::object::elf::EM_CUDA.0.to_le_bytes())
    };
    fatbins + memchr::memmem::find_iter(data, elf::MAGIC).filter(is_cubin).count()
}

/// The fatbins in `range` of the file.
fn sites_in<'a>(data: &'a [u8], range: Range<u64>, member: Option<&'a [u8]>) -> Result<Vec<Site<'a>>> {
    let Some(bytes) = data.get(range.start as usize..range.end as usize) else {
        malformed!("it is truncated")
    };
    let mut sites = Vec::new();
    for fatbin::Fatbin { range: within, entries } in fatbin::locate_all(bytes)? {
        let range = range.start + within.start as u64..range.start + within.end as u64;
        sites.push(Site { member, range, entries, usage: Use::Active });
    }
    Ok(sites)
}

/// A fatbin of these entries, padded to `least_size` if it is smaller.
fn assemble(entries: &[NewEntry], least_size: u64) -> Result<Vec<Piece>> {
    let size: u64 = entries.iter().map(|entry| entry.header.len() as u64 + entry.payload.size()).sum();
    // Tools walk from one fatbin to the next, so the padding has to be part of an entry.
    let padding = least_size.saturating_sub(fatbin::header(0).len() as u64 + size);
    let mut pieces = vec![Piece::New(fatbin::header(size + padding))];
    for (place, entry) in entries.iter().enumerate() {
        let mut header = entry.header.clone();
        if place + 1 == entries.len() {
            fatbin::pad_entry(&mut header, padding)?;
        }
        pieces.extend([Piece::New(header), entry.payload.clone()]);
    }
    pieces.push(Piece::Zeros(padding));
    Ok(pieces)
}

impl<'a> Container<'a> {
    #[allow(missing_docs)]
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let (whole, mut sites) = (0..data.len() as u64, Vec::new());
        let form = if data.starts_with(fatbin::MAGIC) {
            sites = sites_in(data, whole, None)?;
            Form::Fatbins
        } else if data.starts_with(elf::MAGIC) {
            Form::Host(HostFile::parse(data, whole, None, &mut sites)?)
        } else {
            Form::Archive(archive::parse(data, &mut sites)?)
        };
        Ok(Self { data, form, sites })
    }

    /// An entry of the file as it is. It must not be part of a bundle.
    pub fn kept(&self, entry: &Entry<'_>) -> NewEntry {
        let start = self.data.element_offset(&entry.whole[0]).expect("the entry is of this file");
        let payload = Piece::Old((start + entry.header.len()) as u64..(start + entry.whole.len()) as u64);
        NewEntry { header: entry.header.to_vec(), payload }
    }

    /// Where the file has other data, among which there may be device code.
    pub fn plain_data(&self) -> Vec<Range<u64>> {
        match &self.form {
            Form::Fatbins => Vec::new(),
            Form::Host(file) => file.plain_data(),
            Form::Archive(members) => {
                members.iter().flat_map(|member| &member.file).flat_map(HostFile::plain_data).collect()
            }
        }
    }

    /// The libraries that a program or shared library needs. `None` for any other file.
    pub fn needed_libraries(&self) -> Result<Option<Vec<&'a [u8]>>> {
        match &self.form {
            Form::Host(file) if !file.is_object() => program::needed_libraries(file).map(Some),
            _ => Ok(None),
        }
    }

    /// The new file. `replacements` has an entry for each site. A program or shared library is made to load `library`
    /// before all others.
    pub fn rebuild(&self, replacements: &[Replacement], library: Option<&[u8]>) -> Result<Vec<Piece>> {
        match &self.form {
            Form::Fatbins => {
                let mut splices = Splices::new(0..self.data.len() as u64);
                for (site, entries) in self.sites.iter().zip(replacements) {
                    if let Some(entries) = entries {
                        splices.replace(site.range.clone(), assemble(entries, 0)?);
                    }
                }
                splices.finish()
            }
            Form::Host(file) if file.is_object() => object::rebuild(file, &self.sites, replacements),
            Form::Host(file) => program::rebuild(file, &self.sites, replacements, library),
            Form::Archive(members) => archive::rebuild(self.data, members, &self.sites, replacements),
        }
    }
}
