//! Logic, shifts and other operations on bits.

use crate::decode::{Decoded, Decoder, Predicate, Source, action};
use crate::lanes::{Mask, each, mask_of};
use crate::run::Context;

/// A function of three bits, applied to each bit of three words. Bit `4a + 2b + c` of the table is its result.
#[derive(Clone, Copy)]
struct Table([u32; 8]);

impl Table {
    fn new(table: i64) -> Self {
        Self(std::array::from_fn(|row| if table >> row & 1 != 0 { u32::MAX } else { 0 }))
    }

    #[inline(always)]
    fn apply(&self, a: u32, b: u32, c: u32) -> u32 {
        let choose = |by: u32, clear: u32, set: u32| clear ^ by & (clear ^ set);
        let by_c = |row: usize| choose(c, self.0[row], self.0[row + 1]);
        choose(a, choose(b, by_c(0), by_c(2)), choose(b, by_c(4), by_c(6)))
    }
}

pub fn logic(decoder: &mut Decoder) -> Decoded {
    decoder.required(&[(".LUT", ())])?;
    let needs_both = decoder.flag(".PAND");
    let (flag, destination) = (decoder.flag_destination()?, decoder.destination()?);
    let (a, b, c) = (decoder.source()?, decoder.source()?, decoder.source()?);
    let (table, other) = (Table::new(decoder.number()?), decoder.predicate()?);
    action(move |context| {
        let (a, b, c) = (context.get(a), context.get(b), context.get(c));
        let results = each(|lane| table.apply(a[lane], b[lane], c[lane]));
        context.set(destination, results);
        if !flag.is_constant() {
            let (is_set, other) = (mask_of(|lane| results[lane] != 0), context.test(other));
            context.set_predicate(flag, if needs_both { is_set & other } else { is_set | other });
        }
    })
}

/// An input of `PLOP3`.
#[derive(Clone, Copy)]
enum Truth {
    Predicate(Predicate),
    SignOf(Source),
}

impl Truth {
    fn take(decoder: &mut Decoder) -> Decoded<Self> {
        if decoder.mark(".SIGN") {
            decoder.source().map(Self::SignOf)
        } else {
            decoder.predicate().map(Self::Predicate)
        }
    }

    fn get(self, context: &Context<'_>) -> Mask {
        match self {
            Self::Predicate(predicate) => context.test(predicate),
            Self::SignOf(source) => {
                let values = context.get(source);
                mask_of(|lane| (values[lane] as i32) < 0)
            }
        }
    }
}

pub fn predicate_logic(decoder: &mut Decoder) -> Decoded {
    decoder.required(&[(".LUT", ())])?;
    let destinations = [decoder.flag_destination()?, decoder.flag_destination()?];
    let inputs = [Truth::take(decoder)?, Truth::take(decoder)?, Truth::take(decoder)?];
    let tables = [Table::new(decoder.number()?), Table::new(decoder.number()?)];
    action(move |context| {
        let [a, b, c] = inputs.map(|input| input.get(context));
        for (destination, table) in destinations.into_iter().zip(&tables) {
            context.set_predicate(destination, table.apply(a, b, c));
        }
    })
}

/// An amount of bits: modulo `limit` with `.W`, and otherwise at most `limit`.
#[inline(always)]
fn amount(value: u32, limit: u32, wraps: bool) -> u32 {
    if wraps { value & (limit - 1) } else { value.min(limit) }
}

pub fn funnel_shift(decoder: &mut Decoder) -> Decoded {
    let (is_left, wraps) = (decoder.required(&[(".L", true), (".R", false)])?, decoder.flag(".W"));
    let types = [(".U32", (32, false)), (".S32", (32, true)), (".U64", (64, false)), (".S64", (64, true))];
    let (limit, is_signed) = decoder.required(&types)?;
    let kept = if decoder.flag(".HI") { 32 } else { 0 };
    let (destination, low, shift, high) =
        (decoder.destination()?, decoder.source()?, decoder.source()?, decoder.source()?);
    action(move |context| {
        let (low, shift, high) = (context.get(low), context.get(shift), context.get(high));
        let pair = |lane: usize| u64::from(high[lane]) << 32 | u64::from(low[lane]);
        let shift = |lane: usize| amount(shift[lane], limit, wraps);
        let results = if is_left {
            each(|lane| (pair(lane).unbounded_shl(shift(lane)) >> kept) as u32)
        } else if is_signed {
            each(|lane| ((pair(lane) as i64).unbounded_shr(shift(lane)) >> kept) as u32)
        } else {
            each(|lane| (pair(lane).unbounded_shr(shift(lane)) >> kept) as u32)
        };
        context.set(destination, results);
    })
}

