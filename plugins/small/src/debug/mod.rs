//! `strip-dead-debug`: removes the frames, line rows and embedded PTX of the code that is not in the output.
//!
//! A link joins debug sections whole. Each function has entries of its own in them, which a relocation ties to it, so
//! these can be cut out. Rows of `.nv_debug_line_sass` name lines of the PTX by number, so its lines are only emptied.

mod cut;
mod frames;
mod lines;
mod ptx;

use std::collections::BTreeMap;

use foldhash::HashSet;
use warpld_plugin::{Image, Info, Link, Pass, Result, Stage, abi};

use crate::{LIMITED, SAVED};
use cut::Contents;
use ptx::Needs;

const FRAMES: &[u8] = b".debug_frame";
const LINES: &[u8] = b".debug_line";
const PTX_LINES: &[u8] = b".nv_debug_line_sass";
const STRINGS: &[u8] = b".debug_str";
const INFO: &[u8] = b".debug_info";
const PTX_PREFIX: &[u8] = b".nv_debug_ptx_txt";
const IMAGES: [Image; 2] = [Image::MachineCode, Image::Mercury];

/// The pass.
pub struct StripDeadDebug;

impl Pass for StripDeadDebug {
    const INFO: Info =
        Info::at(Stage::Pruned, "strip-dead-debug", "Removes the debug information of removed code")
            .emits(&[SAVED, LIMITED])
            .needing_link();

    fn run(link: &Link<'_>) -> Result {
        let mut modules: Vec<Module<'_>> = link.modules().iter().map(|_| Module::default()).collect();
        // Equal PTX has one name in all modules, and the link joins such sections.
        let mut texts: BTreeMap<&[u8], Vec<u32>> = BTreeMap::new();
        for (id, section) in link.sections().with_ids() {
            let (name, module) = (section.name.get(), &mut modules[section.module as usize]);
            if name.starts_with(PTX_PREFIX) {
                texts.entry(name).or_default().push(id);
            } else if section.kind == abi::SECTION_UNLOADED {
                module.unloaded.insert(name, id);
            } else if section.function == abi::NONE || is_live(link, section.function) {
                module.loaded.push(id);
            }
        }
        for (id, symbol) in
            link.symbols().with_ids().filter(|(_, symbol)| symbol.flags & abi::IS_DEFINED != 0)
        {
            let needs = &mut modules[symbol.module as usize].needs;
            let stays = symbol.definition == id && symbol.flags & abi::IS_DISCARDED == 0;
            match symbol.kind {
                abi::SYMBOL_FUNCTION if is_live(link, symbol.function) => {
                    needs.functions.insert(symbol.name.get())
                }
                abi::SYMBOL_VARIABLE if stays => needs.variables.insert(symbol.name.get()),
                _ => false,
            };
        }

        let mut stripper = Stripper { link, saved: 0 };
        for module in &mut modules {
            stripper.tables(module);
        }
        for sections in texts.values() {
            stripper.text(sections, &modules);
        }
        link.emit(SAVED, format!("removed {} bytes", stripper.saved));
        Ok(())
    }
}

fn is_live(link: &Link<'_>, function: u32) -> bool {
    link.functions().get(function).is_some_and(|function| function.flags & abi::IS_LIVE != 0)
}

#[derive(Default)]
struct Module<'l> {
    /// By name, less its PTX.
    unloaded: BTreeMap<&'l [u8], u32>,
    /// Its data, and the sections of its live functions.
    loaded: Vec<u32>,
    needs: Needs<'l>,
    /// Whether it is not known which lines of its PTX are named.
    has_unread_rows: bool,
}

struct Stripper<'l> {
    link: &'l Link<'l>,
    saved: usize,
}

