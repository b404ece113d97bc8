//! Mends what the rest of a module says about code that has moved: symbols, addends and debug sections.

use cubin::debug::{self, Movement, frames, lines};
use cubin::elf::{Bank, Relocation, names};
use cubin::reloc::{Action, Field};
use foldhash::HashMap;

use super::splice::Map;
use crate::base::storage::Storage;
use crate::model::{FunctionId, ModuleId, Program, Role, SectionId, SymbolId, SymbolKind};

/// The functions of one module that have moved.
pub type Maps = HashMap<FunctionId, Map>;

/// The field in which a REL relocation keeps an addend that is an offset.
fn addend_field(relocation: &Relocation<SymbolId>) -> Option<Field> {
    if let Action::Fill(field) = relocation.kind.action()? {
        Some(field).filter(|field| field.is_low())
    } else {
        None
    }
}

fn addend(relocation: &Relocation<SymbolId>, contents: &[u8]) -> u64 {
    let in_place = || Some(addend_field(relocation)?.addend(&contents[relocation.offset as usize..]));
    relocation.addend.or_else(in_place).unwrap_or(0) as u64
}

struct Mender<'m, 'a> {
    program: &'m mut Program<'a>,
    storage: &'a Storage,
    module: ModuleId,
    maps: &'m Maps,
}

/// The functions must have their new code already, and their symbols the old values.
pub fn mend<'a>(
    program: &mut Program<'a>,
    storage: &'a Storage,
    module: ModuleId,
    maps: &Maps,
) -> cubin::Result<()> {
    let mut mender = Mender { program, storage, module, maps };
    mender.frames()?;
    mender.lines(names::DEBUG_LINE)?;
    mender.lines(names::SASS_LINE)?;
    mender.register_ranges()?;
    for section in mender.program.sections_of(module) {
        mender.addends(section);
    }
    for id in program.modules[module].symbol_ids() {
        if let Some(map) = program.function_of(id).and_then(|function| maps.get(&function)) {
            let symbol = &mut program.symbols[id];
            let end = map.boundary(symbol.value.saturating_add(symbol.size));
            symbol.value = map.boundary(symbol.value);
            symbol.size = end.wrapping_sub(symbol.value);
        }
    }
    Ok(())
}