pub fn permute(decoder: &mut Decoder) -> Decoded {
    // In each mode, the low two bits of the selector stand for one of four full selectors.
    let mode = decoder.choice(&[
        (".F4E", [0x3210, 0x4321, 0x5432, 0x6543]),
        (".B4E", [0x5670, 0x6701, 0x7012, 0x0123]),
        (".RC8", [0x0000, 0x1111, 0x2222, 0x3333]),
        (".ECL", [0x3210, 0x3211, 0x3222, 0x3333]),
        (".ECR", [0x0000, 0x1110, 0x2210, 0x3210]),
        (".RC16", [0x1010, 0x3232, 0x1010, 0x3232]),
    ]);
    let (destination, low, selector, high) =
        (decoder.destination()?, decoder.source()?, decoder.source()?, decoder.source()?);
    action(move |context| {
        let (low, selectors, high) = (context.get(low), context.get(selector), context.get(high));
        let result = |lane: usize| {
            let selector = mode.map_or(selectors[lane], |mode| mode[selectors[lane] as usize & 3]);
            let pair = u64::from(high[lane]) << 32 | u64::from(low[lane]);
            u32::from_le_bytes(std::array::from_fn(|place| {
                let choice = selector >> (4 * place);
                let byte = (pair >> (8 * (choice & 7))) as i8;
                (if choice & 8 != 0 { byte >> 7 } else { byte }) as u8
            }))
        };
        context.set(destination, each(result));
    })
}

pub fn mask(decoder: &mut Decoder) -> Decoded {
    let wraps = decoder.flag(".W");
    let (destination, start, width) = (decoder.destination()?, decoder.source()?, decoder.source()?);
    action(move |context| {
        let (start, width) = (context.get(start), context.get(width));
        let ones = |lane: usize| (1_u64 << amount(width[lane], 32, wraps)) - 1;
        context.set(destination, each(|lane| (ones(lane) << amount(start[lane], 32, wraps)) as u32));
    })
}

pub fn extend(decoder: &mut Decoder) -> Decoded {
    let (wraps, is_signed) = (decoder.flag(".W"), !decoder.flag(".U32"));
    let (destination, source, width) = (decoder.destination()?, decoder.source()?, decoder.source()?);
    action(move |context| {
        let (values, width) = (context.get(source), context.get(width));
        let result = |lane: usize| {
            let unused = 32 - amount(width[lane], 32, wraps);
            let raised = values[lane].unbounded_shl(unused);
            if is_signed {
                (raised as i32).unbounded_shr(unused) as u32
            } else {
                raised.unbounded_shr(unused)
            }
        };
        context.set(destination, each(result));
    })
}

pub fn count(decoder: &mut Decoder) -> Decoded {
    let (destination, operand) = (decoder.destination()?, decoder.integer()?);
    action(move |context| {
        context
            .set(destination, context.get(operand.source).map(|value| operand.sign.apply(value).count_ones()))
    })
}

pub fn find_leading(decoder: &mut Decoder) -> Decoded {
    let (is_signed, gives_shift) = (!decoder.flag(".U32"), decoder.flag(".SH"));
    let destination = decoder.destination()?;
    decoder.discarded_predicates()?;
    let operand = decoder.integer()?;
    action(move |context| {
        let result = |value| {
            let value = operand.sign.apply(value);
            match if is_signed && (value as i32) < 0 { !value } else { value } {
                0 => u32::MAX,
                bits if gives_shift => bits.leading_zeros(),
                bits => bits.ilog2(),
            }
        };
        context.set(destination, context.get(operand.source).map(result));
    })
}

pub fn reverse(decoder: &mut Decoder) -> Decoded {
    let (destination, source) = (decoder.destination()?, decoder.source()?);
    action(move |context| context.set(destination, context.get(source).map(u32::reverse_bits)))
}
