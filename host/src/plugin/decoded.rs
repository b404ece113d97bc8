//! Instructions as passes see them.

use sass::dependence::Dependence;
use sass::form::{Atom, Kind};
use sass::{Control, File, Instruction, Isa, RegisterSet, SIZE};
use warpld_plugin::abi::{self, Array, Bytes, NO_SCOREBOARD, NONE};

use super::codes::{self, bits};
use crate::edit::code::Obstacle;

const REUSE_START: u32 = Control::REUSE.trailing_zeros();

/// Rows, and the memory that they point into.
pub struct Decoded {
    pub instructions: Vec<abi::Instruction<'static>>,
    _operands: Vec<abi::Operand<'static>>,
    _text: Vec<u8>,
}

pub fn to_abi(RegisterSet(bits): RegisterSet) -> abi::Registers {
    let [general, uniform] = [0, 4].map(|start| std::array::from_fn(|index| bits[start + index]));
    abi::Registers {
        general,
        uniform,
        predicates: bits[8] as u8,
        uniform_predicates: (bits[8] >> 8) as u8,
        barriers: (bits[8] >> 16) as u16,
    }
}

pub fn from_abi(set: abi::Registers) -> RegisterSet {
    let small =
        u64::from(set.predicates) | u64::from(set.uniform_predicates) << 8 | u64::from(set.barriers) << 16;
    RegisterSet(std::array::from_fn(|index| [&set.general[..], &set.uniform, &[small]][index / 4][index % 4]))
}

pub fn control(word: u128) -> abi::Control {
    let Control { stall, stays, write, read, wait } = Control::of(word);
    let [write, read] = [write, read].map(|number| number.unwrap_or(NO_SCOREBOARD));
    abi::Control {
        stall,
        stays: stays.into(),
        write,
        read,
        wait,
        reuse: ((word & Control::REUSE) >> REUSE_START) as u8,
    }
}

pub fn with_control(word: u128, control: abi::Control) -> u128 {
    let [write, read] =
        [control.write, control.read].map(|number| Some(number).filter(|&number| number < NO_SCOREBOARD));
    let fields = Control { stall: control.stall, stays: control.stays != 0, write, read, wait: control.wait };
    fields.apply(word) & !Control::REUSE | u128::from(control.reuse) << REUSE_START & Control::REUSE
}

/// The atoms that are operands to a pass, each with whether it stands in brackets.
fn listed(instruction: Instruction<'static>) -> impl Iterator<Item = (&'static Atom, bool)> {
    let placed = instruction.atoms().iter().scan(false, |is_inside, atom| {
        *is_inside = atom.lead == Some("[") || *is_inside && atom.lead == Some("+");
        Some((atom, *is_inside))
    });
    placed.filter(|(atom, _)| atom.number.is_some() || atom.lead != Some("]") && !atom.suffix.is_empty())
}

/// `word` with another value for its operand `index`, if it still has the same operands then.
pub fn with_operand(isa: &'static Isa, word: u128, index: u32, value: i64) -> Option<u128> {
    let number = listed(isa.decode(word)).nth(index as usize)?.0.number.as_ref()?;
    let changed = number.holding(value.into()).or(number.holding((value as u64).into()))?.apply(word);
    Some(changed).filter(|&changed| isa.decode(changed).mnemonic() == isa.decode(word).mnemonic())
}

fn operand(atom: &Atom, word: u128, is_in_address: bool) -> abi::Operand<'static> {
    let (kind, file) = match atom.number.as_ref().map(|number| number.kind) {
        Some(Kind::Register(file, _)) => (abi::OPERAND_REGISTER, codes::file(file)),
        Some(Kind::Integer) => (abi::OPERAND_INTEGER, NONE),
        Some(Kind::Target) => (abi::OPERAND_TARGET, NONE),
        Some(Kind::Float(_)) => (abi::OPERAND_FLOAT, NONE),
        None => (abi::OPERAND_NAME, NONE),
    };
    let (used, signs) = (atom.register(word), || atom.prefix.iter().map(|choice| choice.get(word)));
    let flags = [
        (signs().any(|sign| sign.contains(['-', '~', '!'])), abi::OPERAND_IS_NEGATED),
        (signs().any(|sign| sign.contains('|')), abi::OPERAND_IS_ABSOLUTE),
        (kind == abi::OPERAND_REGISTER && used.is_none(), abi::OPERAND_IS_CONSTANT),
        (is_in_address, abi::OPERAND_IS_IN_ADDRESS),
    ];
    let access = used.map(|used| used.access).unwrap_or_default();
    abi::Operand {
        kind,
        flags: bits(flags),
        value: atom.number.as_ref().map_or(0, |number| number.get(word) as i64),
        text: Bytes::EMPTY,
        file,
        reads: access.reads.into(),
        writes: access.writes.into(),
        reuse_bit: atom.reuse_bit().unwrap_or(NONE),
    }
}

