//! Loads, stores, and the instructions that order them.

use crate::decode::{Address, Decoded, Decoder, Destination, Predicate, Source, action, fallible, refuse};
use crate::fault::Step;
use crate::lanes::{Lanes, Mask, WARP_SIZE, has, lanes_of};
use crate::run::{Context, Space};

/// Memory is sequentially consistent here, so neither caches nor scopes change a result.
const CACHE_HINTS: [&str; 18] = [
    ".EF",
    ".EL",
    ".LU",
    ".EU",
    ".NA",
    ".LTC64B",
    ".LTC128B",
    ".LTC256B",
    ".CONSTANT",
    ".PRIVATE",
    ".CTA",
    ".SM",
    ".GPU",
    ".SYS",
    ".VC",
    ".U",
    ".BYPASS",
    ".ORDERED",
];
const WIDE_CACHE_HINTS: [&str; 4] = [".ENL2", ".EFL2", ".ELL2", ".RML2"];

#[derive(Clone, Copy)]
struct Size {
    bytes: usize,
    is_signed: bool,
}

impl Size {
    fn take(decoder: &mut Decoder) -> Self {
        let sizes = [
            (".U8", 1),
            (".S8", -1),
            (".U16", 2),
            (".S16", -2),
            (".64", 8),
            (".128", 16),
            (".256", 32),
            (".512", 64),
        ];
        let size: isize = decoder.choice(&sizes).unwrap_or(4);
        Self { bytes: size.unsigned_abs(), is_signed: size < 0 }
    }

    fn words(self) -> u8 {
        self.bytes.div_ceil(4) as u8
    }

    /// Word `index` of a value.
    #[inline(always)]
    fn word(self, bytes: &[u8], index: usize) -> u32 {
        match *bytes {
            [byte] if self.is_signed => byte as i8 as u32,
            [byte] => byte.into(),
            [low, high] if self.is_signed => i16::from_le_bytes([low, high]) as u32,
            [low, high] => u16::from_le_bytes([low, high]).into(),
            _ => u32::from_le_bytes(bytes.as_chunks().0[index]),
        }
    }
}

/// Takes the modifiers that all accesses have. Returns the space, and whether the access is strong.
pub fn space_and_strength(decoder: &mut Decoder) -> Decoded<(Space, bool)> {
    let space = match decoder.mnemonic {
        "LD" | "ST" | "ATOM" | "RED" => Space::Generic,
        "LDS" | "STS" | "ATOMS" => Space::Shared,
        "LDL" | "STL" => Space::Local,
        _ => Space::Global,
    };
    if matches!(space, Space::Global | Space::Generic) && !decoder.flag(".E") {
        return refuse("32-bit global addresses");
    }
    decoder.hints(&CACHE_HINTS);
    Ok((space, decoder.flag(".STRONG") | decoder.flag(".MMIO")))
}

/// The registers that hold a value: up to four in a row, and four more for 32 bytes.
fn registers<T: Copy>(
    decoder: &mut Decoder,
    size: Size,
    take: fn(&mut Decoder, u8) -> Decoded<T>,
    plus: fn(T, usize) -> T,
) -> Decoded<Vec<T>> {
    let mut registers = Vec::new();
    if size.bytes > 32 {
        return refuse("so wide an access");
    }
    for _ in 0..size.bytes.div_ceil(16) {
        let count = size.words().min(4);
        let first = take(decoder, count)?;
        registers.extend((0..count).map(|index| plus(first, index.into())));
    }
    if size.bytes == 32 {
        decoder.hints(&WIDE_CACHE_HINTS);
        registers.rotate_left(4);
    }
    Ok(registers)
}

/// A 32-byte access can leave out some of its words.
fn all_words(decoder: &mut Decoder, size: Size) -> Decoded<()> {
    if size.bytes == 32 && decoder.next_is_number() && decoder.number()? != 0xff {
        return refuse("an access to only some words");
    }
    Ok(())
}

struct Load {
    space: Space,
    size: Size,
    address: Address,
    destinations: Vec<Destination>,
    /// Where it is false, the result is zero and memory is not read.
    condition: Predicate,
}

impl Load {
    fn run<const SIZE: usize, const WORDS: usize>(&self, context: &mut Context<'_>) -> Step {
        let (addresses, lanes) =
            (context.addresses(self.address, self.space), context.lanes & context.test(self.condition));
        let mut values = [[0; WARP_SIZE]; WORDS];
        context.load::<SIZE>(self.space, &addresses, lanes, |lane, bytes| {
            for (index, words) in values.iter_mut().enumerate() {
                words[lane % WARP_SIZE] = self.size.word(bytes, index);
            }
        })?;
        for (&destination, words) in self.destinations.iter().zip(&values) {
            context.warp.registers.set(destination, words, context.lanes);
        }
        Ok(())
    }
}

pub fn load(decoder: &mut Decoder) -> Decoded {
    let ((space, is_strong), size) = (space_and_strength(decoder)?, Size::take(decoder));
    decoder.footprint.may_acquire = is_strong;
    decoder.discarded_predicates()?;
    let destinations = registers(decoder, size, Decoder::destinations, Destination::plus)?;
    let address = decoder.address()?;
    all_words(decoder, size)?;
    let load = Load { space, size, address, destinations, condition: decoder.predicate_or(Predicate::TRUE)? };
    let run = match size.bytes {
        1 => Load::run::<1, 1>,
        2 => Load::run::<2, 1>,
        4 => Load::run::<4, 1>,
        8 => Load::run::<8, 2>,
        16 => Load::run::<16, 4>,
        _ => Load::run::<32, 8>,
    };
    fallible(move |context| {
        if is_strong {
            context.poll();
        }
        run(&load, context)
    })
}

