//! Instructions in which the lanes of a warp exchange values.

use super::real::Extreme;
use crate::decode::{Contribution, Decoded, Decoder, Destination, Role, action};
use crate::float::{Rounding, SINGLE};
use crate::lanes::{ALL, WARP_SIZE, each, first, has, lanes_of, mask_of};

fn share(decoder: &mut Decoder, contribution: Contribution) -> Contribution {
    decoder.role = Role::Collective(contribution);
    contribution
}

fn for_all(holds: bool) -> u32 {
    if holds { ALL } else { 0 }
}

pub fn shuffle(decoder: &mut Decoder) -> Decoded {
    #[derive(Clone, Copy, PartialEq)]
    enum Mode {
        Index,
        Up,
        Down,
        Butterfly,
    }
    let mode = decoder.required(&[
        (".IDX", Mode::Index),
        (".UP", Mode::Up),
        (".DOWN", Mode::Down),
        (".BFLY", Mode::Butterfly),
    ])?;
    let (is_in_range, destination, value) =
        (decoder.flag_destination()?, decoder.destination()?, decoder.source()?);
    let (value, selector, bounds) =
        (share(decoder, Contribution::Word(value)), decoder.source()?, decoder.source()?);
    action(move |context| {
        let ((_, values), selectors, bounds) =
            (context.collect(value), context.get(selector), context.get(bounds));
        let segment = |lane: usize| bounds[lane] as i32 >> 8 & 31;
        let selector = |lane: usize| selectors[lane] as i32 & 31;
        let sources = match mode {
            Mode::Index => each(|lane| lane as i32 & segment(lane) | selector(lane) & !segment(lane)),
            Mode::Up => each(|lane| lane as i32 - selector(lane)),
            Mode::Down => each(|lane| lane as i32 + selector(lane)),
            Mode::Butterfly => each(|lane| lane as i32 ^ selector(lane)),
        };
        let limits = each(|lane| lane as i32 & segment(lane) | bounds[lane] as i32 & 31 & !segment(lane));
        let in_range = if mode == Mode::Up {
            mask_of(|lane| sources[lane] >= limits[lane])
        } else {
            mask_of(|lane| sources[lane] <= limits[lane])
        };
        let sources = each(|lane| if has(in_range, lane) { sources[lane] as usize } else { lane });
        context.set(destination, each(|lane| values[sources[lane] % WARP_SIZE] as u32));
        context.set_predicate(is_in_range, in_range);
    })
}

pub fn vote(decoder: &mut Decoder) -> Decoded {
    // Whether the outcome is true, given whether there are ayes and whether there are noes.
    type Rule = fn(bool, bool) -> bool;
    let rules: [(&str, Rule); 3] =
        [(".ALL", |_, noes| !noes), (".ANY", |ayes, _| ayes), (".EQ", |ayes, noes| !ayes || !noes)];
    let rule = decoder.required(&rules)?;
    let ballot = if decoder.next_is_predicate() { Destination::Nowhere } else { decoder.destination()? };
    let (outcome, vote) = (decoder.flag_destination()?, decoder.predicate()?);
    let vote = share(decoder, Contribution::Flag(vote));
    action(move |context| {
        let (members, votes) = context.collect(vote);
        let ayes = members & mask_of(|lane| votes[lane] != 0);
        context.set(ballot, [ayes; WARP_SIZE]);
        context.set_predicate(outcome, for_all(rule(ayes != 0, ayes != members)));
    })
}

pub fn match_values(decoder: &mut Decoder) -> Decoded {
    let (needs_all, is_wide) = (decoder.required(&[(".ALL", true), (".ANY", false)])?, decoder.flag(".U64"));
    let (all_match, destination) = (decoder.flag_destination()?, decoder.destination()?);
    let value =
        if is_wide { Contribution::Wide(decoder.sources(2)?) } else { Contribution::Word(decoder.source()?) };
    share(decoder, value);
    action(move |context| {
        let (members, values) = context.collect(value);
        let peers = each(|lane| members & mask_of(|other| values[other] == values[lane]));
        let all_agree = for_all(peers[first(members)] == members);
        context.set(destination, if needs_all { [members & all_agree; WARP_SIZE] } else { peers });
        context.set_predicate(all_match, all_agree);
    })
}

pub fn reduce(decoder: &mut Decoder) -> Decoded {
    if decoder.flag(".F32") {
        return reduce_floats(decoder);
    }
    type Join = fn(i64, i64) -> i64;
    let joins: [(&str, Join); 5] = [
        (".OR", |a, b| a | b),
        (".XOR", |a, b| a ^ b),
        (".SUM", |a, b| a + b),
        (".MIN", i64::min),
        (".MAX", i64::max),
    ];
    let (join, is_signed) = (decoder.choice(&joins).unwrap_or(|a, b| a & b), decoder.flag(".S32"));
    let (destination, value) = (decoder.destination()?, Contribution::Word(decoder.source()?));
    share(decoder, value);
    action(move |context| {
        let (members, values) = context.collect(value);
        let number = |lane: usize| if is_signed { (values[lane] as i32).into() } else { values[lane] as i64 };
        context.set(destination, [lanes_of(members).map(number).reduce(join).unwrap_or(0) as u32; WARP_SIZE]);
    })
}

fn reduce_floats(decoder: &mut Decoder) -> Decoded {
    let kinds = [
        (".MIN", (true, false)),
        (".MAX", (false, false)),
        (".MINABS", (true, true)),
        (".MAXABS", (false, true)),
    ];
    let ((is_minimum, is_absolute), extreme) = (decoder.required(&kinds)?, Extreme::take(decoder));
    let (destination, value) = (decoder.destination()?, Contribution::Word(decoder.source()?));
    share(decoder, value);
    action(move |context| {
        let (members, values) = context.collect(value);
        let numbers = lanes_of(members).map(|lane| SINGLE.value(values[lane]));
        let numbers: Vec<_> = numbers.map(|number| if is_absolute { number.abs() } else { number }).collect();
        let result = SINGLE.encode(extreme.of(&numbers, is_minimum, false), Rounding::Nearest);
        context.set(destination, [result as u32; WARP_SIZE]);
    })
}

pub fn elect(decoder: &mut Decoder) -> Decoded {
    let (is_elected, destination) = (decoder.flag_destination()?, decoder.destination()?);
    let stands = Contribution::Flag(decoder.predicate()?);
    share(decoder, stands);
    action(move |context| {
        let (members, standing) = context.collect(stands);
        let candidates = members & mask_of(|lane| standing[lane] != 0);
        context.set(destination, [first(candidates) as u32; WARP_SIZE]);
        context.set_predicate(is_elected, candidates & 1 << first(candidates));
    })
}
