//! Adds up a file's device bytes in several ways. Each table but that of zeros has every byte once.

use std::path::{Path, PathBuf};

use cubin::account::{self, Account, Kind, Owner};
use cubin::elf::{self, FileType};
use cubin::fatbin::{self, Entry};
use foldhash::{HashMap, HashSet};

use super::origins::{Holdings, Images, Origin, Sources, UNKNOWN};
use crate::base::diagnostics::{Diagnostic, catalogue, family};
use crate::base::storage::Storage;
use crate::input;

/// The rows for the bytes that belong to no one of a table's subjects.
const NO_SYMBOL: &str = "(no symbol)";
const NO_OBJECT: &str = "(common to the link)";
const FATBIN_HEADERS: &str = "fatbin headers";

#[derive(Clone, Default)]
pub struct Row {
    pub name: String,
    pub bytes: u64,
    /// The same after compression.
    pub stored: Option<u64>,
    /// How many symbols it stands for.
    pub instances: Option<u64>,
}

#[derive(Default)]
pub struct Table(HashMap<String, Row>);

impl Table {
    fn add(&mut self, name: &str, bytes: u64) -> &mut Row {
        let row =
            self.0.entry(name.to_owned()).or_insert_with(|| Row { name: name.into(), ..Row::default() });
        row.bytes = row.bytes.saturating_add(bytes);
        row
    }

    /// The largest first. Unless `top` is 0, one row stands for all after that many.
    pub fn rows(&self, top: usize) -> Vec<Row> {
        let mut rows: Vec<_> = self.0.values().filter(|row| row.bytes != 0).cloned().collect();
        rows.sort_by(|left, right| right.bytes.cmp(&left.bytes).then_with(|| left.name.cmp(&right.name)));
        if top != 0 && rows.len() > top + 1 {
            let rest = rows.split_off(top);
            let (bytes, stored) =
                (rest.iter().map(|row| row.bytes).sum(), rest.iter().map(|row| row.stored).sum());
            rows.push(Row { name: format!("({} more)", rest.len()), bytes, stored, instances: None });
        }
        rows
    }
}

#[derive(Default)]
pub struct Tally {
    architectures: Table,
    kinds: Table,
    libraries: Table,
    objects: Table,
    symbols: Table,
    zeros: Table,
    /// The symbols that have been counted as instances.
    seen: HashSet<Vec<u8>>,
    pub lacks_origins: bool,
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Code => "machine code",
        Kind::Capsule => "Mercury code",
        Kind::Data => "global variables",
        Kind::Constants => "constants",
        Kind::Parameters => "parameter banks",
        Kind::EmbeddedPtx => "debug PTX",
        Kind::Lines => "line tables",
        Kind::Frames => "frames",
        Kind::OtherDebug => "other debug information",
        Kind::Relocations => "relocations",
        Kind::Symbols => "symbols",
        Kind::Names => "names",
        Kind::Attributes => "attributes and notes",
        Kind::Headers => "ELF headers",
        Kind::Padding => "padding",
        Kind::Other => "other sections",
    }
}

fn unreadable(name: &str, cause: impl std::fmt::Display) -> Diagnostic {
    catalogue::BAD_INPUT.with(format!("Could not read input file '{name}': {cause}"))
}

/// Those of the file or of each of its members, with its name.
fn holdings<'a>(storage: &'a Storage, path: &Path) -> Result<Vec<(String, Holdings<'a>)>, Diagnostic> {
    let mut all = Vec::new();
    for part in input::parts(storage, path)? {
        match Holdings::of(&part, path).map_err(|error| unreadable(&part.name, error))? {
            Some(holdings) => all.push((part.name, holdings)),
            None if part.is_member => {}
            None => {
                return Err(unreadable(
                    &part.name,
                    "it is not a cubin, fatbin, object, archive, library or program",
                ));
            }
        }
    }
    Ok(all)
}

impl Tally {
    pub fn of(storage: &Storage, file: &Path, inputs: &[PathBuf]) -> Result<Self, Diagnostic> {
        let own = holdings(storage, file)?;
        let mut given = Vec::new();
        for path in inputs {
            given.extend(holdings(storage, path)?);
        }
        let mut sources = Sources::default();
        for (name, holdings) in given.iter().chain(&own) {
            for unit in &holdings.units {
                sources.add(unit).map_err(|error| unreadable(name, error))?;
            }
        }
        let mut tally = Self::default();
        for (name, holdings) in &own {
            tally.add_file(holdings, &sources).map_err(|error| unreadable(name, error))?;
        }
        Ok(tally)
    }

    /// Each with its heading in the text, and its key in JSON.
    pub fn tables(&self) -> [(&'static str, &'static str, &Table); 6] {
        [
            ("Architecture", "architectures", &self.architectures),
            ("Kind", "kinds", &self.kinds),
            ("Library", "libraries", &self.libraries),
            ("Object", "objects", &self.objects),
            ("Symbol", "symbols", &self.symbols),
            ("Variable that starts as zeros, and takes room only on the GPU", "zero_filled", &self.zeros),
        ]
    }

