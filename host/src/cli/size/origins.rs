//! Where device code came from.
//!
//! A linked cubin does not say. But a program keeps the relocatable code of its objects, and the user can name the link's
//! inputs, so each symbol is looked for in those.

use std::path::Path;

use cubin::account::{self, Account, Owner};
use cubin::elf::{self, FileType};
use cubin::fatbin::{self, Entry, Kind};
use cubin::host::{self, DeviceParts};
use cubin::note::ToolNote;
use cubin::stamp;
use foldhash::HashMap;

use crate::base::diagnostics::text;
use crate::input::{Part, RUNTIME, RUNTIME_ID};

pub const UNKNOWN: &str = "(unknown)";
const NO_LIBRARY: &str = "(no library)";

#[derive(Clone, PartialEq)]
pub struct Origin {
    pub library: String,
    pub object: String,
}

/// A cubin, or the entries of a fatbin.
pub enum Images<'a> {
    Cubin(&'a [u8]),
    Fatbin(Vec<Entry<'a>>),
}

/// The device code of one translation unit, or of one device link.
pub struct Unit<'a> {
    pub images: Images<'a>,
    /// Under which its host code registers it, if that is known.
    id: Option<&'a [u8]>,
    /// `None` for the result of a device link.
    pub origin: Option<Origin>,
}

/// The device code of a file.
#[derive(Default)]
pub struct Holdings<'a> {
    pub units: Vec<Unit<'a>>,
    /// All of its bytes in the file.
    pub size: u64,
}

/// Whether a linker has made it.
fn is_linked(cubin: &[u8]) -> cubin::Result<bool> {
    let file = elf::File::parse(cubin)?;
    let is_nvlinks = ToolNote::of(&file)?.is_some_and(|note| note.tool == b"nvlink");
    Ok(file.file_type() == FileType::EXECUTABLE && (is_nvlinks || stamp::find(&file)?.is_some()))
}

impl<'a> Unit<'a> {
    fn new(images: Images<'a>, origin: &Origin) -> cubin::Result<Self> {
        let is_linked = match &images {
            Images::Cubin(cubin) => is_linked(cubin)?,
            Images::Fatbin(entries) => match entries.iter().find(|entry| entry.kind == Kind::CUBIN) {
                Some(entry) => is_linked(&entry.contents()?)?,
                None => false,
            },
        };
        Ok(Self { images, id: None, origin: (!is_linked).then(|| origin.clone()) })
    }
}

impl<'a> Holdings<'a> {
    /// `None` if the part is of no kind that can hold device code. `path` is that of its file.
    pub fn of(part: &Part<'a>, path: &Path) -> cubin::Result<Option<Self>> {
        let library = if part.is_member { path.display().to_string() } else { NO_LIBRARY.into() };
        let (origin, mut holdings) = (Origin { library, object: part.name.clone() }, Self::default());
        if part.bytes.starts_with(fatbin::MAGIC) {
            holdings.add_fatbins(&[part.bytes], &[], &origin)?;
            return Ok(Some(holdings));
        }
        if !part.bytes.starts_with(elf::MAGIC) {
            return Ok(None);
        }
        let file = elf::File::parse(part.bytes)?;
        if file.is_cuda() {
            let unit = Unit::new(Images::Cubin(part.bytes), &origin)?;
            return Ok(Some(Self { units: vec![unit], size: part.bytes.len() as u64 }));
        }

        let parts = DeviceParts::read(&file)?;
        let mut finished = host::all_fatbins(&file)?;
        finished.retain(|section| !parts.fatbins.iter().any(|other| std::ptr::eq(*section, *other)));
        let is_object = file.file_type() == FileType::RELOCATABLE;
        let is_relocatable =
            |id: &&[u8]| if is_object { !parts.fatbins.is_empty() } else { parts.linked_ids.contains(id) };
        let (relocatable_ids, other_ids): (Vec<_>, Vec<_>) =
            parts.module_ids.iter().copied().partition(is_relocatable);
        holdings.add_fatbins(&parts.fatbins, &relocatable_ids, &origin)?;
        holdings.add_fatbins(&finished, &other_ids, &origin)?;
        if !is_object {
            for unit in holdings.units.iter_mut().filter(|unit| unit.origin.is_some()) {
                unit.origin = Some(origin_in_program(unit.id));
            }
        }
        Ok(Some(holdings))
    }

