//! Inserts and removes instructions in one function, and mends the offsets that it holds itself.

use cubin::elf::Relocation;
use cubin::info::{self, Attribute, Record};
use cubin::offsets;
use sass::form::{Kind, Number};
use sass::{Control, File, Flow, Isa, SIZE};

use super::addresses::{Addresses, Meaning};
use super::edit::{Inserted, Place, Plan};
use super::{Code, offset_of};
use crate::model::{SectionId, SymbolId};

/// A function's size is a multiple of this many instructions.
const PADDED_COUNT: usize = 8;
const LONGEST_STAY: u8 = 11;

/// Where each old instruction has gone. All are indices.
pub struct Map {
    /// Where the code that stands for it starts. One more entry has the end.
    labels: Vec<usize>,
    /// Where it is itself, or would be.
    own: Vec<usize>,
    is_call: Vec<bool>,
}

impl Map {
    /// For the start or end of a range, as symbols and debug information have.
    pub fn boundary(&self, offset: u64) -> u64 {
        let index = ((offset / SIZE) as usize).min(self.own.len());
        if offset == 0 { 0 } else { offset_of(self.labels[index]).wrapping_add(offset - offset_of(index)) }
    }

    /// For an address that code computes, which is that of a return if it follows a call.
    pub fn address(&self, offset: u64) -> u64 {
        let call =
            ((offset / SIZE) as usize).checked_sub(1).filter(|&call| self.is_call.get(call) == Some(&true));
        call.map_or_else(|| self.boundary(offset), |call| self.of(Meaning::Return(call)))
    }

    fn of(&self, meaning: Meaning) -> u64 {
        offset_of(match meaning {
            Meaning::Entry(0) => 0,
            Meaning::Label(index) | Meaning::Entry(index) => self.labels[index],
            Meaning::Return(call) => self.own[call] + 1,
            Meaning::Own(index) => self.own[index],
        })
    }
}

/// A function after its edits.
pub struct Spliced {
    pub map: Map,
    pub words: Vec<u128>,
    /// Their addends are still the old ones.
    pub relocations: Vec<Relocation<SymbolId>>,
    pub attributes: Vec<u8>,
    /// New contents for parts of constant banks.
    pub tables: Vec<(SectionId, usize, Vec<u8>)>,
}

fn set(words: &mut [u128], index: usize, number: &Number, value: i128) -> Result<(), String> {
    words[index] =
        number.holding(value).ok_or("an offset no longer fits its instruction")?.apply(words[index]);
    Ok(())
}

/// The new code as it is being put together.
struct Stream<'p> {
    isa: &'static Isa,
    words: Vec<u128>,
    inserted: Vec<(usize, &'p Inserted)>,
    /// The scoreboards that removed instructions waited for.
    owed_waits: u8,
}

impl<'p> Stream<'p> {
    fn push(&mut self, word: u128) {
        let control = Control::of(word);
        self.words.push(
            Control { wait: control.wait | std::mem::take(&mut self.owed_waits), ..control }.apply(word),
        );
    }

    fn insert(&mut self, instruction: &'p Inserted) {
        // The reuse cache would not see a register change.
        if self.isa.decode(instruction.word).registers().1.of(File::General).next().is_some() {
            self.words.last_mut().into_iter().for_each(|previous| *previous &= !Control::REUSE);
        }
        self.inserted.push((self.words.len(), instruction));
        self.push(instruction.word);
    }

    /// Later instructions may count on its waits and its cycles. If the one before cannot take the cycles
    /// over, a `NOP` does. A pass that schedules anew avoids that by setting the stall to 0 first.
    fn remove(&mut self, control: Control, can_merge: bool, nop: u128) {
        let previous = self.words.last_mut().filter(|_| can_merge);
        match previous
            .filter(|&&mut word| (1..=Control::SLOW.stall - control.stall).contains(&Control::of(word).stall))
        {
            Some(word) => {
                let stall = Control::of(*word).stall + control.stall;
                *word = Control {
                    stall,
                    stays: Control::of(*word).stays && stall <= LONGEST_STAY,
                    ..Control::of(*word)
                }
                .apply(*word & !Control::REUSE);
                self.owed_waits |= control.wait;
            }
            // With no cycles to keep, only the waits are owed.
            None if control.stall == 0 => self.owed_waits |= control.wait,
            None => self.push(Control { write: None, read: None, ..control }.apply(nop)),
        }
    }
}

