//! Inserts and removes instructions in one function, and mends the offsets that it holds itself.

use cubin::elf::Relocation;
use cubin::info::{self, Attribute};
use cubin::offsets;
use foldhash::HashMap;
use sass::form::{Kind, Number};
use sass::{Control, File, Flow, Isa, SIZE};

use super::addresses::{Addresses, Meaning};
use super::arrangement::{Arrangement, Source};
use super::pointers::Landing;
use super::{Inserted, InsertedRelocation, InsertionPoint, Plan};
use crate::model::{Code, SectionId, SymbolId, index_at, offset_of};

/// A function's size is a multiple of this many instructions.
const PADDED_COUNT: usize = 8;

/// Where each old instruction has gone. All are indices.
pub struct Map {
    /// Where the code that stands for it starts. One more entry has the end.
    labels: Vec<usize>,
    /// Where it is itself, or would be.
    places: Vec<usize>,
    is_call: Vec<bool>,
    pointer_base: usize,
    /// Where jump tables go, if not to the label.
    table_targets: HashMap<usize, usize>,
}

impl Map {
    /// For the start or end of a range, as symbols and debug information have.
    pub fn boundary(&self, offset: u64) -> u64 {
        let index = index_at(offset).min(self.places.len());
        if offset == 0 { 0 } else { offset_of(self.labels[index]).wrapping_add(offset - offset_of(index)) }
    }

    /// For an address that code computes, which is that of a return if it follows a call.
    pub fn address(&self, offset: u64) -> u64 {
        let call = index_at(offset).checked_sub(1).filter(|&call| self.is_call.get(call) == Some(&true));
        call.map_or_else(|| self.boundary(offset), |call| self.of(Meaning::Return(call)))
    }

    /// `origins` has an entry for each old instruction, and the result has it at that instruction's new place.
    pub fn carry<T: Copy>(&self, origins: &[Option<T>], removed: &[usize]) -> Vec<Option<T>> {
        let (mut kept, mut carried) = (origins.to_vec(), vec![None; self.labels[self.places.len()]]);
        for &index in removed {
            kept[index] = None;
        }
        for (&place, origin) in self.places.iter().zip(kept).filter(|(_, origin)| origin.is_some()) {
            carried[place] = origin;
        }
        carried
    }

    fn of(&self, meaning: Meaning) -> u64 {
        offset_of(match meaning {
            Meaning::Entry(0) => 0,
            Meaning::Label(index) | Meaning::Entry(index) => self.labels[index],
            Meaning::Return(call) => self.places[call] + 1,
            Meaning::Own(index) => self.places[index],
            Meaning::PointerBase => self.pointer_base,
        })
    }
}

/// A function after its insertions and removals.
pub struct Spliced {
    pub words: Vec<u128>,
    pub attributes: Vec<u8>,
    pub moved: Moved,
}

/// What the rest of the module has to be told of moved code.
pub struct Moved {
    pub map: Map,
    /// Their addends are still the old ones.
    pub relocations: Vec<Relocation<SymbolId>>,
    /// Those of the inserted code, which need no mending.
    pub new_relocations: Vec<Relocation<SymbolId>>,
    pub tables: Vec<MovedTable>,
    /// Whether instructions have only changed places within their blocks, so that no other section has to be mended.
    pub keeps_offsets: bool,
}

/// New contents for a jump table in a constant bank.
pub struct MovedTable {
    pub section: SectionId,
    pub offset: usize,
    pub entries: Vec<u8>,
}

fn set(word: &mut u128, number: &Number, value: i128) -> Result<(), String> {
    *word = number.holding(value).ok_or("an offset no longer fits its instruction")?.apply(*word);
    Ok(())
}

/// The new code as it is being put together.
struct Stream<'p> {
    isa: &'static Isa,
    nop: u128,
    words: Vec<u128>,
    /// Each with its new index.
    inserted: Vec<(usize, &'p Inserted)>,
    /// The scoreboards that removed instructions waited for.
    owed_waits: u8,
}

impl<'p> Stream<'p> {
    fn push(&mut self, word: u128) {
        let control = Control::of(word);
        let wait = control.wait | std::mem::take(&mut self.owed_waits);
        self.words.push(Control { wait, ..control }.apply(word));
    }