    pub fn total(&self) -> u64 {
        self.architectures.0.values().map(|row| row.bytes).sum()
    }

    pub fn stored(&self) -> u64 {
        self.architectures.0.values().filter_map(|row| row.stored).sum()
    }

    fn add_file(&mut self, holdings: &Holdings<'_>, sources: &Sources) -> cubin::Result<()> {
        let stored_before = self.stored();
        for unit in &holdings.units {
            let origin = sources.origin_of(unit);
            match &unit.images {
                Images::Cubin(cubin) => self.add_cubin(cubin, None, cubin.len() as u64, origin, sources)?,
                Images::Fatbin(entries) => {
                    for bundle in entries
                        .chunk_by(|left, right| std::ptr::eq(left.stored_payload(), right.stored_payload()))
                    {
                        self.add_entries(bundle, origin, sources)?;
                    }
                }
            }
        }
        let rest = holdings.size - (self.stored() - stored_before);
        self.add_image(FATBIN_HEADERS, rest, rest);
        self.add_item(FATBIN_HEADERS, NO_SYMBOL, None, rest);
        Ok(())
    }

    /// `entries` are stored as one. Each has a share of that by its size.
    fn add_entries(
        &mut self,
        entries: &[Entry<'_>],
        origin: Option<&Origin>,
        sources: &Sources,
    ) -> cubin::Result<()> {
        let mut images = Vec::new();
        for entry in entries {
            // Only NVIDIA's compiler can unpack other kinds.
            let can_unpack = matches!(entry.kind, fatbin::Kind::CUBIN | fatbin::Kind::PTX);
            images.push(if can_unpack { entry.contents()? } else { entry.stored_payload().into() });
        }
        let mut stored_left = entries[0].stored_payload().len() as u128;
        let mut size_left: u128 = images.iter().map(|image| image.len() as u128).sum();
        for (entry, image) in entries.iter().zip(images) {
            let stored = (stored_left * image.len() as u128).checked_div(size_left).unwrap_or(0);
            (stored_left, size_left) = (stored_left - stored, size_left - image.len() as u128);
            let arch = entry.arch.to_string();
            let (arch, kind) = match entry.kind {
                fatbin::Kind::CUBIN => {
                    self.add_cubin(&image, Some(arch), stored as u64, origin, sources)?;
                    continue;
                }
                fatbin::Kind::PTX => (arch.replace("sm_", "compute_"), "PTX"),
                fatbin::Kind::LTO_IR => (arch.replace("sm_", "lto_"), "LTO IR"),
                _ => (arch, "other entries"),
            };
            self.add_image(&arch, image.len() as u64, stored as u64);
            self.add_item(kind, NO_SYMBOL, origin, image.len() as u64);
        }
        Ok(())
    }

    /// Without an `origin`, that of each symbol is looked for.
    fn add_cubin(
        &mut self,
        cubin: &[u8],
        arch: Option<String>,
        stored: u64,
        origin: Option<&Origin>,
        sources: &Sources,
    ) -> cubin::Result<()> {
        let file = elf::File::parse(cubin)?;
        let mut arch = arch.unwrap_or(file.arch()?.to_string());
        let is_finished = file.file_type() == FileType::EXECUTABLE;
        if !is_finished {
            arch += ", relocatable";
        }
        self.add_image(&arch, cubin.len() as u64, stored);

        let Account { items, definitions } = account::of(&file)?;
        let mut described = HashMap::default();
        for definition in &definitions {
            let family = family(definition.name);
            if self.seen.insert(definition.name.to_vec()) {
                *self.symbols.add(&family, 0).instances.get_or_insert(0) += 1;
            }
            if definition.is_zero_filled && is_finished {
                self.zeros.add(&family, definition.size);
            }
            described.insert(definition.name, (family, definition.size));
        }
        let unknown = Origin { library: UNKNOWN.into(), object: UNKNOWN.into() };
        for item in items {
            let (symbol, definer) = match item.owner {
                Owner::Symbol(name) => {
                    let (family, size) = described.entry(name).or_insert_with(|| (family(name), 0));
                    (family.as_str(), Some(sources.definer(name, Some(*size)).unwrap_or(&unknown)))
                }
                Owner::Ptx(name) => (NO_SYMBOL, Some(sources.definer(name, None).unwrap_or(&unknown))),
                Owner::None => (NO_SYMBOL, None),
            };
            self.add_item(kind_name(item.kind), symbol, origin.or(definer), item.size);
        }
        Ok(())
    }

    fn add_image(&mut self, arch: &str, bytes: u64, stored: u64) {
        *self.architectures.add(arch, bytes).stored.get_or_insert(0) += stored;
    }

    fn add_item(&mut self, kind: &str, symbol: &str, origin: Option<&Origin>, bytes: u64) {
        self.kinds.add(kind, bytes);
        self.symbols.add(symbol, bytes);
        self.libraries.add(origin.map_or(NO_OBJECT, |origin| &origin.library), bytes);
        self.objects.add(origin.map_or(NO_OBJECT, |origin| &origin.object), bytes);
        self.lacks_origins |= origin.is_some_and(|origin| origin.library == UNKNOWN);
    }
}
