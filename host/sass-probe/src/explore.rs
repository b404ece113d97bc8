//! Finds all forms of an opcode: each word that the forms so far get wrong leads to another.

use std::collections::{BTreeMap, HashMap, HashSet};

use fastrand::Rng;
use sass::form::{Form, OPCODE};
use sass::syntax::{self, Value};
use sass::{Instruction, Isa, without_alias};

use crate::learn::{self, Shape, agree};
use crate::nvdisasm::{OPERATION, Text};
use crate::oracle::{Oracle, in_parallel};
use crate::sample::{self, BODY, as_probe, sparse};

/// Along with the opcode it tells the forms that have a uniform register.
const UNIFORM_BIT: u128 = 1 << 91;
/// Where most modifiers lie.
const MODIFIERS: u128 = (1 << 91) - (1 << 72);
const GENERATIONS: usize = 24;
/// How often the search tries to make valid words of those that nvdisasm calls invalid.
const REPAIRS: usize = 5;

/// Some words of each opcode that has any. The `known` ones are tried too.
pub fn seeds(
    oracle: &Oracle<Text>,
    known: impl Iterator<Item = u128>,
    is_wanted: impl Fn(&u128) -> bool,
) -> BTreeMap<u128, Vec<u128>> {
    let (mut rng, mut seeds) = (Rng::with_seed(0), BTreeMap::<_, Vec<_>>::new());
    let mut words: Vec<_> = known.filter(&is_wanted).collect();
    let mut opcodes: Vec<_> = (0..=OPCODE).filter(&is_wanted).collect();
    for tries in [48, 600, 60_000] {
        for (opcode, round) in opcodes.iter().flat_map(|opcode| (0..tries).map(move |round| (opcode, round)))
        {
            let filler = match round % 3 {
                _ if round < 2 => 0,
                0 => sparse(&mut rng),
                _ => rng.u128(..) & MODIFIERS,
            };
            words.push(as_probe(
                opcode | filler & BODY & !UNIFORM_BIT | if round % 2 == 0 { 0 } else { UNIFORM_BIT },
            ));
        }
        for (word, _) in words.iter().zip(oracle.ask(&words)).filter(|(_, said)| said.is_some()) {
            seeds.entry(word & OPCODE).or_default().push(*word);
        }
        // An operation that has one kind of operand may well have others. One with few legal words, as conversions
        // have, may have forms that no neighbour leads to.
        let operations: HashSet<_> = seeds.keys().map(|opcode| opcode & OPERATION).collect();
        opcodes.retain(|opcode| match seeds.get(opcode) {
            Some(found) => found.len() < tries / if tries < 100 { 3 } else { 20 },
            None => tries < 100 && operations.contains(&(opcode & OPERATION)),
        });
        words.clear();
    }
    seeds
}

struct Explorer<'o> {
    oracle: &'o Oracle<Text>,
    arch: u32,
    rng: Rng,
    forms: Vec<Form>,
    /// Every word seen that nvdisasm takes for valid.
    valid: BTreeMap<u128, Text>,
    /// For each shape, the word with the fewest invalid fields.
    nearest: BTreeMap<Shape, (usize, u128)>,
    /// The words that each form has been learnt again for, by its example.
    witnesses: HashMap<u128, Vec<u128>>,
}

/// `compiled` words are looked at last, as a check.
pub fn opcode(
    oracle: &Oracle<Text>,
    arch: u32,
    seeds: Vec<u128>,
    inherited: Vec<Form>,
    mut compiled: Vec<u128>,
) -> Vec<Form> {
    let rng = Rng::with_seed((seeds[0] & OPCODE) as u64);
    let (valid, nearest, witnesses) = Default::default();
    let mut explorer = Explorer { oracle, arch, rng, forms: inherited, valid, nearest, witnesses };
    explorer.keep_what_holds();
    let (mut pending, mut tried, mut has_retested) = (seeds, HashSet::new(), false);
    for generation in 0..GENERATIONS {
        explorer.look_at(&std::mem::take(&mut pending));
        let leads = explorer.leads(&tried);
        tried.extend(leads.iter().copied());
        pending.extend(if generation < REPAIRS { explorer.repairs() } else { Vec::new() });
        for (replaced, form) in in_parallel(leads, |word| explorer.learn(word)).into_iter().flatten() {
            pending.extend(sample::surroundings(&form, &mut explorer.rng));
            if let Some((old, witness)) = replaced {
                explorer.forms.retain(|other| *other != old);
                explorer.witnesses.entry(form.example).or_default().push(witness);
            }
            explorer.forms.push(form);
        }
        explorer.forms.sort_by_key(Isa::rank);
        if pending.is_empty() && explorer.leads(&tried).is_empty() {
            if std::mem::replace(&mut has_retested, true) {
                break;
            }
            pending = std::mem::take(&mut compiled);
            pending
                .extend(explorer.forms.iter().flat_map(|form| sample::surroundings(form, &mut explorer.rng)));
        }
    }
    explorer.look_at(&[pending, compiled].concat());
    explorer.finish()
}

