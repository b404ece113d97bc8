//! Learns an instruction set by showing words to nvdisasm and reading what it prints.
//!
//! `docs/sass.md` describes the method.

mod access;
pub mod check;
pub mod distances;
mod explore;
mod learn;
mod nvdisasm;
mod oracle;
pub mod orders;
pub mod provoke;
mod sample;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use fastrand::Rng;
use sass::form::{Form, OPCODE};
use sass::{Control, Isa};

use nvdisasm::{Nvdisasm, OPERATION};
use oracle::{Oracle, in_parallel};

/// How many words of each opcode are taken from compiled code.
const COMPILED_SAMPLE: usize = 400;

/// The forms of `sm_ARCH`. Those of `inherited` that hold there too are kept as they are.
///
/// `compiled` is real code. It checks the result, and gives the assembler its values for unshown bits.
/// If `only` names operations, by their low nine bits, all other forms are inherited unchecked.
pub fn learn(toolkit: &Path, arch: u32, inherited: &[Form], compiled: &[u128], only: &[u128]) -> Vec<Form> {
    let nvdisasm = Nvdisasm::new(toolkit, arch);
    let is_wanted = |word: &u128| only.is_empty() || only.contains(&(word & OPERATION));
    let mut real = BTreeMap::<_, Vec<_>>::new();
    compiled.iter().for_each(|&word| real.entry(word & OPCODE).or_default().push(sample::as_probe(word)));
    for words in real.values_mut() {
        words.sort_unstable();
        words.dedup();
        Rng::with_seed(0).shuffle(words);
        words.truncate(COMPILED_SAMPLE);
    }
    let forms = Oracle::serve(
        |words| nvdisasm.texts(words),
        |oracle| {
            let known = inherited.iter().map(|form| form.example).chain(real.values().map(|words| words[0]));
            in_parallel(explore::seeds(oracle, known, is_wanted), |(opcode, seeds)| {
                let inherited =
                    inherited.iter().filter(|form| form.example & OPCODE == opcode).cloned().collect();
                explore::opcode(
                    oracle,
                    arch,
                    seeds,
                    inherited,
                    real.get(&opcode).cloned().unwrap_or_default(),
                )
            })
        },
    );
    let learn = |oracle: &Oracle<_>| {
        in_parallel(attest(forms.concat(), compiled), |form| access::learn(oracle, arch, form))
    };
    let learnt = Oracle::serve(|words| nvdisasm.registers(words), learn).into_iter().flatten();
    inherited.iter().filter(|form| !is_wanted(&form.example)).cloned().chain(learnt).collect()
}

/// Makes the commonest compiled word of each new form its example.
fn attest(mut forms: Vec<Form>, compiled: &[u128]) -> Vec<Form> {
    let isa = Isa::new(forms.clone());
    let mut counts: HashMap<*const Form, BTreeMap<u128, (usize, u128)>> = HashMap::new();
    for &word in compiled {
        let Some(form) = isa.decode(word).form else { continue };
        let word = sample::as_probe(word) & !Control::REUSE;
        counts.entry(form).or_default().entry(word & !sample::shown_bits(form)).or_insert((0, word)).0 += 1;
    }
    let commonest = counts.into_values().filter_map(|words| words.into_values().max());
    let examples: HashMap<_, _> =
        commonest.filter_map(|(_, word)| Some((isa.decode(word).form?, word))).collect();
    for form in forms.iter_mut().filter(|form| !form.is_attested) {
        if let Some(&word) = examples.get(&*form) {
            (form.example, form.is_attested) = (word, true);
        }
    }
    forms
}
