//! The kinds of operand, and how an instruction takes each from the decoder.

use sass::File;

use super::operands::{Operand, Term, Value};
use super::{ConstantOperand, Decoded, Decoder, Refusal, refuse};

/// The number of `PT` and `UPT`.
const TRUE: u8 = 7;
/// Where the uniform predicates start among a warp's.
const UNIFORM_PREDICATES: u8 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    General(u8),
    Uniform(u8),
    Immediate(u64),
    /// The instruction's [`ConstantOperand`].
    Constant,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    General(u8),
    Uniform(u8),
    Nowhere,
}

impl Source {
    pub const ZERO: Self = Self::Immediate(0);

    /// The register that lies `count` further on.
    pub fn plus(self, count: usize) -> Self {
        match self {
            Self::General(first) => Self::General(first + count as u8),
            Self::Uniform(first) => Self::Uniform(first + count as u8),
            other => other,
        }
    }
}

impl Destination {
    /// The register that lies `count` further on.
    #[inline]
    pub fn plus(self, count: usize) -> Self {
        match self {
            Self::General(first) => Self::General(first + count as u8),
            Self::Uniform(first) => Self::Uniform(first + count as u8),
            Self::Nowhere => Self::Nowhere,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Predicate {
    /// Among those of both files.
    pub index: u8,
    pub is_negated: bool,
}

impl Predicate {
    pub const TRUE: Self = Self { index: TRUE, is_negated: false };
    pub const FALSE: Self = Self { index: TRUE, is_negated: true };
    pub const COUNT: usize = 2 * UNIFORM_PREDICATES as usize;

    pub fn new(file: File, number: u8, is_negated: bool) -> Self {
        let is_uniform = file == File::UniformPredicate && number != TRUE;
        Self { index: number + if is_uniform { UNIFORM_PREDICATES } else { 0 }, is_negated }
    }

    #[inline]
    pub fn is_constant(self) -> bool {
        self.index == TRUE
    }

    #[inline]
    pub fn is_uniform(self) -> bool {
        self.index >= UNIFORM_PREDICATES
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Plus,
    Minus,
    Complement,
}

#[derive(Clone, Copy)]
pub struct Integer {
    pub source: Source,
    pub sign: Sign,
}

#[derive(Clone, Copy)]
pub struct Float {
    pub source: Source,
    pub is_absolute: bool,
    pub is_negated: bool,
}

/// The sum of a general register, a uniform register and an offset.
#[derive(Clone, Copy)]
pub struct Address {
    pub base: Source,
    pub base_is_wide: bool,
    pub scale: u32,
    pub uniform: Source,
    pub uniform_is_wide: bool,
    pub offset: i64,
}

/// `c[bank][index + offset]`.
#[derive(Clone, Copy)]
pub struct ConstantAddress {
    pub bank: u8,
    pub index: Source,
    pub offset: u32,
}

fn wrong_operand<T>() -> Decoded<T> {
    refuse("these operands")
}

fn check_marks(term: &Term) -> Decoded<()> {
    term.marks.first().map_or(Ok(()), |mark| refuse(format!("the mark {mark} on an operand")))
}

impl Decoder {
    pub fn operands_left(&self) -> usize {
        self.operands.len()
    }

    pub fn next_is(&self, file: File) -> bool {
        matches!(self.operands.front().map(|operand| operand.term.value), Some(Value::Register(own, _)) if own == file)
    }

    pub fn next_is_predicate(&self) -> bool {
        self.next_is(File::Predicate) || self.next_is(File::UniformPredicate)
    }

    pub fn next_is_named(&self, name: &str) -> bool {
        self.operands.front().is_some_and(|operand| operand.name.starts_with(name))
    }

    pub fn next_is_address(&self) -> bool {
        self.operands.front().is_some_and(|operand| !operand.brackets.is_empty())
    }

    pub fn next_is_number(&self) -> bool {
        matches!(self.operands.front().map(|operand| operand.term.value), Some(Value::Integer(_)))
    }

    pub fn next_is_target(&self) -> bool {
        matches!(self.operands.front().map(|operand| operand.term.value), Some(Value::Target(_)))
    }

    /// Takes a mark from the next operand, and says whether it was there.
    pub fn mark(&mut self, mark: &str) -> bool {
        self.operands.front_mut().is_some_and(|operand| operand.term.take(mark))
    }

    pub fn mark_among<T: Copy>(&mut self, options: &[(&str, T)]) -> Option<T> {
        options.iter().find(|(mark, _)| self.mark(mark)).map(|&(_, option)| option)
    }

    /// The next operand, whose marks must all have been taken.
    fn operand(&mut self) -> Decoded<Operand> {
        let operand = self.operands.pop_front().ok_or_else(|| Refusal("these operands".into()))?;
        check_marks(&operand.term)?;
        Ok(operand)
    }

    pub fn name(&mut self) -> Decoded<String> {
        let operand = self.operand()?;
        if operand.name.is_empty() || !operand.brackets.is_empty() {
            wrong_operand()
        } else {
            Ok(operand.name)
        }
    }

    pub fn number(&mut self) -> Decoded<i64> {
        match self.operand()?.term.value {
            Value::Integer(number) => Ok(number),
            _ => wrong_operand(),
        }
    }

    /// The address of the instruction that the next operand names.
    pub fn target(&mut self) -> Decoded<u64> {
        match self.operand()?.term.value {
            Value::Target(distance) => Ok(self.address.wrapping_add_signed(distance)),
            _ => wrong_operand(),
        }
    }

    pub fn barrier(&mut self) -> Decoded<usize> {
        match self.operand()?.term.value {
            Value::Register(File::Barrier, Some(number @ ..16)) => Ok(number.into()),
            _ => wrong_operand(),
        }
    }

    fn register_source(&mut self, value: Value, words: u8) -> Decoded<Source> {
        let Value::Register(file @ (File::General | File::Uniform), number) = value else {
            return wrong_operand();
        };
        let Some(number) = number else { return Ok(Source::ZERO) };
        self.touch(file, number, words, false)?;
        Ok(if file == File::General { Source::General(number) } else { Source::Uniform(number) })
    }

    /// A source of so many registers.
    pub fn sources(&mut self, words: u8) -> Decoded<Source> {
        if self.next_is_address() {
            let ConstantAddress { bank, index: Source::ZERO, offset } = self.constant_address()? else {
                return wrong_operand();
            };
            self.constant = Some(ConstantOperand { bank, offset, size: 4 * usize::from(words.min(2)) });
            return Ok(Source::Constant);
        }
        match self.operand()?.term.value {
            Value::Integer(number) => Ok(Source::Immediate(number as u64)),
            Value::Float(bits, 32) if words == 2 => Ok(Source::Immediate(bits << 32)),
            Value::Float(high, 16) => {
                let Some(Value::Float(low, 16)) = self.operands.front().map(|operand| operand.term.value)
                else {
                    return Ok(Source::Immediate(high << 16 | high));
                };
                self.operand()?;
                Ok(Source::Immediate(high << 16 | low))
            }
            Value::Float(bits, 32 | 64) => Ok(Source::Immediate(bits)),
            value => self.register_source(value, words),
        }
    }

    pub fn source(&mut self) -> Decoded<Source> {
        self.sources(1)
    }

    pub fn integers(&mut self, words: u8) -> Decoded<Integer> {
        let sign = self.mark_among(&[("-", Sign::Minus), ("~", Sign::Complement)]).unwrap_or(Sign::Plus);
        Ok(Integer { source: self.sources(words)?, sign })
    }

    pub fn integer(&mut self) -> Decoded<Integer> {
        self.integers(1)
    }

    pub fn floats(&mut self, words: u8) -> Decoded<Float> {
        let (is_negated, is_absolute) = (self.mark("-"), self.mark("|"));
        Ok(Float { source: self.sources(words)?, is_absolute, is_negated })
    }

    pub fn float(&mut self) -> Decoded<Float> {
        self.floats(1)
    }

    /// A destination of so many registers.
    pub fn destinations(&mut self, words: u8) -> Decoded<Destination> {
        let Value::Register(file @ (File::General | File::Uniform), number) = self.operand()?.term.value
        else {
            return wrong_operand();
        };
        let Some(number) = number else { return Ok(Destination::Nowhere) };
        self.touch(file, number, words, true)?;
        Ok(if file == File::General { Destination::General(number) } else { Destination::Uniform(number) })
    }

    pub fn destination(&mut self) -> Decoded<Destination> {
        self.destinations(1)
    }

    fn any_predicate(&mut self, is_negated: bool, is_write: bool) -> Decoded<Predicate> {
        let Value::Register(file @ (File::Predicate | File::UniformPredicate), number) =
            self.operand()?.term.value
        else {
            return wrong_operand();
        };
        if let Some(number) = number {
            self.touch(file, number, 1, is_write)?;
        }
        Ok(Predicate::new(file, number.unwrap_or(TRUE), is_negated))
    }

    pub fn predicate(&mut self) -> Decoded<Predicate> {
        let is_negated = self.mark("!");
        self.any_predicate(is_negated, false)
    }

    /// A predicate that only some forms have.
    pub fn predicate_or(&mut self, default: Predicate) -> Decoded<Predicate> {
        if self.next_is_predicate() { self.predicate() } else { Ok(default) }
    }

    /// A predicate that is written. It is `PT` in the forms that lack it.
    pub fn flag_destination(&mut self) -> Decoded<Predicate> {
        if self.next_is_predicate() { self.any_predicate(false, true) } else { Ok(Predicate::TRUE) }
    }

    /// Takes a predicate whose meaning is only known if it is `value`.
    pub fn unused_predicate(&mut self, value: Predicate) -> Decoded<()> {
        if self.predicate_or(value)? == value { Ok(()) } else { refuse("what this predicate means") }
    }

    /// Takes the predicates that some forms write, and whose meaning is not known. They must be `PT`.
    pub fn discarded_predicates(&mut self) -> Decoded<()> {
        while self.next_is_predicate() {
            self.unused_predicate(Predicate::TRUE)?;
        }
        Ok(())
    }

    /// Takes a last predicate that the text leaves out, since it changes nothing.
    pub fn constant_predicate(&mut self) -> Decoded<()> {
        let is_shown = self.operands.front().is_some_and(|operand| !operand.is_omitted);
        if self.next_is_predicate() && is_shown {
            return refuse("what this predicate means");
        }
        self.predicate_or(Predicate::TRUE).map(drop)
    }

    pub fn constant_address(&mut self) -> Decoded<ConstantAddress> {
        let operand = self.operand()?;
        let ("c", [bank, sum]) = (operand.name.as_str(), &operand.brackets[..]) else {
            return refuse("constants outside the numbered banks");
        };
        let [Term { value: Value::Integer(bank), .. }] = bank[..] else { return wrong_operand() };
        let mut address = ConstantAddress { bank: bank as u8, index: Source::ZERO, offset: 0 };
        for term in sum {
            check_marks(term)?;
            match term.value {
                Value::Integer(offset) => address.offset = offset as u32,
                register => address.index = self.register_source(register, 1)?,
            }
        }
        Ok(address)
    }

    pub fn address(&mut self) -> Decoded<Address> {
        let mut operand = self.operand()?;
        let Some(sum) = operand.brackets.pop() else { return wrong_operand() };
        if !["", "desc"].contains(&operand.name.as_str()) {
            return wrong_operand();
        }
        // The descriptor holds only hints to the caches, but it must have arrived.
        for descriptor in operand.brackets.iter().flatten().chain(&operand.hidden) {
            self.register_source(descriptor.value, 2)?;
        }
        let mut address = Address {
            base: Source::ZERO,
            base_is_wide: false,
            scale: 1,
            uniform: Source::ZERO,
            uniform_is_wide: false,
            offset: 0,
        };
        for mut term in sum {
            let is_wide = term.take(".64") || !term.take(".U32") && term.width >= 2;
            let words = 1 + u8::from(is_wide);
            match term.value {
                Value::Integer(offset) => address.offset = offset,
                Value::Register(File::General, _) => {
                    let scales = [(".X4", 4), (".X8", 8), (".X16", 16)];
                    address.scale =
                        scales.into_iter().find(|(mark, _)| term.take(mark)).map_or(1, |(_, scale)| scale);
                    (address.base, address.base_is_wide) =
                        (self.register_source(term.value, words)?, is_wide);
                }
                register => {
                    (address.uniform, address.uniform_is_wide) =
                        (self.register_source(register, words)?, is_wide)
                }
            }
            check_marks(&term)?;
        }
        Ok(address)
    }
}
