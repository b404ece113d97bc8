//! Turns an instruction into a closure that executes it.
//!
//! Each family of instructions takes the modifiers and operands that it understands from a [`Decoder`], which notes
//! the registers that they name. If anything is left over, the instruction is refused.

mod operands;
mod sources;

use std::collections::VecDeque;

use cubin::Arch;
use sass::{Control, File, Instruction};

pub use sources::{Address, Destination, Float, Integer, Predicate, Sign, Source};

use self::operands::Operand;
use crate::check::{Footprint, Lateness, Port, Slot, Timing, Use};
use crate::fault::{Step, Stop};
use crate::run::Context;
use crate::{FaultKind, instructions};

const STACK_POINTER: u8 = 1;

pub type Action = Box<dyn Fn(&mut Context<'_>) -> Step + Send + Sync>;

/// Why an instruction is refused, such as "the modifier .FOO".
pub struct Refusal(pub String);

pub type Decoded<T = Action> = Result<T, Refusal>;

pub fn refuse<T>(what: impl Into<String>) -> Decoded<T> {
    Err(Refusal(what.into()))
}

/// The action of an instruction that cannot fail.
pub fn action(run: impl Fn(&mut Context<'_>) + Send + Sync + 'static) -> Decoded {
    fallible(move |context| {
        run(context);
        Ok(())
    })
}

pub fn fallible(run: impl Fn(&mut Context<'_>) -> Step + Send + Sync + 'static) -> Decoded {
    Ok(Box::new(run))
}

/// A `c[bank][offset]` operand of an arithmetic instruction.
#[derive(Clone, Copy)]
pub struct ConstantOperand {
    pub bank: u8,
    pub offset: u32,
    pub size: usize,
}

/// The operand that a collective instruction shares with other lanes.
#[derive(Clone, Copy)]
pub enum Contribution {
    Word(Source),
    Wide(Source),
    Flag(Predicate),
}

/// What an instruction is to the lanes that have met at a `WARPSYNC.COLLECTIVE`.
#[derive(Clone, Copy)]
pub enum Role {
    Plain,
    Collective(Contribution),
    EndsCollective,
    /// It may go elsewhere, or fails.
    Leaves,
}

/// An instruction that is ready to run.
pub struct Operation {
    pub action: Action,
    pub guard: Predicate,
    pub control: Control,
    pub footprint: Footprint,
    /// One more than the highest general register that it names.
    pub registers: u32,
    pub constant: Option<ConstantOperand>,
    /// Whether it computes the stack pointer from another register, as `alloca` does.
    pub may_allocate: bool,
    pub role: Role,
}

impl Operation {
    pub fn new(action: Action) -> Self {
        Self {
            action,
            guard: Predicate::TRUE,
            control: Control::SLOW,
            footprint: Footprint::default(),
            registers: 0,
            constant: None,
            may_allocate: false,
            role: Role::Leaves,
        }
    }

    /// A function of the driver that reads these general registers.
    pub fn of_driver(action: Action, reads: impl Iterator<Item = u8>) -> Self {
        let mut operation = Self::new(action);
        for number in reads {
            let slot = Slot::general(number);
            operation.footprint.reads.push(Use::new(slot, Port::Late));
            operation.registers = operation.registers.max(u32::from(number) + 1);
        }
        operation
    }

    pub fn failing(kind: FaultKind, action: String) -> Self {
        Self::new(Box::new(move |_| Err(Stop::new(kind, action.clone()))))
    }
}

pub struct Decoder {
    /// Without the `U` of an instruction that has a twin for general registers.
    pub mnemonic: &'static str,
    pub arch: Arch,
    pub address: u64,
    /// The part of the chip that reads or writes the next operand.
    pub port: Port,
    pub footprint: Footprint,
    pub role: Role,
    modifiers: Vec<&'static str>,
    operands: VecDeque<Operand>,
    constant: Option<ConstantOperand>,
    registers: u32,
}

impl Decoder {
    /// Takes a modifier, and says whether it was there.
    pub fn flag(&mut self, modifier: &str) -> bool {
        self.choice(&[(modifier, ())]).is_some()
    }

    /// Takes the first modifier that is among `options`.
    pub fn choice<T: Copy>(&mut self, options: &[(&str, T)]) -> Option<T> {
        for (place, modifier) in self.modifiers.iter().enumerate() {
            if let Some(&(_, option)) = options.iter().find(|(name, _)| name == modifier) {
                self.modifiers.remove(place);
                return Some(option);
            }
        }
        None
    }

    /// The same for a choice that has no default.
    pub fn required<T: Copy>(&mut self, options: &[(&str, T)]) -> Decoded<T> {
        self.choice(options).ok_or_else(|| Refusal(format!("the modifiers '{}'", self.modifiers.concat())))
    }

    /// Takes modifiers that are known to change no result, such as hints to a cache.
    pub fn hints(&mut self, hints: &[&str]) {
        self.modifiers.retain(|modifier| !hints.contains(modifier));
    }

    /// Notes `count` registers from `first` on.
    pub fn touch(&mut self, file: File, first: u8, count: u8, is_write: bool) -> Decoded<()> {
        let limit = match file {
            File::General => u8::MAX.into(),
            File::Uniform if self.arch.number >= 100 => Slot::UNIFORM_REGISTERS as u32,
            File::Uniform => 63,
            File::Predicate | File::UniformPredicate => 7,
            File::Barrier => 16,
        };
        let end = u32::from(first) + u32::from(count);
        if end > limit {
            return refuse(format!("the register {}{}, which does not exist", file.letters(), end - 1));
        }
        if file == File::General {
            self.registers = self.registers.max(end);
        }
        let uses = if is_write { &mut self.footprint.writes } else { &mut self.footprint.reads };
        for slot in (first..first + count).filter_map(|number| Slot::new(file, number)) {
            uses.push(Use::new(slot, self.port));
        }
        Ok(())
    }

    /// Gives the second register of the pair that was just taken a port of its own.
    pub fn set_port_of_high_half(&mut self, is_write: bool, port: Port) {
        let uses = if is_write { &mut self.footprint.writes } else { &mut self.footprint.reads };
        if let Some(last) = uses.last_mut().filter(|last| last.slot.file() == File::General) {
            last.port = port;
        }
    }

    fn finish(mut self, action: Action, timing: Timing) -> Decoded<Operation> {
        if let Some(modifier) = self.modifiers.first() {
            return refuse(format!("the modifier {modifier}"));
        }
        if !self.operands.is_empty() {
            return refuse("these operands");
        }
        let footprint = &mut self.footprint;
        (footprint.late, footprint.is_timed) = (timing.late, timing.is_timed);
        if let Some(late) = timing.late {
            for read in &footprint.reads {
                if read.slot.file() == File::General
                    || late.holds_uniforms && read.slot.file() == File::Uniform
                {
                    footprint.late_reads.push(read.slot);
                }
            }
        }
        let is_stack_pointer = |slot| slot == Slot::general(STACK_POINTER);
        let may_allocate = footprint.writes.iter().any(|write| is_stack_pointer(write.slot))
            && footprint.reads.iter().any(|read| !is_stack_pointer(read.slot));
        Ok(Operation {
            footprint: self.footprint,
            registers: self.registers,
            constant: self.constant,
            may_allocate,
            role: self.role,
            ..Operation::new(action)
        })
    }
}

pub fn decode(instruction: Instruction<'static>, address: u64, arch: Arch, lateness: Lateness) -> Operation {
    if instruction.form.is_none() {
        return Operation::failing(
            FaultKind::Unsupported,
            "cannot be executed: it is no known instruction".into(),
        );
    }
    let modifiers: Vec<_> = instruction.modifiers().collect();
    let timing = Timing::of(instruction.mnemonic(), &modifiers, lateness);
    let mut decoder = Decoder {
        mnemonic: instructions::without_uniform_mark(instruction.mnemonic()),
        arch,
        address,
        port: timing.port,
        footprint: Footprint::default(),
        role: if timing.port == Port::Branch { Role::Leaves } else { Role::Plain },
        modifiers,
        operands: operands::of(instruction),
        constant: None,
        registers: 0,
    };
    let decoded = instructions::decode(&mut decoder).and_then(|action| decoder.finish(action, timing));
    let mut operation = decoded.unwrap_or_else(|Refusal(what)| {
        Operation::failing(
            FaultKind::Unsupported,
            format!("cannot be executed: the emulator does not know {what}"),
        )
    });
    operation.control = instruction.control();
    if let Some((file, number, is_negated)) = instruction.guard() {
        operation.guard = Predicate::new(file, number, is_negated);
        let slot = Slot::new(file, number).filter(|_| !operation.guard.is_constant());
        operation.footprint.guard = slot.map(|slot| Use::new(slot, Port::Guard));
    }
    operation
}
