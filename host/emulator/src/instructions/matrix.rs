//! Matrices whose elements are spread over a warp, as the PTX manual lays them out.
//!
//! Each four lanes form a group, which holds one row of a tile of eight rows, or one column of the second factor.
//! Hardware adds the products with an inner precision that is not documented. Here their sum is rounded once.

use super::convert::{FORMATS, INTEGERS};
use super::packed::{Parts, signed};
use super::real::rounding;
use crate::FaultKind;
use crate::check::Port;
use crate::decode::{Decoded, Decoder, Source, fallible, refuse};
use crate::fault::{Step, Stop};
use crate::float::{DOUBLE, Format, HALF, Rounding, SINGLE, TF32};
use crate::lanes::{ALL, Lanes, WARP_SIZE, each};
use crate::run::{Context, Space};

const GROUP: usize = 4;
/// The rows of a tile, and the columns of every product.
const TILE: usize = 8;

fn need_whole_warp(context: &Context<'_>) -> Step {
    if context.lanes == ALL {
        return Ok(());
    }
    Err(Stop::new(
        FaultKind::Unsupported,
        "is executed by only part of a warp, for which its result is undefined".into(),
    ))
}

/// Transposes a tile of 16-bit elements.
fn transposed(tile: Lanes<u32>) -> Lanes<u32> {
    let element = |row: usize, column: usize| tile[row * GROUP + column / 2] >> (16 * (column % 2)) & 0xffff;
    each(|lane| element(lane % GROUP * 2 + 1, lane / GROUP) << 16 | element(lane % GROUP * 2, lane / GROUP))
}

/// How many tiles are moved, and whether they are transposed.
fn tiles(decoder: &mut Decoder) -> Decoded<(usize, bool)> {
    decoder.required(&[(".16", ())])?;
    let transposes = decoder.required(&[(".M88", false), (".MT88", true)])?;
    Ok((decoder.choice(&[(".2", 2), (".4", 4)]).unwrap_or(1), transposes))
}

pub fn load(decoder: &mut Decoder) -> Decoded {
    let (count, transposes) = tiles(decoder)?;
    let (destination, address) = (decoder.destinations(count as u8)?, decoder.address()?);
    fallible(move |context| {
        need_whole_warp(context)?;
        let addresses = context.addresses(address, Space::Shared);
        let mut rows = [[0; 16]; WARP_SIZE];
        context.load::<16>(Space::Shared, &addresses, ALL >> (WARP_SIZE - TILE * count), |lane, row| {
            rows[lane] = *row
        })?;
        for index in 0..count {
            let tile = each(|lane| {
                u32::from_le_bytes(rows[TILE * index + lane / GROUP].as_chunks().0[lane % GROUP])
            });
            context.set(destination.plus(index), if transposes { transposed(tile) } else { tile });
        }
        Ok(())
    })
}

pub fn store(decoder: &mut Decoder) -> Decoded {
    let (count, transposes) = tiles(decoder)?;
    let (address, source) = (decoder.address()?, decoder.sources(count as u8)?);
    fallible(move |context| {
        need_whole_warp(context)?;
        let addresses = context.addresses(address, Space::Shared);
        for index in 0..count {
            let tile = context.get(source.plus(index));
            let tile = if transposes { transposed(tile) } else { tile }.map(u32::to_le_bytes);
            for (lane, row) in (TILE * index..).zip(tile.chunks(GROUP)) {
                context.write(Space::Shared, lane, addresses[lane], row.as_flattened())?;
            }
        }
        Ok(())
    })
}