fn guard((file, number, is_negated): (File, u8, bool)) -> abi::Operand<'static> {
    const TRUE: u8 = 7;
    let is_constant = number == TRUE;
    let flags = abi::OPERAND_IS_GUARD
        | bits([(is_negated, abi::OPERAND_IS_NEGATED), (is_constant, abi::OPERAND_IS_CONSTANT)]);
    let (kind, file, reads) = (abi::OPERAND_REGISTER, codes::file(file), (!is_constant).into());
    abi::Operand {
        kind,
        flags,
        value: number.into(),
        text: Bytes::EMPTY,
        file,
        reads,
        writes: 0,
        reuse_bit: NONE,
    }
}

fn row(instruction: Instruction<'static>, index: usize, count: usize) -> abi::Instruction<'static> {
    let (reads, writes) = instruction.registers();
    let target = instruction.target(index as u64 * SIZE).and_then(|offset| u64::try_from(offset).ok());
    abi::Instruction {
        word: instruction.word.into(),
        mnemonic: Bytes::new(instruction.mnemonic().as_bytes()),
        modifiers: Bytes::EMPTY,
        operands: Array::EMPTY,
        reads: to_abi(reads),
        writes: to_abi(writes),
        flags: bits([
            (instruction.form.is_some(), abi::INSTRUCTION_IS_KNOWN),
            (instruction.falls_through(), abi::INSTRUCTION_FALLS_THROUGH),
        ]),
        unit: codes::class(instruction.class()),
        flow: codes::flow(instruction.flow()),
        target: target
            .filter(|offset| offset % SIZE == 0 && offset / SIZE < count as u64)
            .map_or(NONE, |offset| (offset / SIZE) as u32),
        control: control(instruction.word),
    }
}

pub fn memory_accesses(instruction: Instruction<'_>) -> Vec<abi::MemoryAccess> {
    let row = |access: sass::memory::Access| abi::MemoryAccess {
        space: codes::memory_space(access.space),
        flags: bits([
            (access.reads, abi::MEMORY_READS),
            (access.writes, abi::MEMORY_WRITES),
            (access.is_atomic, abi::MEMORY_IS_ATOMIC),
            (access.may_be_less, abi::MEMORY_MAY_BE_LESS),
            (access.address.is_some(), abi::MEMORY_HAS_ADDRESS),
        ]),
        size: access.size.unwrap_or(0),
        lanes: access.lanes.into(),
    };
    instruction.memory_accesses().into_iter().map(row).collect()
}

pub fn dependence(obstacle: Obstacle, text: Bytes<'_>) -> abi::Dependence<'_> {
    let (kind, file, number) = match obstacle.dependence {
        Dependence::Register(file, number) => (abi::DEPENDENCE_REGISTER, codes::file(file), number.into()),
        Dependence::Memory => (abi::DEPENDENCE_MEMORY, NONE, 0),
        Dependence::Barrier => (abi::DEPENDENCE_BARRIER, NONE, 0),
        Dependence::ControlFlow => (abi::DEPENDENCE_CONTROL_FLOW, NONE, 0),
        Dependence::Unknown => (abi::DEPENDENCE_UNKNOWN, NONE, 0),
    };
    abi::Dependence { kind, instruction: obstacle.instruction as u32, file, number, text }
}

#[expect(unsafe_code, reason = "the rows point into vectors that are kept beside them")]
pub fn decode(isa: &'static Isa, words: &[abi::Word]) -> Decoded {
    let (mut instructions, mut operands, mut text) =
        (Vec::with_capacity(words.len()), Vec::with_capacity(5 * words.len()), Vec::new());
    // Where each row's text and operands lie, until the vectors have stopped growing.
    let (mut of_instructions, mut of_operands) =
        (Vec::with_capacity(words.len()), Vec::with_capacity(5 * words.len()));
    let mut keep = |parts: &mut dyn Iterator<Item = &str>| {
        let start = text.len();
        text.extend(parts.flat_map(str::bytes));
        start..text.len()
    };
    for (index, &word) in words.iter().enumerate() {
        let (instruction, first) = (isa.decode(word.into()), operands.len());
        for (atom, is_in_address) in listed(instruction) {
            operands.push(operand(atom, instruction.word, is_in_address));
            of_operands.push(keep(
                &mut atom
                    .suffix
                    .iter()
                    .map(|choice| choice.get(instruction.word & !Control::REUSE))
                    .filter(|&mark| mark != "|"),
            ));
        }
        operands.extend(instruction.guard().map(guard));
        of_operands.resize(operands.len(), 0..0);
        of_instructions.push((keep(&mut instruction.modifiers()), first..operands.len()));
        instructions.push(row(instruction, index, words.len()));
    }
    // SAFETY: `text` is not changed again, and lives as long as the rows that point into it.
    let bytes = |range: std::ops::Range<usize>| Bytes::new(unsafe { &*std::ptr::from_ref(&text[range]) });
    for (operand, range) in operands.iter_mut().zip(of_operands) {
        operand.text = bytes(range);
    }
    for (instruction, (modifiers, range)) in instructions.iter_mut().zip(of_instructions) {
        instruction.modifiers = bytes(modifiers);
        instruction.operands = Array::new(&operands[range]);
    }
    Decoded { instructions, _operands: operands, _text: text }
}