    /// The host's linker keeps the fatbins and their ids in one order.
    fn add_fatbins(&mut self, sections: &[&'a [u8]], ids: &[&'a [u8]], origin: &Origin) -> cubin::Result<()> {
        let first = self.units.len();
        for section in sections {
            self.size += section.len() as u64;
            for entries in fatbin::parse_all(section)? {
                self.units.push(Unit::new(Images::Fatbin(entries), origin)?);
            }
        }
        let compiled: Vec<_> = self.units[first..].iter_mut().filter(|unit| unit.origin.is_some()).collect();
        if compiled.len() == ids.len() {
            for (unit, &id) in compiled.into_iter().zip(ids) {
                unit.id = Some(id);
            }
        }
        Ok(())
    }
}

/// An id has the form `_HASH_LENGTH_NAME_MORE`, with the source's name in letters and underscores.
fn origin_in_program(id: Option<&[u8]>) -> Origin {
    let id = id.map_or(UNKNOWN.into(), text);
    let source = || {
        let (length, rest) = id.strip_prefix('_')?.split_once('_')?.1.split_once('_')?;
        let (stem, extension) = rest.get(..length.parse().ok()?)?.rsplit_once('_')?;
        Some(format!("{stem}.{extension}"))
    };
    let library = if id.contains(RUNTIME_ID) { RUNTIME } else { UNKNOWN };
    Origin { library: library.into(), object: source().unwrap_or(id.to_string()) }
}

/// The relocatable code that a link may have used.
#[derive(Default)]
pub struct Sources {
    origins: Vec<Origin>,
    /// These hold places in `origins`.
    by_id: HashMap<Vec<u8>, usize>,
    /// For each symbol and section of PTX, those that define it, with its size there.
    definers: HashMap<Vec<u8>, Vec<(usize, u64)>>,
}

impl Sources {
    /// That of the unit, or of the input with its id.
    pub fn origin_of<'o>(&'o self, unit: &'o Unit<'_>) -> Option<&'o Origin> {
        unit.id.and_then(|id| self.by_id.get(id)).map(|&place| &self.origins[place]).or(unit.origin.as_ref())
    }

    pub fn add(&mut self, unit: &Unit<'_>) -> cubin::Result<()> {
        let Some(origin) = &unit.origin else { return Ok(()) };
        let mut place = self.origins.len();
        self.origins.push(origin.clone());
        if let Some(id) = unit.id {
            place = *self.by_id.entry(id.to_vec()).or_insert(place);
        }
        match &unit.images {
            Images::Cubin(cubin) => self.add_cubin(cubin, place)?,
            Images::Fatbin(entries) => {
                for entry in entries.iter().filter(|entry| entry.kind == Kind::CUBIN) {
                    self.add_cubin(&entry.contents()?, place)?;
                }
            }
        }
        Ok(())
    }

    fn add_cubin(&mut self, cubin: &[u8], place: usize) -> cubin::Result<()> {
        let file = elf::File::parse(cubin)?;
        if file.file_type() == FileType::EXECUTABLE {
            return Ok(());
        }
        let Account { items, definitions } = account::of(&file)?;
        let texts = items
            .iter()
            .filter_map(|item| if let Owner::Ptx(name) = item.owner { Some((name, 0)) } else { None });
        for (name, size) in
            definitions.iter().map(|definition| (definition.name, definition.size)).chain(texts)
        {
            let definers = self.definers.entry(name.to_vec()).or_default();
            if definers.last() != Some(&(place, size)) {
                definers.push((place, size));
            }
        }
        Ok(())
    }

    /// Of several copies of a function, the link has most likely taken the first that has the linked one's size.
    pub fn definer(&self, name: &[u8], size: Option<u64>) -> Option<&Origin> {
        let definers = self.definers.get(name)?;
        let (place, _) = definers.iter().find(|&&(_, own)| Some(own) == size).or(definers.first())?;
        Some(&self.origins[*place])
    }
}
