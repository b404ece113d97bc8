//! The instructions of one inserted call.
//!
//! They come with the slowest control field and no scoreboards, since the function is scheduled anew afterwards. R20 and
//! R21 have to be saved for the return address anyway, so they serve as scratch until then.
//!
//! ```text
//! IADD3 R1, R1, -0x10, RZ      below all that is in use
//! STL.64 [R1], R4              what the hook changes and the code still needs
//! P2R R20, PR, RZ, 0x7f        other files go through the scratch registers
//! STL [R1+0x8], R20
//! MOV R4, 0x7                  the arguments, the return address and the call
//! ...                          and then all of it backwards
//! ```

use cubin::elf::Relocation;
use cubin::reloc::{Action, RelocationType};
use foldhash::HashMap;
use sass::convention::{ARGUMENTS, RETURN_ADDRESS, STACK_POINTER};
use sass::memory::{Address, Term};
use sass::{Control, File, Instruction, Isa, RegisterSet};

use super::{Argument, Hook};
use crate::edit::Applied;
use crate::edit::code::{Inserted, InsertedRelocation};
use crate::link::Pruned;
use crate::model::{Code, SymbolId, index_at};

const SCRATCH: u8 = RETURN_ADDRESS;
const WORD_SIZE: u32 = 4;
const PAIR_SIZE: u32 = 8;
const ALL_PREDICATES: u8 = 0x7f;
/// The number of `PT` and `UPT`.
const TRUE: u8 = 7;
/// From this architecture on, a call has a longer field for its address.
const FIRST_WITH_LONG_CALLS: u32 = 90;

/// The first register of each argument.
pub fn argument_registers(arguments: &[Argument]) -> Applied<Vec<u8>> {
    let (mut registers, mut next, mut gap) = (Vec::new(), ARGUMENTS.start, None);
    for argument in arguments {
        if argument.is_wide() && next % 2 != 0 {
            (gap, next) = (Some(next), next + 1);
        }
        match gap.take_if(|_| !argument.is_wide()) {
            Some(register) => registers.push(register),
            None => {
                registers.push(next);
                next += 1 + u8::from(argument.is_wide());
            }
        }
        if next > ARGUMENTS.end {
            return Err(format!("the arguments need more than {} registers", ARGUMENTS.len()));
        }
    }
    Ok(registers)
}

/// The predicate that an argument passes, and whether it is negated.
fn predicate_of(argument: Argument, instruction: Instruction<'_>) -> Option<(File, u8, bool)> {
    match argument {
        Argument::Guard => Some(instruction.guard().unwrap_or((File::Predicate, TRUE, false))),
        Argument::Register(file, number) if file.is_predicate() => Some((file, number, false)),
        _ => None,
    }
}

fn needs_predicate(argument: Argument, instruction: Instruction<'_>) -> bool {
    predicate_of(argument, instruction).is_some_and(|(file, ..)| file == File::UniformPredicate)
}

/// What the sequence itself changes, apart from the predicates through which uniform ones are saved.
pub fn changes(arguments: &[Argument], registers: &[u8], instruction: Instruction<'_>) -> RegisterSet {
    let mut changed = RegisterSet::numbered(File::General, [SCRATCH, SCRATCH + 1]);
    for (&argument, &first) in arguments.iter().zip(registers) {
        changed =
            changed.union(RegisterSet::numbered(File::General, first..=first + u8::from(argument.is_wide())));
        if needs_predicate(argument, instruction) {
            changed = changed.union(RegisterSet::numbered(File::Predicate, [0]));
        }
    }
    changed
}

pub struct Site<'s, 'a> {
    pub link: &'s Pruned<'s, 'a>,
    pub code: &'s Code<'s, 'a>,
    pub isa: &'static Isa,
    /// The instruction that the arguments are about.
    pub subject: usize,
    pub hook: &'s Hook,
    pub saved: RegisterSet,
    /// The bytes below the stack pointer that other inserted code uses.
    pub stack_in_use: u32,
    /// The word that sets the stack pointer, if the kernel has yet to run it.
    pub stack_setter: Option<u128>,
}

pub struct Written {
    pub instructions: Vec<Inserted>,
    /// The bytes that it uses below `stack_in_use`.
    pub stack: u32,
}

