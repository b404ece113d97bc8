//! Moves between registers and between register files.

use sass::File;

use crate::decode::{Decoded, Decoder, Predicate, Source, action, refuse};
use crate::lanes::{WARP_SIZE, each, has, mask_of};

pub const BYTES: [(&str, u32); 3] = [(".B1", 8), (".B2", 16), (".B3", 24)];
/// The predicates that `PR` stands for.
const PREDICATES: u8 = 7;

pub fn copy(decoder: &mut Decoder) -> Decoded {
    let words = 1 + u8::from(decoder.flag(".64") || decoder.mnemonic == "MOV64IUR");
    let (destination, source) = (decoder.destinations(words)?, decoder.sources(words)?);
    if decoder.operands_left() != 0 && decoder.number()? != 0xf {
        return refuse("a move for only some lanes of each four");
    }
    if words == 2 {
        return action(move |context| context.set_wide(destination, context.get_wide(source)));
    }
    action(move |context| context.set(destination, context.get(source)))
}

pub fn select(decoder: &mut Decoder) -> Decoded {
    let words = 1 + u8::from(decoder.flag(".64"));
    let destination = decoder.destinations(words)?;
    let (a, b, condition) = (decoder.sources(words)?, decoder.sources(words)?, decoder.predicate()?);
    if words == 2 {
        return action(move |context| {
            let (a, b, condition) = (context.get_wide(a), context.get_wide(b), context.test(condition));
            context.set_wide(destination, each(|lane| if has(condition, lane) { a[lane] } else { b[lane] }));
        });
    }
    action(move |context| {
        let (a, b, condition) = (context.get(a), context.get(b), context.test(condition));
        context.set(destination, each(|lane| if has(condition, lane) { a[lane] } else { b[lane] }));
    })
}

fn predicate_file(decoder: &mut Decoder) -> Decoded<File> {
    match decoder.name()?.as_str() {
        "PR" => Ok(File::Predicate),
        "UPR" => Ok(File::UniformPredicate),
        other => refuse(other),
    }
}

/// Takes the mask of the predicates that are moved, and returns each with its bit.
fn chosen_predicates(
    decoder: &mut Decoder,
    file: File,
    is_write: bool,
) -> Decoded<(u32, Vec<(u8, Predicate)>)> {
    let mask = match if decoder.operands_left() == 0 { Source::Immediate(0xff) } else { decoder.source()? } {
        Source::Immediate(mask) => mask as u32 & 0xff,
        _ => return refuse("a mask of predicates in a register"),
    };
    let mut chosen = Vec::new();
    for number in (0..PREDICATES).filter(|&number| mask >> number & 1 != 0) {
        decoder.touch(file, number, 1, is_write)?;
        chosen.push((number, Predicate::new(file, number, false)));
    }
    Ok((mask, chosen))
}

pub fn pack_predicates(decoder: &mut Decoder) -> Decoded {
    let shift = decoder.choice(&BYTES).unwrap_or(0);
    let (destination, file) = (decoder.destination()?, predicate_file(decoder)?);
    let rest = if decoder.operands_left() == 0 { Source::ZERO } else { decoder.source()? };
    let (mask, chosen) = chosen_predicates(decoder, file, false)?;
    action(move |context| {
        let mut values = context.get(rest).map(|value| value & !(mask << shift));
        for &(bit, predicate) in &chosen {
            for (lane, value) in values.iter_mut().enumerate() {
                *value |= u32::from(has(context.test(predicate), lane)) << bit << shift;
            }
        }
        context.set(destination, values);
    })
}

pub fn unpack_predicates(decoder: &mut Decoder) -> Decoded {
    let file = predicate_file(decoder)?;
    let shift = decoder.mark_among(&BYTES).unwrap_or(0);
    let source = decoder.source()?;
    let (_, chosen) = chosen_predicates(decoder, file, true)?;
    action(move |context| {
        let values = context.get(source);
        for &(bit, predicate) in &chosen {
            context.set_predicate(predicate, mask_of(|lane| values[lane] >> shift >> bit & 1 != 0));
        }
    })
}

/// It takes the first lane's value. The predicate tells the lanes that have another.
pub fn to_uniform(decoder: &mut Decoder) -> Decoded {
    decoder.hints(&[".BROADCAST"]);
    let accumulates = decoder.flag(".OR");
    let (differs, destination, source) =
        (decoder.flag_destination()?, decoder.destination()?, decoder.source()?);
    action(move |context| {
        let (values, chosen) = (context.get(source), context.get_first(source));
        context.set(destination, [chosen; WARP_SIZE]);
        let earlier = if accumulates { context.test(differs) } else { 0 };
        context.set_flag(differs, |lane| values[lane] != chosen || has(earlier, lane));
    })
}
