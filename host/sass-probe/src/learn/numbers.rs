//! Turns the weights of bits into fields.

use sass::bits::Field;
use sass::float::Format;
use sass::form::{Kind, Number};
use sass::syntax::{Line, Value};

use super::roles::Roles;
use super::{Learner, Quantity};
use crate::sample::constant_register;

/// Those of FP32 and BF16, FP64, FP16 and E6M9.
const EXPONENT_WIDTHS: [u8; 4] = [8, 11, 5, 6];

impl Learner<'_> {
    /// Each piece's number. Bits that do not fit into one are fixed.
    pub(super) fn numbers(&self, line: &Line<'_>, roles: &mut Roles) -> Option<Vec<Option<Number>>> {
        loop {
            let (mut numbers, mut misfits) = (Vec::new(), 0);
            for (index, piece) in line.pieces.iter().enumerate() {
                let all = roles.weights[index].iter().map(|(&place, &weight)| (place, weight));
                let weights: Vec<_> = all.filter(|(place, _)| roles.values >> place & 1 != 0).collect();
                let field = Field::new(weights.iter().map(|&(place, _)| place));
                let number = match piece.value {
                    None => None,
                    Some(Value::Float(_)) => Some(self.float(index, field.clone())?),
                    Some(Value::Register(file, _)) => Some(self.whole(
                        index,
                        Kind::Register(file, constant_register(file, self.arch)),
                        weights,
                    )),
                    Some(Value::Integer(_)) => Some(self.whole(
                        index,
                        if self.is_target[index] { Kind::Target } else { Kind::Integer },
                        weights,
                    )),
                };
                let used = number.as_ref().map_or(0, |number| number.field.mask());
                misfits |= roles.weights[index].keys().fold(0, |bits, place| bits | 1 << place)
                    & roles.values
                    & !used;
                numbers.push(number);
            }
            if misfits == 0 {
                return Some(numbers);
            }
            roles.values &= !misfits;
        }
    }

    fn whole(&self, piece: usize, kind: Kind, mut weights: Vec<(u8, i128)>) -> Number {
        weights.retain(|(_, weight)| weight.unsigned_abs().is_power_of_two());
        weights.sort_by_key(|(_, weight)| weight.abs());
        let lowest = weights.first().map_or(1, |&(_, weight)| weight);
        let doubling =
            (0..).zip(&weights).take_while(|&(power, &(_, weight))| weight == lowest << power).count();
        let is_signed = weights.get(doubling).is_some_and(|&(_, weight)| weight == -lowest << doubling);
        let field =
            Field::new(weights.iter().take(doubling + usize::from(is_signed)).map(|&(place, _)| place));
        let mut number = Number {
            kind,
            field,
            shift: lowest.trailing_zeros() as u8,
            is_signed,
            is_inverted: lowest < 0,
            bias: 0,
        };
        if let Some(Quantity::Whole(value)) =
            self.reading(self.base).map(|reading| &reading.quantities[piece])
        {
            number.bias = value - number.get(self.base);
        }
        number
    }

    fn float(&self, piece: usize, field: Field) -> Option<Number> {
        let fits = |&exponent: &u8| {
            let format = Format { exponent: exponent.into(), width: field.width() };
            let mut words = sass::bits::places(field.mask()).map(|place| self.base ^ 1 << place);
            format.width > format.exponent + 1
                && words.all(|word| {
                    let mut text = String::new();
                    format.write(field.get(word), &mut text);
                    self.reading(word).is_none_or(|reading| {
                        reading.quantities[piece] == Quantity::Float(text.trim().into())
                    })
                })
        };
        let kind = Kind::Float(EXPONENT_WIDTHS.into_iter().find(fits)?);
        Some(Number { kind, field, shift: 0, is_signed: false, is_inverted: false, bias: 0 })
    }
}