impl<'m> Mender<'m, '_> {
    fn set_contents(&mut self, id: SectionId, bytes: Vec<u8>) {
        let section = &mut self.program.sections[id];
        (section.size, section.contents) = (bytes.len() as u64, self.storage.keep(bytes).data);
    }

    /// How offsets from `symbol + addend` change, if that is in code that has moved.
    fn movement(&self, symbol: SymbolId, addend: u64) -> Option<Movement<'m>> {
        let (map, start) = (
            self.maps.get(&self.program.function_of(symbol)?)?,
            self.program.symbols[symbol].value.wrapping_add(addend),
        );
        Some(Box::new(move |offset| {
            map.boundary(start.wrapping_add(offset)).wrapping_sub(map.boundary(start))
        }))
    }

    /// The same for the address at each offset of a debug section.
    fn movements(&self, id: SectionId) -> impl Fn(usize) -> Option<Movement<'m>> {
        let section = &self.program.sections[id];
        let filled = section.relocations.iter().filter(|relocation| addend_field(relocation).is_some());
        let by_offset: HashMap<_, _> =
            filled.map(|relocation| (relocation.offset as usize, relocation)).collect();
        move |at| {
            by_offset
                .get(&at)
                .and_then(|relocation| self.movement(relocation.symbol, addend(relocation, section.contents)))
        }
    }

    fn frames(&mut self) -> cubin::Result<()> {
        let Some(id) = self.program.debug_section(self.module, names::DEBUG_FRAME) else { return Ok(()) };
        let bytes = frames::moved(self.program.sections[id].contents, self.movements(id))?;
        self.set_contents(id, bytes);
        Ok(())
    }

    fn lines(&mut self, name: &str) -> cubin::Result<()> {
        let Some(id) = self.program.debug_section(self.module, name) else { return Ok(()) };
        let moved = lines::Moved::new(self.program.sections[id].contents, self.movements(id))?;
        for relocation in &mut self.program.sections[id].relocations {
            relocation.offset = moved.offset(relocation.offset);
        }
        if let Some(info) =
            self.program.debug_section(self.module, names::DEBUG_INFO).filter(|_| name == names::DEBUG_LINE)
        {
            let [resolved, abbreviations] = [names::DEBUG_INFO, names::DEBUG_ABBREVIATIONS]
                .map(|name| self.program.relocated_debug_section(self.module, name));
            let mut bytes = self.program.sections[info].contents.to_vec();
            for at in lines::program_fields(&resolved, &abbreviations) {
                for relocation in &mut self.program.sections[info].relocations {
                    if relocation.offset == at as u64
                        && let Some(addend) = &mut relocation.addend
                    {
                        *addend = moved.offset(*addend as u64) as i64;
                    }
                }
                change_word(&mut bytes, at, |offset| moved.offset(offset));
            }
            self.set_contents(info, bytes);
        }
        self.set_contents(id, moved.bytes);
        Ok(())
    }

    fn register_ranges(&mut self) -> cubin::Result<()> {
        let Some(id) = self.program.debug_section(self.module, names::REGISTER_PLACES) else { return Ok(()) };
        let (program, contents) = (&*self.program, self.program.sections[id].contents);
        let functions = program.modules[self.module]
            .symbol_ids()
            .filter(|&id| program.symbols[id].kind == SymbolKind::Function);
        let by_name: HashMap<_, _> = functions.map(|id| (program.symbols[id].name, id)).collect();
        let mut bytes = contents.to_vec();
        let whole = debug::register_ranges(contents, |function, ranges| {
            if let Some(moved) = by_name.get(function).and_then(|&symbol| self.movement(symbol, 0)) {
                for &start in ranges {
                    change_word(&mut bytes, start, &moved);
                    change_word(&mut bytes, start + size_of::<u32>(), &moved);
                }
            }
        });
        whole.ok_or_else(|| cubin::Error::Malformed(format!("its {} is damaged", names::REGISTER_PLACES)))?;
        self.set_contents(id, bytes);
        Ok(())
    }

    fn addends(&mut self, id: SectionId) {
        let mut relocations = std::mem::take(&mut self.program.sections[id].relocations);
        let (section, mut patched) = (&self.program.sections[id], None);
        for relocation in &mut relocations {
            let Some(map) =
                self.program.function_of(relocation.symbol).and_then(|function| self.maps.get(&function))
            else {
                continue;
            };
            let (start, old) =
                (self.program.symbols[relocation.symbol].value, addend(relocation, section.contents));
            let place = if matches!(section.role, Role::Code(_)) { Map::address } else { Map::boundary };
            let new = if old == 0 {
                0
            } else {
                place(map, start.wrapping_add(old)).wrapping_sub(map.boundary(start)) as i64
            };
            match (
                addend_field(relocation).and_then(|field| field.encode(new, Bank::default())),
                &mut relocation.addend,
            ) {
                (_, Some(addend)) => *addend = new,
                (Some(patch), None) if new as u64 != old => {
                    patch.apply(
                        &mut patched.get_or_insert_with(|| section.contents.to_vec())
                            [relocation.offset as usize..],
                    );
                }
                _ => {}
            }
        }
        self.program.sections[id].relocations = relocations;
        if let Some(bytes) = patched {
            self.set_contents(id, bytes);
        }
    }
}

fn change_word(bytes: &mut [u8], at: usize, change: impl Fn(u64) -> u64) {
    if let Some(word) = bytes.get_mut(at..).and_then(<[u8]>::first_chunk_mut) {
        *word = (change(u32::from_le_bytes(*word).into()) as u32).to_le_bytes();
    }
}