    /// To the new instruction with this index.
    fn branch(&mut self, target: usize) -> Result<(), String> {
        let word =
            self.isa.assemble(&format!("BRA {:#x}", offset_of(target)), offset_of(self.words.len()))?;
        self.words.push(word);
        Ok(())
    }

    fn insert(&mut self, instruction: &'p Inserted) {
        // The reuse cache would not see a register change.
        if let Some(previous) = self.words.last_mut()
            && *previous & Control::REUSE != 0
            && self.isa.decode(instruction.word).registers().1.highest(File::General).is_some()
        {
            *previous &= !Control::REUSE;
        }
        self.inserted.push((self.words.len(), instruction));
        self.push(instruction.word);
    }

    /// Later instructions may count on a removed one's waits and cycles. If the one before cannot take the cycles
    /// over, a `NOP` does. A pass that schedules anew avoids that by setting the stall to 0 first.
    fn remove(&mut self, removed: Control, is_branch_target: bool) {
        if !is_branch_target && let Some(word) = self.words.last_mut() {
            let previous = Control::of(*word);
            let stall = previous.stall + removed.stall;
            if previous.stall != 0
                && stall <= Control::SLOW.stall
                && self.isa.decode(*word).flow() == Flow::Next
            {
                let stays = previous.stays && stall <= Control::LONGEST_STAY;
                *word = Control { stall, stays, ..previous }.apply(*word & !Control::REUSE);
                self.owed_waits |= removed.wait;
                return;
            }
        }
        if removed.stall == 0 {
            self.owed_waits |= removed.wait;
        } else {
            self.push(Control { write: None, read: None, ..removed }.apply(self.nop));
        }
    }

    fn pad_to(&mut self, count: usize) {
        let padding = Control { stall: 0, ..Control::SLOW }.apply(self.nop);
        self.words.resize(self.words.len().max(count), padding);
    }

    /// Returns the base of the calls through pointers, which is zero if there is no strip.
    fn add_landing_strip(&mut self, landings: &[Landing], labels: &[usize]) -> Result<usize, String> {
        let Some(first) = landings.first() else { return Ok(0) };
        self.pad_to(first.pointer);
        self.branch(self.words.len())?;
        let base = self.words.len() - first.pointer;
        for landing in landings {
            self.pad_to(base + landing.pointer);
            self.branch(labels[landing.index])?;
        }
        Ok(base)
    }
}

impl Code<'_, '_> {
    pub(super) fn splice(&self, isa: &'static Isa, plan: &Plan) -> Result<Spliced, String> {
        let keeps_offsets = plan.arrangement.as_ref().is_some_and(|arrangement| arrangement.keeps_offsets);
        let addresses = if keeps_offsets {
            Addresses { operands: Vec::new(), tables: Vec::new(), landings: Vec::new() }
        } else {
            self.addresses()?
        };
        let mut is_removed = vec![false; self.instructions.len()];
        for &index in &plan.removed {
            is_removed[index] = true;
        }
        let (Stream { mut words, inserted, .. }, map) = match &plan.arrangement {
            Some(arrangement) => self.arrange(isa, plan, arrangement, &addresses)?,
            None => self.lay_out(isa, plan, &addresses, &is_removed)?,
        };

        for operand in addresses.operands.iter().filter(|operand| !is_removed[operand.instruction]) {
            let at = map.places[operand.instruction];
            let origin = operand.origin.map_or(0, |origin| offset_of(at) + origin);
            set(&mut words[at], operand.number, i128::from(map.of(operand.meaning)) - i128::from(origin))?;
        }
        let mut relocations = Vec::new();
        for old in &self.program.code_of(self.id).relocations {
            let index = index_at(old.offset).min(self.instructions.len() - 1);
            if !is_removed[index] {
                relocations
                    .push(Relocation { offset: offset_of(map.places[index]) + old.offset % SIZE, ..*old });
            }
        }
        let mut new_relocations = Vec::new();
        for (at, new) in inserted {
            if let Some(target) = new.target
                && let Some(number) = isa.decode(new.word).number(Kind::Target)
            {
                set(
                    &mut words[at],
                    number,
                    i128::from(map.of(Meaning::Label(target))) - i128::from(offset_of(at)),
                )?;
            }
            match new.relocation {
                None => {}
                Some(InsertedRelocation::Symbol(relocation)) => {
                    new_relocations.push(Relocation { offset: offset_of(at), ..relocation });
                }
                Some(InsertedRelocation::ReturnAddress(kind)) => {
                    let call = (at..words.len()).find(|&index| isa.decode(words[index]).flow() == Flow::Call);
                    let addend = call.map(|call| offset_of(call + 1) as i64);
                    let symbol = self.program.functions[self.id].symbol;
                    new_relocations.push(Relocation { offset: offset_of(at), kind, symbol, addend });
                }
            }
        }
        if let Some(arrangement) = &plan.arrangement {
            self.retarget(isa, arrangement, &addresses, &is_removed, &mut words)?;
        }
        let mut tables = Vec::new();
        for table in &addresses.tables {
            let mut entries = Vec::new();
            for &target in &table.targets {
                entries.extend(&u64::from(self.label(&map, target)).to_le_bytes()[..table.entry_size]);
            }
            tables.push(MovedTable { section: table.section, offset: table.offset, entries });
        }
        let attributes = self.moved_attributes(&map, &is_removed)?;
        Ok(Spliced {
            words,
            attributes,
            moved: Moved { map, relocations, new_relocations, tables, keeps_offsets },
        })
    }