/// A value that is saved by way of a scratch register.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extra {
    /// The threads that make the call.
    Mask,
    Predicates,
    UniformPredicates,
    Uniform(u8),
    Barrier(u8),
}

/// One or two general registers in a row, and their place on the stack.
#[derive(Clone, Copy)]
struct Slot {
    first: u8,
    is_pair: bool,
    offset: u32,
}

struct Writer<'w, 'a> {
    site: &'w Site<'w, 'a>,
    /// Each text is assembled once for a function.
    words: &'w mut HashMap<String, u128>,
    instructions: Vec<Inserted>,
    slots: Vec<Slot>,
    /// How far the stack pointer has been lowered.
    depth: u32,
    /// The general registers that no longer hold the program's values.
    overwritten: RegisterSet,
}

impl Site<'_, '_> {
    /// Those that come first are restored first, and go on the stack in twos.
    fn extras(&self) -> (Vec<Extra>, Vec<Extra>) {
        let has_uniform_predicates = self.saved.highest(File::UniformPredicate).is_some();
        let (mut early, mut late) = (Vec::new(), Vec::new());
        if self.hook.may_diverge {
            early.push(Extra::Mask);
        }
        if has_uniform_predicates || self.saved.highest(File::Predicate).is_some() {
            early.push(Extra::Predicates);
        }
        if has_uniform_predicates {
            late.push(Extra::UniformPredicates);
        }
        late.extend(self.saved.of(File::Uniform).map(Extra::Uniform));
        late.extend(self.saved.of(File::Barrier).map(Extra::Barrier));
        (early, late)
    }

    /// Pairs come first, so that they are aligned.
    fn slots(&self, start: u32) -> (Vec<Slot>, u32) {
        let is_paired = |number: u8| self.saved.contains(File::General, number ^ 1);
        let (mut slots, mut offset) = (Vec::new(), start);
        for first in self.saved.of(File::General).filter(|&number| is_paired(number) && number % 2 == 0) {
            slots.push(Slot { first, is_pair: true, offset });
            offset += PAIR_SIZE;
        }
        for first in self.saved.of(File::General).filter(|&number| !is_paired(number)) {
            slots.push(Slot { first, is_pair: false, offset });
            offset += WORD_SIZE;
        }
        (slots, offset.next_multiple_of(PAIR_SIZE))
    }

    pub fn write(
        &self,
        arguments: &[Argument],
        registers: &[u8],
        words: &mut HashMap<String, u128>,
    ) -> Applied<Written> {
        // The early extras are saved before the arguments are made, and the late ones change predicates.
        let (early, late) = self.extras();
        let late_start = if early.is_empty() { 0 } else { PAIR_SIZE };
        let late_groups = || late.chunks(2).zip((late_start..).step_by(PAIR_SIZE as usize));
        let (slots, stack) = self.slots(late_start + PAIR_SIZE * late.len().div_ceil(2) as u32);
        let depth = self.stack_in_use + stack;
        let mut writer = Writer {
            site: self,
            words,
            instructions: Vec::new(),
            slots,
            depth,
            overwritten: RegisterSet::default(),
        };

        if let Some(word) = self.stack_setter {
            writer.instructions.push(Inserted::plain(Control::SLOW.apply(word & !Control::REUSE)));
        }
        writer.move_stack_pointer("-")?;
        for slot in writer.slots.clone() {
            writer.store(slot)?;
        }
        writer.save(&early, 0)?;
        writer.pass(arguments, registers)?;
        for (group, offset) in late_groups() {
            writer.save(group, offset)?;
        }

        writer.call()?;

        // The warp's registers may only be restored once the threads are together again.
        if early.contains(&Extra::Mask) {
            writer.load(scratch_slot(&early, 0))?;
            writer.emit(format!("WARPSYNC R{SCRATCH}"))?;
        }
        for (group, offset) in late_groups() {
            writer.load(scratch_slot(group, offset))?;
            writer.restore(group)?;
        }
        if early.contains(&Extra::Predicates) {
            if !late.is_empty() || !early.contains(&Extra::Mask) {
                writer.load(scratch_slot(&early, 0))?;
            }
            writer.restore(&early)?;
        }
        for slot in writer.slots.clone() {
            writer.load(slot)?;
        }
        writer.move_stack_pointer("")?;
        Ok(Written { instructions: writer.instructions, stack })
    }
}