impl Code<'_, '_> {
    pub(super) fn splice(&self, isa: &'static Isa, plan: &Plan) -> Result<Spliced, String> {
        let addresses = self.addresses()?;
        let (count, nop) = (self.instructions.len(), isa.assemble("NOP", 0)?);
        let mut is_removed = vec![false; count];
        plan.removed.iter().for_each(|&index| is_removed[index] = true);
        let is_landing = self.landings(&addresses, plan);
        let mut insertions: Vec<_> = plan.insertions.iter().collect();
        insertions.sort_by_key(|insertion| (insertion.index, insertion.place));
        let mut insertions = insertions.into_iter().peekable();

        let mut stream =
            Stream { isa, words: Vec::with_capacity(count), inserted: Vec::new(), owed_waits: 0 };
        let is_call = self.instructions.iter().map(|instruction| instruction.flow() == Flow::Call).collect();
        let mut map = Map { labels: Vec::with_capacity(count + 1), own: Vec::with_capacity(count), is_call };
        for (index, instruction) in self.instructions.iter().enumerate() {
            let mut insert = |place| {
                std::iter::from_fn(|| insertions.next_if(|next| (next.index, next.place) == (index, place)))
                    .flat_map(|next| &next.instructions)
                    .collect::<Vec<_>>()
            };
            insert(Place::Entry).into_iter().for_each(|new| stream.insert(new));
            map.labels.push(stream.words.len());
            insert(Place::Before).into_iter().for_each(|new| stream.insert(new));
            map.own.push(stream.words.len());
            if is_removed[index] {
                let follows_plain_code =
                    stream.words.last().is_some_and(|&word| isa.decode(word).flow() == Flow::Next);
                let is_entered = is_landing[index] && map.labels[index] == map.own[index];
                stream.remove(instruction.control(), follows_plain_code && !is_entered, nop);
            } else {
                stream.push(instruction.word);
            }
            insert(Place::After).into_iter().for_each(|new| stream.insert(new));
        }
        let Stream { mut words, inserted, .. } = stream;
        words.resize(
            words.len().next_multiple_of(PADDED_COUNT),
            Control { stall: 0, ..Control::SLOW }.apply(nop),
        );
        map.labels.push(words.len());

        for operand in addresses.operands.iter().filter(|operand| !is_removed[operand.instruction]) {
            let at = map.own[operand.instruction];
            let origin = operand.origin.map_or(0, |origin| offset_of(at) + origin);
            set(&mut words, at, operand.number, i128::from(map.of(operand.meaning)) - i128::from(origin))?;
        }
        let old = self.program.sections[self.program.functions[self.id].code].relocations.iter();
        let index = |relocation: &Relocation<SymbolId>| ((relocation.offset / SIZE) as usize).min(count - 1);
        let moved = |old: &Relocation<_>| Relocation {
            offset: offset_of(map.own[index(old)]) + old.offset % SIZE,
            ..*old
        };
        let mut relocations: Vec<_> = old.filter(|old| !is_removed[index(old)]).map(moved).collect();
        let mut exits = Vec::new();
        for (at, new) in inserted {
            let instruction = isa.decode(new.word);
            if let Some((target, number)) = new.target.zip(instruction.number(Kind::Target)) {
                set(
                    &mut words,
                    at,
                    number,
                    i128::from(map.of(Meaning::Label(target))) - i128::from(offset_of(at)),
                )?;
            }
            relocations
                .extend(new.relocation.map(|relocation| Relocation { offset: offset_of(at), ..relocation }));
            exits.extend((instruction.mnemonic() == "EXIT").then_some(offset_of(at) as u32));
        }
        let entries = |targets: &[u32]| {
            targets.iter().flat_map(|&target| (self.label(&map, target) as u32).to_le_bytes()).collect()
        };
        let tables = addresses
            .tables
            .iter()
            .map(|table| (table.section, table.offset, entries(&table.targets)))
            .collect();
        Ok(Spliced {
            attributes: self.moved_attributes(&map, &is_removed, exits)?,
            map,
            words,
            relocations,
            tables,
        })
    }

    fn label(&self, map: &Map, offset: u32) -> u64 {
        map.of(Meaning::Label(((u64::from(offset) / SIZE) as usize).min(self.instructions.len())))
    }

    /// The instructions that can be reached other than from the one before.
    fn landings(&self, addresses: &Addresses, plan: &Plan) -> Vec<bool> {
        let of_code = addresses.operands.iter().filter_map(|operand| match operand.meaning {
            Meaning::Label(index) | Meaning::Entry(index) => Some(index),
            _ => None,
        });
        let of_tables = addresses
            .tables
            .iter()
            .flat_map(|table| &table.targets)
            .map(|&offset| (u64::from(offset) / SIZE) as usize);
        let of_plan =
            plan.insertions.iter().flat_map(|insertion| &insertion.instructions).filter_map(|new| new.target);
        let mut is_landing = vec![false; self.instructions.len()];
        of_code
            .chain(of_tables)
            .chain(of_plan)
            .for_each(|index| is_landing.get_mut(index).into_iter().for_each(|flag| *flag = true));
        is_landing
    }

    fn moved_attributes(
        &self,
        map: &Map,
        is_removed: &[bool],
        mut new_exits: Vec<u32>,
    ) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        for record in self.program.functions[self.id].records() {
            let places = offsets::places(record).unwrap_or_default();
            if places.is_empty() {
                record.write(&mut bytes);
                continue;
            }
            let (mut words, is_exits): (Vec<_>, _) =
                (record.words().map(Some).collect(), record.attribute == Attribute::EXIT_INSTR_OFFSETS);
            for (place, meaning) in places {
                let old = words[place].unwrap_or_default();
                let index = (u64::from(old) / SIZE) as usize;
                words[place] = match (meaning, is_removed.get(index)) {
                    (offsets::Meaning::Label, _) | (_, None) => Some(self.label(map, old) as u32),
                    (_, Some(false)) => Some(map.of(Meaning::Own(index)) as u32 + old % SIZE as u32),
                    (_, Some(true)) if is_exits => None,
                    (_, Some(true)) => {
                        return Err(format!(
                            "its attribute {} describes the instruction at {old:#x}, which is to be removed",
                            record.attribute
                        ));
                    }
                };
            }
            let mut words: Vec<_> = words.into_iter().flatten().collect();
            if is_exits && !new_exits.is_empty() {
                words.append(&mut new_exits);
                words.sort_unstable();
            }
            if size_of_val(&words[..]) > Record::MAX_PAYLOAD {
                return Err("it would have more exits than a cubin can list".into());
            }
            info::write_words(&mut bytes, record.attribute, &words);
        }
        Ok(bytes)
    }
}