fn shape(said: &Text) -> Shape {
    Shape::of(&syntax::split(&without_alias(&said.text)))
}

/// How many of its numbers are special. A word with few shows the most of its form.
fn peculiarity(said: &Text) -> usize {
    let is_special = |value| match value {
        Value::Register(_, number) => number.is_none(),
        Value::Integer(value) => value.count_ones() < 2,
        Value::Float(digits) => digits.len() < 6,
    };
    syntax::split(&said.text)
        .pieces
        .iter()
        .filter_map(|piece| piece.value)
        .filter(|&value| is_special(value))
        .count()
}

impl Explorer<'_> {
    fn look_at(&mut self, words: &[u128]) {
        for (&word, said) in words.iter().zip(self.oracle.ask(words)) {
            let Some(said) = said else { continue };
            let nearest = self.nearest.entry(shape(&said)).or_insert((usize::MAX, word));
            if said.flaws() <= nearest.0 {
                *nearest = (said.flaws(), word);
            }
            if said.is_valid() {
                self.valid.insert(word, said);
            }
        }
    }

    fn form_of(&self, word: u128) -> Option<&Form> {
        Instruction::among(&self.forms, word).form
    }

    fn failures(&self) -> impl Iterator<Item = (u128, &Text)> {
        self.valid
            .iter()
            .map(|(&word, said)| (word, said))
            .filter(|&(word, said)| !agree(&self.forms, word, said))
    }

    /// Drops the inherited forms that this architecture does not share.
    fn keep_what_holds(&mut self) {
        self.forms.sort_by_key(Isa::rank);
        let tests = |form| {
            sample::surroundings(form, &mut self.rng)
                .into_iter()
                .chain(sample::variants(form))
                .chain([form.example])
        };
        let words: Vec<_> = self.forms.iter().flat_map(tests).collect();
        self.look_at(&words);
        let refuted: Vec<_> = self.failures().filter_map(|(word, _)| self.form_of(word)).cloned().collect();
        let is_shared = |form: &Form| {
            let own =
                sample::variants(form).filter(|&word| form.matches(word) && word & sass::Control::REUSE == 0);
            let (known, lacking): (Vec<_>, Vec<_>) = own.partition(|word| self.valid.contains_key(word));
            // The example is seldom the word that the tables were tried out on, so a few may be refused anyway.
            self.valid.contains_key(&form.example)
                && 4 * lacking.len() <= known.len()
                && !refuted.contains(form)
        };
        self.forms = self.forms.iter().filter(|form| is_shared(form)).cloned().collect();
    }

    /// One failing word of each shape. A shape waits if a longer one may turn out to cover it.
    fn leads(&self, tried: &HashSet<u128>) -> Vec<u128> {
        let mut best = BTreeMap::new();
        for (word, said) in self.failures().filter(|(word, _)| !tried.contains(word)) {
            let lead = best.entry(shape(said)).or_insert((usize::MAX, word));
            *lead = (peculiarity(said), word).min(*lead);
        }
        let covers = |long: &Shape, short: &Shape| {
            let mut kinds = long.pieces.iter().map(|&(_, kind)| kind);
            long.pieces.len() > short.pieces.len()
                && short.pieces.iter().all(|&(_, kind)| kinds.any(|other| other == kind))
        };
        best.iter()
            .filter(|(short, _)| !best.keys().any(|long| covers(long, short)))
            .map(|(_, &(_, word))| word)
            .collect()
    }

    /// Neighbours of the best word of each shape that has no valid one.
    fn repairs(&mut self) -> Vec<u128> {
        let mut words = Vec::new();
        for &(_, word) in self.nearest.values().filter(|(flaws, _)| *flaws != 0) {
            words.extend(sass::bits::places(BODY).map(|place| word ^ 1 << place));
            words.extend([(); 60].map(|()| word ^ sparse(&mut self.rng) & BODY & !UNIFORM_BIT));
        }
        words
    }

    /// A form that gets `word` right, and the form that it replaces if it was learnt again for that.
    fn learn(&self, word: u128) -> Option<(Option<(Form, u128)>, Form)> {
        let said = &self.valid[&word];
        let attempt = |base, pinned, witnesses: &[u128]| {
            learn::form(self.oracle, self.arch, base, pinned, witnesses)
                .filter(|form| agree(std::slice::from_ref(form), word, said))
        };
        let claimant = self.form_of(word);
        let special = claimant.map_or(0, |form| self.special_fields(form, word));
        if let Some(form) = claimant.filter(|_| special != 0) {
            return Some((None, attempt(word, form.mask | special, &[])?));
        }
        let has_shape =
            |form: &&Form| self.valid.get(&form.example).is_some_and(|own| shape(own) == shape(said));
        let akin = claimant.or(self
            .forms
            .iter()
            .filter(has_shape)
            .find(|form| (form.example ^ word) & form.mask == 0));
        if let Some(old) = akin {
            let witnesses =
                [self.witnesses.get(&old.example).map_or(&[][..], Vec::as_slice), &[word]].concat();
            if let Some(form) =
                attempt(old.example, old.mask, &witnesses).filter(|form| form.mask == old.mask)
            {
                return Some((Some((old.clone(), word)), form));
            }
        }
        let differing =
            claimant.map_or(0, |form| form.mask | (form.example ^ word) & sample::selector_bits(form));
        Some((None, attempt(word, differing, &[])?))
    }

    /// The fields whose special values make `form` wrong about `word`.
    fn special_fields(&self, form: &Form, word: u128) -> u128 {
        let mut rng = Rng::with_seed(word as u64);
        let special: Vec<_> = sample::numbers(form)
            .filter(|number| sample::special_values(number).iter().any(|value| value.matches(word)))
            .collect();
        let others =
            |number: &&sass::form::Number| [(); 8].map(|()| number.field.holding(rng.u64(..)).apply(word));
        let words: Vec<_> = special.iter().flat_map(others).collect();
        let answers = self.oracle.ask(&words);
        let is_mended = words.iter().zip(&answers).map(|(&word, said)| {
            said.as_ref().is_some_and(|said| agree(std::slice::from_ref(form), word, said))
        });
        let is_mended: Vec<_> = is_mended.collect();
        let culprits = special
            .iter()
            .zip(is_mended.chunks(8))
            .filter(|(_, mended)| mended.iter().filter(|&&mended| mended).count() >= 4);
        culprits.fold(0, |bits, (number, _)| bits | number.field.mask())
    }

    /// Drops the forms that are still wrong about some word, and those that others make needless.
    fn finish(mut self) -> Vec<Form> {
        loop {
            let Some((word, said)) = self.failures().find(|&(word, _)| self.form_of(word).is_some()) else {
                break;
            };
            eprintln!(
                "sm_{}: dropped a form that reads {word:#x} as '{}', not '{}'",
                self.arch,
                Instruction::among(&self.forms, word).text(said.offset),
                said.text
            );
            self.forms.remove(self.forms.iter().position(|form| form.matches(word)).unwrap_or_default());
        }
        if let Some((word, said)) = self.failures().next() {
            eprintln!(
                "sm_{}: {} words stay unknown, such as {word:#x}, '{}'",
                self.arch,
                self.failures().count(),
                said.text
            );
        }
        for index in (0..self.forms.len()).rev() {
            let form = self.forms.remove(index);
            if self.valid.iter().any(|(&word, said)| form.matches(word) && !agree(&self.forms, word, said)) {
                self.forms.insert(index, form);
            }
        }
        self.forms
    }
}