    /// Like `lay_out`, for an order that is given. Control fields stay as they are.
    fn arrange<'p>(
        &self,
        isa: &'static Isa,
        plan: &'p Plan,
        arrangement: &Arrangement,
        addresses: &Addresses,
    ) -> Result<(Stream<'p>, Map), String> {
        let (mut words, mut inserted) = (Vec::with_capacity(arrangement.lines.len()), Vec::new());
        let mut places = arrangement.starts.clone();
        for (place, line) in arrangement.lines.iter().enumerate() {
            match line.source {
                Source::Old(index) => {
                    places[index] = place;
                    words.push(self.instructions[index].word);
                }
                Source::New(insertion) => {
                    let new = &plan.insertions[insertion].instructions[0];
                    inserted.push((place, new));
                    words.push(new.word);
                }
            }
        }
        let mut stream = Stream { isa, nop: isa.assemble("NOP", 0)?, words, inserted, owed_waits: 0 };
        let mut labels = arrangement.starts.clone();
        let pointer_base = stream.add_landing_strip(&addresses.landings, &labels)?;
        if stream.words.len() != self.instructions.len() {
            stream.pad_to(stream.words.len().next_multiple_of(PADDED_COUNT));
        }
        labels.push(stream.words.len());
        let table_targets = arrangement.table_targets.clone();
        Ok((stream, Map { labels, places, is_call: self.calls(), pointer_base, table_targets }))
    }

    /// Sends branches to the lines that the arrangement names. A return address stays with its call.
    fn retarget(
        &self,
        isa: &'static Isa,
        arrangement: &Arrangement,
        addresses: &Addresses,
        is_removed: &[bool],
        words: &mut [u128],
    ) -> Result<(), String> {
        let mut is_bound = vec![false; self.instructions.len()];
        for operand in &addresses.operands {
            is_bound[operand.instruction] |= !matches!(operand.meaning, Meaning::Label(_));
            if let Meaning::Return(call) = operand.meaning
                && is_removed[operand.instruction]
                && !is_removed[call]
            {
                let (source, call) = (offset_of(operand.instruction), offset_of(call));
                return Err(format!(
                    "the instruction at {source:#x} gives the call at {call:#x} its return address"
                ));
            }
        }
        for (place, line) in arrangement.lines.iter().enumerate() {
            if let Some(target) = line.target
                && !matches!(line.source, Source::Old(index) if is_bound[index])
                && let Some(number) = isa.decode(words[place]).number(Kind::Target)
            {
                set(&mut words[place], number, i128::from(offset_of(target)) - i128::from(offset_of(place)))?;
            }
        }
        Ok(())
    }

    fn calls(&self) -> Vec<bool> {
        self.instructions.iter().map(|instruction| instruction.flow() == Flow::Call).collect()
    }

    /// Puts the old and the new words in their order, with the offsets in them still as they were.
    fn lay_out<'p>(
        &self,
        isa: &'static Isa,
        plan: &'p Plan,
        addresses: &Addresses,
        is_removed: &[bool],
    ) -> Result<(Stream<'p>, Map), String> {
        let (count, nop) = (self.instructions.len(), isa.assemble("NOP", 0)?);
        let is_landing = self.landings(addresses, plan);
        let mut insertions: Vec<_> = plan.insertions.iter().collect();
        insertions.sort_by_key(|insertion| (insertion.index, insertion.point));
        let mut insertions = insertions.into_iter().peekable();
        let mut insert_at = |stream: &mut Stream<'p>, index: usize, point: InsertionPoint| {
            while let Some(insertion) = insertions.next_if(|next| (next.index, next.point) == (index, point))
            {
                for new in insertion.instructions.iter() {
                    stream.insert(new);
                }
            }
        };

        let added = plan.inserted().count();
        let words = Vec::with_capacity(count + added + PADDED_COUNT);
        let mut stream = Stream { isa, nop, words, inserted: Vec::with_capacity(added), owed_waits: 0 };
        let mut map = Map {
            labels: Vec::with_capacity(count + 1),
            places: Vec::with_capacity(count),
            is_call: self.calls(),
            table_targets: HashMap::default(),
            pointer_base: 0,
        };
        for (index, instruction) in self.instructions.iter().enumerate() {
            insert_at(&mut stream, index, InsertionPoint::Entry);
            map.labels.push(stream.words.len());
            insert_at(&mut stream, index, InsertionPoint::Before);
            map.places.push(stream.words.len());
            if is_removed[index] {
                stream.remove(
                    instruction.control(),
                    is_landing[index] && map.labels[index] == map.places[index],
                );
            } else {
                stream.push(instruction.word);
            }
            insert_at(&mut stream, index, InsertionPoint::After);
        }
        map.pointer_base = stream.add_landing_strip(&addresses.landings, &map.labels)?;
        stream.pad_to(stream.words.len().next_multiple_of(PADDED_COUNT));
        map.labels.push(stream.words.len());
        Ok((stream, map))
    }

    fn label(&self, map: &Map, offset: u32) -> u32 {
        let index = index_at(offset).min(self.instructions.len());
        map.table_targets.get(&index).map_or_else(|| map.of(Meaning::Label(index)), |&line| offset_of(line))
            as u32
    }

    /// The instructions that can be reached other than from the one before.
    fn landings(&self, addresses: &Addresses, plan: &Plan) -> Vec<bool> {
        let of_code = addresses.operands.iter().filter_map(|operand| match operand.meaning {
            Meaning::Label(index) | Meaning::Entry(index) => Some(index),
            _ => None,
        });
        let of_tables = addresses.tables.iter().flat_map(|table| &table.targets).copied().map(index_at);
        let of_plan = plan.inserted().filter_map(|new| new.target);
        let mut is_landing = vec![false; self.instructions.len()];
        for index in of_code
            .chain(of_tables)
            .chain(of_plan)
            .chain(addresses.landings.iter().map(|landing| landing.index))
            .filter(|&index| index < self.instructions.len())
        {
            is_landing[index] = true;
        }
        is_landing
    }

    fn moved_attributes(&self, map: &Map, is_removed: &[bool]) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        for record in self.program.functions[self.id].records() {
            let places = offsets::places(record).unwrap_or_default();
            if places.is_empty() {
                record.write(&mut bytes);
                continue;
            }
            let mut words: Vec<_> = record.words().collect();
            for (place, meaning) in places {
                let (old, index) = (words[place], index_at(words[place]));
                if meaning == offsets::Meaning::Label || index >= is_removed.len() {
                    words[place] = self.label(map, old);
                    continue;
                }
                // The list of exits is made anew when one is removed.
                if is_removed[index] && record.attribute != Attribute::EXIT_INSTR_OFFSETS {
                    let attribute = record.attribute;
                    return Err(format!(
                        "its attribute {attribute} describes the instruction at {old:#x}, which is to be removed"
                    ));
                }
                words[place] = map.of(Meaning::Own(index)) as u32 + old % SIZE as u32;
            }
            info::write_words(&mut bytes, record.attribute, &words);
        }
        Ok(bytes)
    }
}