struct Store {
    space: Space,
    address: Address,
    sources: Vec<Source>,
}

impl Store {
    fn run<const SIZE: usize, const WORDS: usize>(&self, context: &mut Context<'_>) -> Step {
        let words: [Lanes<u32>; WORDS] = std::array::from_fn(|index| context.get(self.sources[index]));
        let value = |lane: usize| {
            let mut bytes = [0; SIZE];
            for (part, word) in bytes.chunks_mut(4).zip(&words) {
                part.copy_from_slice(&word[lane % WARP_SIZE].to_le_bytes()[..SIZE.min(4)]);
            }
            bytes
        };
        context.store(self.space, &context.addresses(self.address, self.space), value)
    }
}

pub fn store(decoder: &mut Decoder) -> Decoded {
    let ((space, _), size) = (space_and_strength(decoder)?, Size::take(decoder));
    let address = decoder.address()?;
    let mut sources = registers(decoder, size, Decoder::sources, Source::plus)?;
    if size.bytes == 32 {
        // A load names the high half first, and a store the low one.
        sources.rotate_left(4);
    }
    all_words(decoder, size)?;
    let store = Store { space, address, sources };
    let run = match size.bytes {
        1 => Store::run::<1, 1>,
        2 => Store::run::<2, 1>,
        4 => Store::run::<4, 1>,
        8 => Store::run::<8, 2>,
        16 => Store::run::<16, 4>,
        _ => Store::run::<32, 8>,
    };
    fallible(move |context| run(&store, context))
}

pub fn load_constant(decoder: &mut Decoder) -> Decoded {
    let size = Size::take(decoder);
    let (destination, address) = (decoder.destinations(size.words())?, decoder.constant_address()?);
    fallible(move |context| {
        let load = |context: &mut Context<'_>, lanes, index: u32| {
            let bytes =
                context.grid.constants(address.bank, index.wrapping_add(address.offset), size.bytes)?;
            for word in 0..size.words().into() {
                context.warp.registers.fill(destination.plus(word), size.word(bytes, word), lanes);
            }
            Ok(())
        };
        if !matches!(address.index, Source::General(_)) {
            return load(context, context.lanes, context.get_first(address.index));
        }
        context.groups(context.get(address.index)).try_for_each(|(lanes, index)| load(context, lanes, index))
    })
}

/// `cp.async`. With `.ZFILL`, the low bits of the global address say how many bytes at the end are zero.
pub fn copy_asynchronously(decoder: &mut Decoder) -> Decoded {
    space_and_strength(decoder)?;
    let (size, fills) = (decoder.choice(&[(".64", 8), (".128", 16)]).unwrap_or(4), decoder.flag(".ZFILL"));
    let (to, from, condition) =
        (decoder.address()?, decoder.address()?, decoder.predicate_or(Predicate::TRUE)?);
    fallible(move |context| {
        let (to, from) = (context.addresses(to, Space::Shared), context.addresses(from, Space::Global));
        let reading: Mask = context.test(condition);
        for lane in lanes_of(context.lanes) {
            let (mut bytes, zeros) = ([0; 16], if fills { from[lane] as usize % size } else { 0 });
            if has(reading, lane) && zeros == 0 {
                context.read(Space::Global, lane, from[lane], &mut bytes[..size])?;
            } else if has(reading, lane) {
                for (address, byte) in (from[lane] - zeros as u64..).zip(bytes[..size - zeros].chunks_mut(1))
                {
                    context.read(Space::Global, lane, address, byte)?;
                }
            }
            context.start_copy(lane, to[lane], bytes, size)?;
        }
        Ok(())
    })
}

pub fn query_space(decoder: &mut Decoder) -> Decoded {
    decoder.required(&[(".E", ())])?;
    let wanted = decoder.required(&[
        (".G", Space::Global),
        (".L", Space::Local),
        (".S", Space::Shared),
        (".D", Space::Shared),
    ])?;
    let (flag, destination, address) =
        (decoder.flag_destination()?, decoder.destination()?, decoder.address()?);
    if destination != Destination::Nowhere {
        return refuse("what this query writes to a register");
    }
    action(move |context| {
        let addresses: Lanes<u64> = context.addresses(address, Space::Generic);
        context.set_flag(flag, |lane| Space::Generic.resolve(addresses[lane]).0 == wanted);
    })
}

/// Fences and orders to caches. They change no value here, and only their scoreboards and registers count.
pub fn order(decoder: &mut Decoder) -> Decoded {
    decoder.hints(&CACHE_HINTS);
    decoder.hints(&[
        ".SC", ".ALL", ".MMIO", ".VIEW", ".ASYNC", ".S", ".G", ".E", ".PF1", ".PF2", ".WB", ".WBALL", ".IV",
        ".RML2", ".PML2", ".DML2",
    ]);
    decoder.footprint.completes_acquire = decoder.flag(".IVALL");
    if decoder.next_is_address() {
        decoder.address()?;
    }
    let is_fence = decoder.mnemonic == "MEMBAR";
    action(move |context| {
        if is_fence {
            context.warp.flight.forget_acquires();
        }
    })
}