fn scratch_slot(group: &[Extra], offset: u32) -> Slot {
    Slot { first: SCRATCH, is_pair: group.len() == 2, offset }
}

fn predicate_name(file: File, number: u8) -> String {
    if number == TRUE { format!("{}T", file.letters()) } else { format!("{}{number}", file.letters()) }
}

impl Writer<'_, '_> {
    /// Architectures spell some instructions differently, and this takes the first text that the target knows.
    fn emit_any(&mut self, texts: &[String]) -> Applied {
        let word = match self.words.get(&texts[0]) {
            Some(&word) => word,
            None => {
                let mut attempts = texts.iter().map(|text| self.site.isa.assemble(text, 0));
                let word = attempts
                    .find_map(Result::ok)
                    .ok_or_else(|| format!("the target has no '{}'", texts[0]))?;
                *self.words.entry(texts[0].clone()).or_insert(word)
            }
        };
        self.overwritten = self.overwritten.union(self.site.isa.decode(word).registers().1);
        self.instructions.push(Inserted::plain(word));
        Ok(())
    }

    fn emit(&mut self, text: String) -> Applied {
        self.emit_any(&[text])
    }

    fn emit_relocated(&mut self, text: String, relocation: InsertedRelocation) -> Applied {
        self.emit(text)?;
        if let Some(last) = self.instructions.last_mut() {
            last.relocation = Some(relocation);
        }
        Ok(())
    }

    fn add_constant(&mut self, target: u8, source: u8, constant: &str) -> Applied {
        self.emit_any(
            &["", "PT, PT, "].map(|carries| format!("IADD3 R{target}, {carries}R{source}, {constant}, RZ")),
        )
    }

    fn move_stack_pointer(&mut self, sign: &str) -> Applied {
        if self.depth == 0 {
            return Ok(());
        }
        self.add_constant(STACK_POINTER, STACK_POINTER, &format!("{sign}{:#x}", self.depth))
    }

    fn store(&mut self, Slot { first, is_pair, offset }: Slot) -> Applied {
        self.emit(format!("STL{} [R{STACK_POINTER}+{offset:#x}], R{first}", if is_pair { ".64" } else { "" }))
    }

    fn load(&mut self, Slot { first, is_pair, offset }: Slot) -> Applied {
        self.emit(format!("LDL{} R{first}, [R{STACK_POINTER}+{offset:#x}]", if is_pair { ".64" } else { "" }))
    }

    fn copy_uniform_predicate(&mut self, target: u8, number: u8) -> Applied {
        let source = predicate_name(File::UniformPredicate, number);
        self.emit_any(
            &["0x0", "0x8"]
                .map(|second| format!("PLOP3.LUT P{target}, PT, PT, PT, {source}, 0x80, {second}")),
        )
    }

    fn save(&mut self, group: &[Extra], offset: u32) -> Applied {
        for (scratch, &extra) in (SCRATCH..).zip(group) {
            match extra {
                Extra::Mask => self.emit(format!("VOTE.ANY R{scratch}, PT, PT"))?,
                Extra::Uniform(number) => self.emit(format!("MOV R{scratch}, UR{number}"))?,
                Extra::Barrier(number) => self.emit(format!("BMOV.32.CLEAR R{scratch}, B{number}"))?,
                Extra::Predicates | Extra::UniformPredicates => {
                    if extra == Extra::UniformPredicates {
                        for number in self.site.saved.of(File::UniformPredicate) {
                            self.copy_uniform_predicate(number, number)?;
                        }
                    }
                    self.emit(format!("P2R R{scratch}, PR, RZ, {ALL_PREDICATES:#x}"))?;
                }
            }
        }
        if group.is_empty() { Ok(()) } else { self.store(scratch_slot(group, offset)) }
    }

