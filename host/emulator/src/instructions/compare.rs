//! Comparisons.

use super::integer::compared_type;
use super::real::{flushed, least};
use crate::decode::{Decoded, Decoder, Predicate, action};
use crate::lanes::{Lanes, Mask, each, has, mask_of};
use crate::run::Context;

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// The outcomes for which a comparison holds.
#[derive(Clone, Copy)]
pub struct Relation(u8);

impl Relation {
    pub fn take(decoder: &mut Decoder) -> Decoded<Self> {
        // The place of each name has the bits of its outcomes.
        let names = [
            ".F", ".LT", ".EQ", ".LE", ".GT", ".NE", ".GE", ".NUM", ".NAN", ".LTU", ".EQU", ".LEU", ".GTU",
            ".NEU", ".GEU", ".T",
        ];
        let options: Vec<_> = names.into_iter().zip(0..).collect();
        decoder.required(&options).map(Self)
    }

    #[inline(always)]
    pub fn holds<T: PartialOrd + Copy>(self, a: &Lanes<T>, b: &Lanes<T>) -> Mask {
        // Each relation with unordered operands is the opposite of one without.
        let is_opposite = self.0 & UNORDERED != 0;
        let lanes = match if is_opposite { !self.0 } else { self.0 } & (LESS | EQUAL | GREATER) {
            0 => 0,
            LESS => mask_of(|lane| a[lane] < b[lane]),
            EQUAL => mask_of(|lane| a[lane] == b[lane]),
            GREATER => mask_of(|lane| a[lane] > b[lane]),
            outcomes if outcomes == LESS | EQUAL => mask_of(|lane| a[lane] <= b[lane]),
            outcomes if outcomes == GREATER | EQUAL => mask_of(|lane| a[lane] >= b[lane]),
            outcomes if outcomes == LESS | GREATER => {
                mask_of(|lane| (a[lane] < b[lane]) | (a[lane] > b[lane]))
            }
            _ => mask_of(|lane| (a[lane] <= b[lane]) | (a[lane] > b[lane])),
        };
        if is_opposite { !lanes } else { lanes }
    }
}

type Join = fn(Mask, Mask) -> Mask;

/// How a comparison is joined with another predicate.
#[derive(Clone, Copy)]
pub struct Junction {
    join: Join,
    other: Predicate,
}

impl Junction {
    pub fn take(decoder: &mut Decoder) -> Decoded<Self> {
        let joins: [(&str, Join); 3] =
            [(".AND", |a, b| a & b), (".OR", |a, b| a | b), (".XOR", |a, b| a ^ b)];
        Ok(Self { join: decoder.required(&joins)?, other: decoder.predicate()? })
    }

    pub fn apply(self, context: &Context<'_>, outcome: Mask) -> Mask {
        (self.join)(outcome, context.test(self.other))
    }

    /// Joins two outcomes, and sets a predicate to each.
    pub fn set(self, context: &mut Context<'_>, destinations: [Predicate; 2], outcomes: [Mask; 2]) {
        let results = outcomes.map(|outcome| self.apply(context, outcome));
        context.set_predicate(destinations[0], results[0]);
        context.set_predicate(destinations[1], results[1]);
    }
}

/// With `.EX` it compares high halves. Where those are equal, the last predicate has the outcome for the low ones.
pub fn integers(decoder: &mut Decoder) -> Decoded {
    let (relation, (words, flip), is_extended) =
        (Relation::take(decoder)?, compared_type(decoder), decoder.flag(".EX"));
    let destinations = [decoder.flag_destination()?, decoder.flag_destination()?];
    let (a, b, junction) = (decoder.sources(words)?, decoder.sources(words)?, Junction::take(decoder)?);
    let low_outcome = decoder.predicate_or(Predicate::TRUE)?;
    if words == 2 {
        return action(move |context| {
            let [a, b] = [a, b].map(|source| context.get_wide(source).map(|value| value ^ flip));
            let outcome = relation.holds(&a, &b);
            junction.set(context, destinations, [outcome, !outcome]);
        });
    }
    action(move |context| {
        let (a, b) = (context.get(a), context.get(b));
        let mut outcome =
            relation.holds(&each(|lane| a[lane] ^ flip as u32), &each(|lane| b[lane] ^ flip as u32));
        if is_extended {
            let equal = mask_of(|lane| a[lane] == b[lane]);
            outcome = outcome & !equal | context.test(low_outcome) & equal;
        }
        junction.set(context, destinations, [outcome, !outcome]);
    })
}

pub fn singles(decoder: &mut Decoder) -> Decoded {
    let (relation, flushes) = (Relation::take(decoder)?, decoder.flag(".FTZ"));
    let number = if decoder.flag(".BF") { Some(decoder.destination()?) } else { None };
    let destinations = [decoder.flag_destination()?, decoder.flag_destination()?];
    let (a, b, junction) = (decoder.float()?, decoder.float()?, Junction::take(decoder)?);
    action(move |context| {
        let outcome =
            relation.holds(&flushed(a.singles(context), flushes), &flushed(b.singles(context), flushes));
        match number {
            Some(destination) => {
                let result = junction.apply(context, outcome);
                context.set(destination, each(|lane| f32::from(has(result, lane)).to_bits()));
            }
            None => junction.set(context, destinations, [outcome, !outcome]),
        }
    })
}

/// With `.MIN` or `.MAX`, the first predicate says that the first operand is the result, and the second that both are NaN.
pub fn doubles(decoder: &mut Decoder) -> Decoded {
    let direction = decoder.choice(&[(".MIN", 1.0), (".MAX", -1.0)]);
    let relation = if direction.is_some() { Relation(0) } else { Relation::take(decoder)? };
    let destinations = [decoder.flag_destination()?, decoder.flag_destination()?];
    let (a, b, junction) = (decoder.floats(2)?, decoder.floats(2)?, Junction::take(decoder)?);
    action(move |context| {
        let (a, b) = (a.doubles(context), b.doubles(context));
        let outcomes = match direction {
            Some(direction) => {
                let is_first = |a: f64, b: f64| !a.is_nan() && least(a, b).to_bits() == a.to_bits();
                let takes_first = mask_of(|lane| is_first(direction * a[lane], direction * b[lane]));
                [takes_first, mask_of(|lane| a[lane].is_nan() && b[lane].is_nan())]
            }
            None => {
                let outcome = relation.holds(&a, &b);
                [outcome, !outcome]
            }
        };
        junction.set(context, destinations, outcomes);
    })
}