pub fn transpose(decoder: &mut Decoder) -> Decoded {
    if tiles(decoder)? != (1, true) {
        return refuse("this shape");
    }
    let (destination, source) = (decoder.destination()?, decoder.source()?);
    fallible(move |context| {
        need_whole_warp(context)?;
        context.set(destination, transposed(context.get(source)));
        Ok(())
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Element {
    Float(Format),
    Integer(Parts),
}

impl Element {
    fn bits(self) -> usize {
        match self {
            Self::Float(TF32) => 32,
            Self::Float(format) => format.bits() as usize,
            Self::Integer(parts) => parts.width as usize,
        }
    }

    /// A double holds each sum of integer products exactly.
    fn value(self, bits: u64) -> f64 {
        match self {
            Self::Float(TF32) => TF32.value(bits >> (32 - TF32.bits())),
            Self::Float(format) => format.value(bits),
            Self::Integer(parts) => parts.value(bits) as f64,
        }
    }
}

/// The registers in which each lane holds some elements of a matrix.
#[derive(Clone, Copy)]
struct Fragment {
    source: Source,
    element: Element,
    count: usize,
}

impl Fragment {
    fn words(element: Element, count: usize) -> Decoded<u8> {
        let bits = count * element.bits();
        if bits.is_multiple_of(32) { Ok((bits / 32) as u8) } else { refuse("this shape") }
    }

    fn take(decoder: &mut Decoder, element: Element, elements: usize) -> Decoded<Self> {
        let count = elements / WARP_SIZE;
        Ok(Self { source: decoder.sources(Self::words(element, count)?)?, element, count })
    }

    /// The element with this index in each lane.
    fn values(self, context: &Context<'_>, index: usize) -> Lanes<f64> {
        let (start, words) = (index * self.element.bits(), self.element.bits().div_ceil(32) as u8);
        context
            .get_words(self.source.plus(start / 32), words)
            .map(|bits| self.element.value(bits >> (start % 32)))
    }

    /// A factor as so many lines of `depth` elements: the rows of the first, or the columns of the second.
    fn lines(self, context: &Context<'_>, lines: usize, depth: usize) -> Vec<f64> {
        let (mut matrix, per_register) = (vec![0.0; lines * depth], (32 / self.element.bits()).max(1));
        for index in 0..self.count {
            let (register, tiles) = (index / per_register, lines / TILE);
            for (lane, value) in self.values(context, index).into_iter().enumerate() {
                let line = register % tiles * TILE + lane / GROUP;
                matrix[line * depth
                    + (register / tiles * GROUP + lane % GROUP) * per_register
                    + index % per_register] = value;
            }
        }
        matrix
    }
}

/// The element types of the two factors, and that of the sum.
fn elements(decoder: &mut Decoder) -> Decoded<[Element; 3]> {
    if decoder.mnemonic == "IMMA" {
        return Ok(
            [decoder.required(&INTEGERS)?, decoder.required(&INTEGERS)?, signed(32)].map(Element::Integer)
        );
    }
    if decoder.mnemonic == "DMMA" {
        return Ok([Element::Float(DOUBLE); 3]);
    }
    let sum = decoder.required(&[(".F16", HALF), (".F32", SINGLE)])?;
    if decoder.mnemonic == "QMMA" {
        let bytes = &FORMATS[5..];
        return Ok([decoder.required(bytes)?, decoder.required(bytes)?, sum].map(Element::Float));
    }
    let factor = decoder.choice(&FORMATS[3..5]).unwrap_or(HALF);
    Ok([factor, factor, sum].map(Element::Float))
}

pub fn multiply(decoder: &mut Decoder) -> Decoded {
    let (rows, depth) = decoder.required(&[
        (".884", (8, 4)),
        (".8x8x4", (8, 4)),
        (".8816", (8, 16)),
        (".8832", (8, 32)),
        (".1684", (16, 4)),
        (".16x8x4", (16, 4)),
        (".1688", (16, 8)),
        (".16x8x8", (16, 8)),
        (".16816", (16, 16)),
        (".16x8x16", (16, 16)),
        (".16832", (16, 32)),
        (".16864", (16, 64)),
    ])?;
    let ([left, right, sum], rounding, saturates) =
        (elements(decoder)?, rounding(decoder), decoder.flag(".SAT"));
    let words = Fragment::words(sum, rows * TILE / WARP_SIZE)?;
    let destination = decoder.destinations(words)?;
    decoder.mark(".ROW");
    let a = Fragment::take(decoder, left, rows * depth)?;
    decoder.mark(".COL");
    let b = Fragment::take(decoder, right, TILE * depth)?;
    decoder.port = Port::Accumulator;
    let c = Fragment::take(decoder, sum, rows * TILE)?;
    decoder.constant_predicate()?;
    fallible(move |context| {
        need_whole_warp(context)?;
        let (a, b) = (a.lines(context, rows, depth), b.lines(context, TILE, depth));
        let mut results = vec![[0; WARP_SIZE]; words.into()];
        for index in 0..c.count {
            for (lane, addend) in c.values(context, index).into_iter().enumerate() {
                let (row, column) = (index / 2 * TILE + lane / GROUP, lane % GROUP * 2 + index % 2);
                let pairs = a[row * depth..][..depth].iter().zip(&b[column * depth..]);
                let bits = accumulate(pairs, addend, sum, rounding, saturates);
                let start = index * sum.bits();
                results[start / 32][lane] |= (bits as u32) << (start % 32);
                if sum.bits() == 64 {
                    results[start / 32 + 1][lane] = (bits >> 32) as u32;
                }
            }
        }
        for (index, values) in results.into_iter().enumerate() {
            context.set(destination.plus(index), values);
        }
        Ok(())
    })
}

fn accumulate<'p>(
    pairs: impl Iterator<Item = (&'p f64, &'p f64)>,
    addend: f64,
    sum: Element,
    rounding: Rounding,
    saturates: bool,
) -> u64 {
    if sum == Element::Float(DOUBLE) {
        return pairs
            .fold(addend.to_bits(), |total, (&a, &b)| DOUBLE.fused(a, b, f64::from_bits(total), rounding));
    }
    let total = pairs.fold(addend, |total, (a, b)| total + a * b);
    match sum {
        Element::Float(format) => format.encode(total, rounding),
        Element::Integer(parts) if saturates => parts.clamp(total as i128) as u64,
        Element::Integer(_) => total as i64 as u64,
    }
}