    /// From the scratch registers.
    fn restore(&mut self, group: &[Extra]) -> Applied {
        for (scratch, &extra) in (SCRATCH..).zip(group) {
            match extra {
                Extra::Mask => {}
                Extra::Uniform(number) => self.emit(format!("R2UR UR{number}, R{scratch}"))?,
                Extra::Barrier(number) => self.emit(format!("BMOV.32 B{number}, R{scratch}"))?,
                Extra::Predicates | Extra::UniformPredicates => {
                    self.emit(format!("R2P PR, R{scratch}, {ALL_PREDICATES:#x}"))?;
                    if extra == Extra::UniformPredicates {
                        for number in self.site.saved.of(File::UniformPredicate) {
                            self.emit(format!("VOTEU.ANY UP{number}, P{number}"))?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn call(&mut self) -> Applied {
        for (register, kind) in
            [(RETURN_ADDRESS, RelocationType::ABS32_LO_32), (RETURN_ADDRESS + 1, RelocationType::ABS32_HI_32)]
        {
            self.emit_relocated(format!("MOV R{register}, 0x0"), InsertedRelocation::ReturnAddress(kind))?;
        }
        let is_long = self.site.link.options.arch.number >= FIRST_WITH_LONG_CALLS;
        let kind = if is_long { RelocationType::ABS55_16_34 } else { RelocationType::ABS47_34 };
        let relocation = Relocation { offset: 0, kind, symbol: self.site.hook.symbol, addend: Some(0) };
        self.emit_relocated("CALL.ABS.NOINC 0x0".into(), InsertedRelocation::Symbol(relocation))
    }

    fn pass(&mut self, arguments: &[Argument], registers: &[u8]) -> Applied {
        let instruction = self.site.code.instructions[self.site.subject];
        let mut order: Vec<_> = arguments.iter().copied().zip(registers.iter().copied()).collect();
        // Values are read before constants overwrite them, and predicates before one serves as scratch.
        order.sort_by_key(|&(argument, _)| match argument {
            Argument::Address(_) | Argument::Pair(..) => 0,
            Argument::Register(..) | Argument::Guard => 1 + u8::from(needs_predicate(argument, instruction)),
            Argument::Word(_) | Argument::Long(_) => 3,
        });
        for (argument, target) in order {
            if let Some(predicate) = predicate_of(argument, instruction) {
                self.pass_predicate(target, predicate)?;
                continue;
            }
            match argument {
                Argument::Word(value) => self.emit(format!("MOV R{target}, {value:#x}"))?,
                Argument::Long(value) => {
                    self.emit(format!("MOV R{target}, {:#x}", value as u32))?;
                    self.emit(format!("MOV R{}, {:#x}", target + 1, value >> u32::BITS))?;
                }
                Argument::Register(file, number) => self.copy(target, file, number)?,
                Argument::Pair(file, first) => {
                    self.copy(target, file, first)?;
                    self.copy(target + 1, file, first.saturating_add(1))?;
                }
                Argument::Address(access) => match Argument::address(instruction, access)? {
                    (address, true) => self.pass_wide_address(target, address)?,
                    (address, false) => self.pass_offset(target, address)?,
                },
                Argument::Guard => unreachable!("a guard is a predicate"),
            }
        }
        Ok(())
    }

    fn pass_predicate(&mut self, target: u8, (file, mut number, is_negated): (File, u8, bool)) -> Applied {
        if file == File::UniformPredicate {
            self.copy_uniform_predicate(0, number)?;
            number = 0;
        }
        let is_false =
            format!("{}{}", if is_negated { "" } else { "!" }, predicate_name(File::Predicate, number));
        self.emit(format!("SEL R{target}, RZ, 0x1, {is_false}"))
    }

    /// Gives `target` the value that a register had before the sequence.
    fn copy(&mut self, target: u8, file: File, number: u8) -> Applied {
        if file == File::Uniform {
            return self.emit(format!("MOV R{target}, UR{number}"));
        }
        if number == STACK_POINTER {
            return self.add_constant(target, number, &format!("{:#x}", self.depth));
        }
        if !self.overwritten.contains(File::General, number) {
            return if target == number { Ok(()) } else { self.emit(format!("MOV R{target}, R{number}")) };
        }
        let holds = |slot: &&Slot| slot.first == number || slot.is_pair && slot.first + 1 == number;
        let slot = *self.slots.iter().find(holds).expect("a source that can be overwritten is saved");
        self.load(Slot {
            first: target,
            is_pair: false,
            offset: slot.offset + WORD_SIZE * u32::from(number - slot.first),
        })
    }

    /// Where the program's value of a general register or a pair is. If it is not in its place, it is put in `spare`.
    fn source(&mut self, Term { first, is_pair }: Term, spare: u8) -> Applied<u8> {
        let numbers = first..=first + u8::from(is_pair);
        let is_lost = |number| {
            self.overwritten.contains(File::General, number)
                || [STACK_POINTER, SCRATCH, SCRATCH + 1].contains(&number)
        };
        if !numbers.clone().any(is_lost) {
            return Ok(first);
        }
        for (target, number) in (spare..).zip(numbers) {
            self.copy(target, File::General, number)?;
        }
        Ok(spare)
    }

    /// The relocation that fills in the instruction's offset, made to fill a 32-bit immediate.
    fn offset_relocation(&self, address: Address) -> Option<Relocation<SymbolId>> {
        let section = self.site.link.program.code_of(self.site.code.id);
        let fills_offset = |relocation: &&Relocation<SymbolId>| {
            index_at(relocation.offset) == self.site.subject
                && matches!(relocation.kind.action(), Some(Action::Fill(_)))
                && relocation.kind.instruction_bits() & address.offset_bits != 0
        };
        let relocation = section.relocations.iter().find(fills_offset)?;
        let addend = Some(relocation.addend.unwrap_or(address.offset));
        Some(Relocation { offset: 0, kind: RelocationType::ABS32_32, symbol: relocation.symbol, addend })
    }

    /// An address in shared or local memory, with zeros above it.
    fn pass_offset(&mut self, target: u8, address: Address) -> Applied {
        let base = match address.general {
            Some(term) => format!("R{}", self.source(term, target)?),
            None => "RZ".into(),
        };
        match self.offset_relocation(address) {
            Some(relocation) => {
                self.emit_relocated(format!("MOV R{SCRATCH}, 0x0"), InsertedRelocation::Symbol(relocation))?
            }
            None => self.emit(format!("MOV R{SCRATCH}, {:#x}", address.offset as u32))?,
        }
        self.emit(format!("IMAD R{target}, {base}, {:#x}, R{SCRATCH}", address.scale))?;
        if let Some(Term { first, .. }) = address.uniform {
            self.emit(format!("MOV R{SCRATCH}, UR{first}"))?;
            self.emit(format!("IMAD R{target}, R{SCRATCH}, 0x1, R{target}"))?;
        }
        self.emit(format!("MOV R{}, RZ", target + 1))
    }

    /// Adds with `IMAD.WIDE`, which needs no predicate for the carry.
    fn pass_wide_address(&mut self, target: u8, address: Address) -> Applied {
        if self.offset_relocation(address).is_some() {
            return Err("the offset of its address is relocated".into());
        }
        let mut sum = match address.general {
            None => "RZ".into(),
            Some(term) if term.is_pair => format!("R{}", self.source(term, target)?),
            Some(term) => {
                let source = self.source(term, target)?;
                self.emit(format!("IMAD.WIDE.U32 R{target}, R{source}, 0x1, RZ"))?;
                format!("R{target}")
            }
        };
        if let Some(Term { first, is_pair }) = address.uniform {
            self.emit(format!("MOV R{SCRATCH}, UR{first}"))?;
            self.emit(format!("IMAD.WIDE.U32 R{target}, R{SCRATCH}, 0x1, {sum}"))?;
            if is_pair {
                self.emit(format!("MOV R{SCRATCH}, UR{}", first + 1))?;
                self.emit(format!("IMAD R{high}, R{SCRATCH}, 0x1, R{high}", high = target + 1))?;
            }
            sum = format!("R{target}");
        }
        if address.offset != 0 {
            self.emit(format!("MOV R{SCRATCH}, {:#x}", address.offset as u32))?;
            self.emit(format!("IMAD.WIDE R{target}, R{SCRATCH}, 0x1, {sum}"))?;
        } else if sum != format!("R{target}") {
            self.emit(format!("IMAD.WIDE R{target}, RZ, 0x1, {sum}"))?;
        }
        Ok(())
    }
}
