//! Words to ask about.

use fastrand::Rng;
use sass::bits::{Field, Pattern, places};
use sass::form::{Form, GUARD, Kind, Number};
use sass::{Control, File};

/// The bits between the guard and the control field.
pub const BODY: u128 = (1 << 105) - (1 << 16);
/// Those whose meaning is learnt.
pub const PROBED: u128 = BODY | Control::REUSE;
const UNIFORM_REGISTERS_GROW_AT: u32 = 100;

/// With a guard that shows its file, and a control field that lets `.reuse` show.
pub fn as_probe(word: u128) -> u128 {
    let word = if Control::of(word).stays { word } else { word & !Control::REUSE };
    Control { stall: 2, stays: true, ..Control::SLOW }.apply(word & !GUARD | 1 << GUARD.trailing_zeros())
}

/// The number of `RZ`, `URZ` or `PT`.
pub fn constant_register(file: File, arch: u32) -> u8 {
    match file {
        File::Predicate | File::UniformPredicate => 7,
        File::Uniform if arch < UNIFORM_REGISTERS_GROW_AT => 63,
        _ => u8::MAX,
    }
}

/// Random bits, of which one in 2, 4, 8 or 16 is set.
pub fn sparse(rng: &mut Rng) -> u128 {
    (0..rng.u32(1..5)).fold(u128::MAX, |bits, _| bits & rng.u128(..))
}

pub fn numbers(form: &Form) -> impl Iterator<Item = &Number> {
    form.atoms.iter().filter_map(|atom| atom.number.as_ref()).filter(|number| number.field.width() != 0)
}

/// The distinct fields that select its text or decide whether a word is its own.
pub fn selectors(form: &Form) -> Vec<&Field> {
    let texts =
        form.atoms.iter().flat_map(|atom| atom.prefix.iter().chain(&atom.suffix)).map(|choice| &choice.field);
    let mut fields: Vec<_> = texts.chain(form.conditions.iter().map(|condition| &condition.field)).collect();
    fields.sort_by_key(|field| field.mask());
    fields.dedup();
    fields.retain(|field| field.width() != 0);
    fields
}

pub fn selector_bits(form: &Form) -> u128 {
    selectors(form).iter().fold(0, |bits, field| bits | field.mask())
}

/// The bits that its text tells.
pub fn shown_bits(form: &Form) -> u128 {
    let shown = form.atoms.iter().filter(|atom| atom.lead.is_some()).filter_map(|atom| atom.number.as_ref());
    shown.fold(form.mask | selector_bits(form), |bits, number| bits | number.field.mask())
}

/// The values of a number that the text is likely to treat in a way of their own.
pub fn special_values(number: &Number) -> Vec<Pattern> {
    let values = match (number.field.width(), number.kind) {
        (width @ ..=4, _) => (0..1 << width).collect(),
        (_, Kind::Register(..)) => vec![u64::MAX, u64::MAX - 1, 0],
        _ => vec![0, 1, u64::MAX],
    };
    values.into_iter().map(|value| number.field.holding(value)).collect()
}

/// `word` with random values for the selectors in `bits`, such that the form's conditions hold if they can.
pub fn reselect(form: &Form, mut word: u128, bits: u128, rng: &mut Rng) -> u128 {
    word ^= rng.u128(..) & bits & !form.mask;
    for condition in &form.conditions {
        let kept = Pattern::of(word, !bits | form.mask);
        let valid = (0..)
            .zip(&condition.options)
            .filter(|&(_, &holds)| holds)
            .map(|(value, _)| condition.field.holding(value));
        let valid: Vec<_> = valid.filter(|pattern| pattern.and(kept).is_some()).collect();
        word = rng.choice(valid).map_or(word, |pattern| pattern.apply(word));
    }
    word
}

/// A random word of a form, in which each number is special with the given probability.
pub fn instance(form: &Form, special: f32, rng: &mut Rng) -> u128 {
    let unshown = if rng.bool() { sparse(rng) & BODY & !shown_bits(form) } else { 0 };
    let word = reselect(form, form.example ^ unshown, selector_bits(form), rng);
    numbers(form).fold(word, |word, number| {
        let chosen = rng.choice(special_values(number)).filter(|_| rng.f32() < special);
        chosen.unwrap_or_else(|| number.field.holding(rng.u64(..))).apply(word)
    })
}

/// The example with each value of each selector.
pub fn variants(form: &Form) -> impl Iterator<Item = u128> {
    let values = |field: &Field| {
        (0..1 << field.width()).map(|value| field.holding(value).apply(form.example)).collect::<Vec<_>>()
    };
    selectors(form).into_iter().flat_map(values)
}

/// Words that test a form, and words just outside it, which lead to other forms.
pub fn surroundings(form: &Form, rng: &mut Rng) -> Vec<u128> {
    let mut words: Vec<_> = (0..90).map(|round| instance(form, [0.0, 0.3, 0.7][round % 3], rng)).collect();
    for pattern in numbers(form).flat_map(special_values) {
        words.push(pattern.apply(instance(form, 0.0, rng)));
    }
    let outside = BODY & form.mask;
    for place in places(outside) {
        words.extend([(); 3].map(|()| instance(form, 0.0, rng) ^ 1 << place));
    }
    for _ in 0..if outside == 0 && form.conditions.is_empty() { 0 } else { 60 } {
        words.push(instance(form, 0.0, rng) ^ sparse(rng) & (outside | selector_bits(form) & BODY));
    }
    words
}