impl<'l> Stripper<'l> {
    fn read(&self, section: u32, image: Image) -> Contents<'l> {
        let link = self.link;
        let describes_dead_code = |symbol: u32| {
            let function = link.symbols()[symbol].function;
            function != abi::NONE && !is_live(link, function)
        };
        Contents::new(
            link.contents_in(section, image),
            link.relocations_in(section, image).to_vec(),
            describes_dead_code,
        )
    }

    fn write(&mut self, section: u32, image: Image, bytes: &[u8], relocations: &[abi::Relocation]) {
        let old = self.link.contents_in(section, image);
        if bytes.len() < old.len() {
            self.link.set_section(section, image, bytes, relocations);
            // The file has one copy of what is the same in both images.
            if image == Image::MachineCode || old != self.link.contents_in(section, Image::MachineCode) {
                self.saved += old.len() - bytes.len();
            }
        }
    }

    fn leave(&self, section: u32, why: &str) {
        let section = &self.link.sections()[section];
        let file = self.link.modules()[section.module].name;
        self.link
            .emit(LIMITED, format!("the section '{}' of '{file}' stays whole, since {why}", section.name));
    }

    fn tables(&mut self, module: &mut Module<'l>) {
        const UNKNOWN: &str = "it is damaged or of an unknown version";
        let has_info = module.unloaded.contains_key(INFO);
        let mut needs_strings = has_info;
        for name in [FRAMES, LINES, PTX_LINES] {
            let Some(&section) = module.unloaded.get(name) else { continue };
            for image in IMAGES {
                let old = self.read(section, image);
                let new = match name {
                    FRAMES => frames::strip(&old),
                    // The units of `.debug_info` name their line programs by offset.
                    LINES => lines::strip(&old, has_info, |_, _| ()),
                    _ => lines::strip(&old, false, |file, line| {
                        module.needs.lines.entry(file).or_default().push(line)
                    }),
                };
                needs_strings |= name == LINES && new.as_ref().is_none_or(|new| !new.bytes.is_empty());
                match new {
                    Some(new) => self.write(section, image, &new.bytes, &new.relocations),
                    None => {
                        module.has_unread_rows |= name == PTX_LINES;
                        self.leave(section, UNKNOWN);
                    }
                }
            }
        }
        // Otherwise they are only the names of the functions that were inlined into removed code.
        let has_only_known_tables =
            module.unloaded.keys().all(|name| [FRAMES, LINES, PTX_LINES, STRINGS].contains(name));
        if let Some(&strings) =
            module.unloaded.get(STRINGS).filter(|_| !needs_strings && has_only_known_tables)
        {
            for image in IMAGES {
                self.write(strings, image, &[], &[]);
            }
        }
    }

    /// `sections` have one name. Rows count lines from the start of the joined section, so they all mean the first.
    fn text(&mut self, sections: &[u32], modules: &[Module<'l>]) {
        let link = self.link;
        let first = &link.sections()[sections[0]];
        let users: Vec<_> =
            sections.iter().map(|&id| &modules[link.sections()[id].module as usize]).collect();
        let (name, text) = (first.name.get(), first.contents.get());
        if users.iter().any(|module| module.has_unread_rows) {
            return self.leave(sections[0], "the rows that name its lines cannot be read");
        }
        let mut lines: Vec<_> =
            users.iter().filter_map(|module| module.needs.lines.get(name)).flatten().copied().collect();
        lines.sort_unstable();
        let mut kept = Vec::new();
        if !lines.is_empty() || users.iter().any(|module| !module.needs.functions.is_empty()) {
            let is_same =
                |&id: &u32| IMAGES.iter().all(|&image| [text, &[]].contains(&link.contents_in(id, image)));
            if !sections.iter().all(is_same) {
                return self.leave(sections[0], "other PTX has the same name");
            }
            let mut mentioned = HashSet::default();
            for &section in users.iter().flat_map(|module| &module.loaded) {
                mentioned.extend(
                    link.relocations(section).iter().map(|row| link.symbols()[row.symbol].name.get()),
                );
            }
            let needs: Vec<_> = users.iter().map(|module| &module.needs).collect();
            let Some(stripped) = ptx::strip(text, &needs, &mentioned, &lines) else {
                return self.leave(sections[0], "its braces do not pair up");
            };
            kept = stripped;
        }
        for (place, &section) in sections.iter().enumerate() {
            for image in IMAGES {
                self.write(section, image, if place == 0 { &kept } else { &[] }, &[]);
            }
        }
    }
}
