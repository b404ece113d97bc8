//! Finds the values at which the text leaves an operand out.

use sass::bits::Pattern;
use sass::form::{Atom, Form, Kind};

use super::agree;
use crate::nvdisasm::Text;
use crate::oracle::Oracle;
use crate::sample::{numbers, special_values};

fn candidates(atom: &Atom) -> Vec<Pattern> {
    let Some(number) = &atom.number else { return Vec::new() };
    let values = special_values(number);
    match (number.kind, atom.prefix.first()) {
        (Kind::Register(file, _), Some(negation)) if file.is_predicate() => {
            let signs = (0..negation.options.len() as u64).map(|value| negation.field.holding(value));
            signs.flat_map(|sign| values.iter().filter_map(move |value| value.and(sign))).collect()
        }
        _ => values,
    }
}

pub fn learn(oracle: &Oracle<Text>, form: &mut Form) {
    // Without a register before it, a negative offset may be spelt differently.
    let signed = numbers(form).filter(|number| number.is_signed && number.kind == Kind::Integer);
    let base = signed.fold(form.example, |word, number| {
        number.holding(1 << (number.shift + 2)).map_or(word, |value| value.apply(word))
    });
    // Some operands are left out only if all that follow are.
    let context = |form: &Form, index: usize| {
        form.atoms[index + 1..]
            .iter()
            .filter_map(|atom| atom.omitted)
            .try_fold(Pattern::default(), Pattern::and)
    };
    let mut tried = std::collections::HashSet::new();
    loop {
        let open = (1..form.atoms.len()).filter(|&index| form.atoms[index].omitted.is_none());
        let trials = open.flat_map(|index| {
            let later = context(form, index);
            candidates(&form.atoms[index])
                .into_iter()
                .filter_map(move |pattern| Some((index, pattern.and(later?)?)))
        });
        let trials: Vec<_> =
            trials.filter(|&(index, pattern)| pattern.mask != 0 && tried.insert((index, pattern))).collect();
        if trials.is_empty() {
            return;
        }
        let words: Vec<_> = trials.iter().map(|(_, pattern)| pattern.apply(base)).collect();
        for (((index, pattern), word), said) in trials.into_iter().zip(&words).zip(oracle.ask(&words)) {
            let Some(said) = said.filter(|said| !agree(std::slice::from_ref(form), *word, said)) else {
                continue;
            };
            let mut shorter = form.clone();
            if shorter.atoms[index].omitted.replace(pattern).is_none()
                && agree(std::slice::from_ref(&shorter), *word, &said)
            {
                *form = shorter;
            }
        }
    }
}
