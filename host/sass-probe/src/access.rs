//! Learns which registers a form reads and writes, from nvdisasm's tables of live ranges.

use std::collections::HashMap;

use fastrand::Rng;
use sass::bits::{Field, Pattern, places};
use sass::form::{Access, Atom, Choice, Form, GUARD, Kind, Number};
use sass::{Class, Control, File, RegisterSet, Registers};

use crate::learn::{choice, kept};
use crate::nvdisasm::Said;
use crate::oracle::Oracle;
use crate::sample::{self, BODY, constant_register};

/// nvdisasm does not list a descriptor in the first four uniform registers.
const HIDDEN_REGISTER: i128 = 4;
/// The other operands get registers from here on.
const FIRST_REGISTER: i128 = 12;
/// Integers of up to so many bits, such as masks, may decide how many registers are used.
const SMALL_INTEGER: u32 = 8;
/// Of a larger field, only the bits that are seen to matter are tried out in full.
const SMALL_FIELD: u32 = 6;
const MOST_BITS: u32 = 12;
const TESTS: usize = 10;
const ROUNDS: usize = 7;

fn register(atom: &Atom) -> Option<(File, &Number)> {
    let number = atom.number.as_ref()?;
    if let Kind::Register(file, _) = number.kind { Some((file, number)) } else { None }
}

fn fixed(reads: u8, writes: u8) -> Option<&'static Choice<Access>> {
    Some(kept(Choice { field: Field::default(), options: vec![Access { reads, writes }] }))
}

/// `None` if nvdisasm's tables cannot be explained. The form then stays unknown.
pub fn learn(oracle: &Oracle<Said>, arch: u32, mut form: Form) -> Option<Form> {
    let is_inherited = form.atoms.iter().any(|atom| atom.access.is_some());
    if Class::of(form.mnemonic) != Class::Branch && !form.mnemonic.ends_with("LEPC") {
        let rng = Rng::with_seed(form.example as u64);
        let mut prober = Prober { oracle, base: spread(&form), form, seen: HashMap::new(), rng };
        let tests = prober.tests();
        if !(is_inherited && prober.failures(&tests).is_empty()) && prober.learn(arch, tests).is_none() {
            eprintln!("sm_{arch}: cannot tell the registers of {}", prober.puzzle());
            return None;
        }
        form = prober.form;
    } else {
        of_branch(&mut form);
    }
    of_barriers(&mut form);
    Some(form)
}

/// These cannot be listed in a row, and for a call nvdisasm shows the calling convention.
fn of_branch(form: &mut Form) {
    let address_size =
        if ["BRX", "BRXU", "JMX", "JMXU", "CALL", "RET"].contains(&form.mnemonic) { 2 } else { 1 };
    for atom in &mut form.atoms {
        atom.access = register(atom).and_then(|(file, _)| match file {
            _ if form.mnemonic.ends_with("LEPC") => fixed(0, 2),
            File::General | File::Uniform => fixed(address_size, 0),
            _ => fixed(1, 0),
        });
    }
}

/// nvdisasm's tables leave convergence barriers out.
fn of_barriers(form: &mut Form) {
    let may_clear =
        form.atoms[0].suffix.iter().flat_map(|choice| &choice.options).any(|text| text.contains(".CLEAR"));
    for (index, atom) in form
        .atoms
        .iter_mut()
        .enumerate()
        .filter(|(_, atom)| matches!(register(atom), Some((File::Barrier, _))))
    {
        atom.access = match form.mnemonic {
            "BSSY" => fixed(0, 1),
            "BMOV" if index == 1 => fixed(0, 1),
            "BREAK" => fixed(1, 1),
            _ => fixed(1, may_clear.into()),
        };
    }
}

/// A word of the form without a guard, whose operands' registers are far apart.
fn spread(form: &Form) -> u128 {
    let unshown = BODY & !sample::shown_bits(form);
    let mut word = Pattern::of(GUARD >> 1, GUARD).apply(form.example & !unshown);
    for (_, number) in form.atoms.iter().filter(|atom| atom.lead.is_none()).filter_map(register) {
        word = number.holding(HIDDEN_REGISTER).map_or(word, |value| value.apply(word));
    }
    for file in File::ALL {
        let shown = form.atoms.iter().filter(|atom| atom.lead.is_some()).filter_map(register);
        let mut numbers: Vec<_> = shown.filter(|&(own, _)| own == file).map(|(_, number)| number).collect();
        numbers.dedup_by_key(|number| &number.field);
        let (first, step) = match file {
            // A gap must follow even an operand of 16 registers.
            File::General => (FIRST_REGISTER, 20),
            File::Uniform => (FIRST_REGISTER, (52 / numbers.len().max(3) as i128) & !3),
            _ => (1, 1),
        };
        for (index, number) in (0..).zip(numbers) {
            word = (0..8)
                .find_map(|more| number.holding(first + index * step + more))
                .map_or(word, |value| value.apply(word));
        }
    }
    word
}

struct Prober<'o> {
    oracle: &'o Oracle<Said>,
    form: Form,
    base: u128,
    seen: HashMap<u128, Option<Said>>,
    rng: Rng,
}

impl Prober<'_> {
    fn look_at(&mut self, words: impl IntoIterator<Item = u128>) {
        let mut words: Vec<_> = words
            .into_iter()
            .filter(|&word| self.form.matches(word) && !self.seen.contains_key(&word))
            .collect();
        words.sort_unstable();
        words.dedup();
        self.seen.extend(words.iter().copied().zip(self.oracle.ask(&words)));
    }

    fn said(&self, word: u128) -> Option<&Said> {
        self.seen
            .get(&word)?
            .as_ref()
            .filter(|said| !said.text.contains("INVALID") && !said.text.contains("???"))
    }

    /// The fields that may matter. Signs do not.
    fn fields(&self) -> Vec<Field> {
        let signs = self
            .form
            .atoms
            .iter()
            .flat_map(|atom| &atom.prefix)
            .fold(Control::REUSE, |bits, choice| bits | choice.field.mask());
        let small = sample::numbers(&self.form)
            .filter(|number| number.kind == Kind::Integer && number.field.width() <= SMALL_INTEGER);
        let fields = sample::selectors(&self.form).into_iter().chain(small.map(|number| &number.field));
        fields
            .filter(|field| field.mask() & !signs != 0)
            .map(|field| Field::new(places(field.mask() & !Control::REUSE)))
            .collect()
    }

    fn free_bits(&self) -> u128 {
        self.fields().iter().fold(0, |bits, field| bits | field.mask())
    }

    fn tests(&mut self) -> Vec<u128> {
        let bits = self.free_bits();
        let count = TESTS.max(2 * bits.count_ones() as usize);
        let mut tests: Vec<_> = (0..count)
            .map(|_| sample::reselect(&self.form, self.base, bits, &mut self.rng))
            .chain([self.base])
            .collect();
        // A hidden register keeps its number, which could else be that of another operand.
        let unshown = self
            .form
            .atoms
            .iter()
            .filter_map(register)
            .fold(BODY & !sample::shown_bits(&self.form), |bits, (_, number)| bits & !number.field.mask());
        let noise = [self.form.example, u128::MAX, self.rng.u128(..), self.rng.u128(..)];
        tests.extend(noise.map(|noise| self.base | noise & unshown));
        tests
    }

    /// What the form says that `word` reads and writes.
    fn predicted(&self, word: u128) -> [RegisterSet; 2] {
        let uses = || {
            self.form
                .atoms
                .iter()
                .filter_map(|atom| atom.register(word))
                .filter(|used| used.file != File::Barrier)
        };
        let set = |count: fn(Access) -> u8| {
            uses()
                .map(|used| Registers { file: used.file, first: used.first, count: count(used.access) })
                .collect()
        };
        [set(|access| access.reads), set(|access| access.writes)]
    }

    fn failures(&mut self, words: &[u128]) -> Vec<u128> {
        self.look_at(words.iter().copied());
        let fails = |&word: &u128| {
            self.said(word).is_some_and(|said| self.predicted(word) != [said.reads, said.writes])
        };
        words.iter().copied().filter(fails).collect()
    }

    /// A word that the form gets wrong, with what nvdisasm says of it.
    fn puzzle(&mut self) -> String {
        let words: Vec<_> = self.seen.keys().copied().collect();
        match self.failures(&words).into_iter().min().and_then(|word| Some((word, self.said(word)?))) {
            Some((word, said)) => format!(
                "{word:#x}, '{}', which reads [{}] and writes [{}]",
                said.text, said.reads, said.writes
            ),
            None => self.form.mnemonic.into(),
        }
    }

    /// The rows of marked registers that start at an atom's.
    fn observed(&self, atom: usize, word: u128) -> Option<Access> {
        let (said, (file, number)) = (self.said(word)?, register(&self.form.atoms[atom])?);
        let first = number.get(word) as u8;
        let count = |set: RegisterSet| {
            let row = (first..u8::MAX).take_while(|&number| set.contains(file, number)).count() as u8;
            let continues_a_row = first != 0 && set.contains(file, first - 1);
            if file.is_predicate() {
                row.min(1)
            } else if continues_a_row {
                0
            } else {
                row
            }
        };
        Some(Access { reads: count(said.reads), writes: count(said.writes) })
    }

    fn learn(&mut self, arch: u32, tests: Vec<u128>) -> Option<()> {
        self.form.atoms.retain(|atom| atom.lead.is_some());
        let (mut bases, mut relevant) = (vec![self.base], vec![0; self.form.atoms.len()]);
        let mut tests = tests;
        for _ in 0..ROUNDS {
            self.find_relevant(&bases, &mut relevant);
            self.tabulate(&relevant)?;
            bases = self.failures(&tests);
            let Some(&failing) = bases.first() else { return self.said(self.base).map(drop) };
            let unshown = BODY & !sample::shown_bits(&self.form);
            let plain = |word| Pattern::of(self.base, unshown).apply(word);
            let (is_plain, first) = (plain(failing) == failing, plain(failing));
            bases = bases.into_iter().take(2).map(plain).collect();
            if let Some(number) = (!is_plain).then(|| self.hidden(arch, first)).flatten() {
                self.form.atoms.push(Atom { number: Some(number), ..Atom::default() });
                relevant.push(0);
                self.base = spread(&self.form);
                (bases, tests) = (vec![self.base], Vec::new());
            }
            tests.extend(self.tests());
        }
        None
    }

    /// Adds to each atom the fields that change its registers in one of `bases`.
    fn find_relevant(&mut self, bases: &[u128], relevant: &mut [u128]) {
        let mut trials = Vec::new();
        for (field, &base) in
            self.fields().iter().flat_map(|field| bases.iter().map(move |base| (field, base)))
        {
            let all = (0..1 << field.width())
                .map(|value| field.holding(value).apply(base))
                .filter(|&word| self.form.matches(word));
            let mut words: Vec<_> = all.collect();
            self.rng.shuffle(&mut words);
            words.sort_by_key(|word| (word ^ base).count_ones());
            trials.extend(words.into_iter().take(16).map(|word| {
                (if field.width() <= SMALL_FIELD { field.mask() } else { word ^ base }, base, word)
            }));
        }
        self.look_at(trials.iter().map(|&(.., word)| word).chain(bases.iter().copied()).collect::<Vec<_>>());
        for (atom, relevant) in relevant.iter_mut().enumerate() {
            let changes = |&&(_, base, word): &&(u128, u128, u128)| {
                self.observed(atom, base).zip(self.observed(atom, word)).is_some_and(|(old, new)| old != new)
            };
            *relevant = trials.iter().filter(changes).fold(*relevant, |bits, (field, ..)| bits | field);
        }
    }

    /// Tries out all values of each atom's relevant bits.
    fn tabulate(&mut self, relevant: &[u128]) -> Option<()> {
        let free = self.free_bits();
        let mut words: Vec<Vec<u128>> = Vec::new();
        for &bits in relevant {
            let field = Some(Field::new(places(bits))).filter(|field| field.width() <= MOST_BITS)?;
            // The other selectors change only where the form's conditions demand it.
            let complete = |word: u128| {
                if self.form.matches(word) {
                    word
                } else {
                    sample::reselect(&self.form, word, free & !bits, &mut Rng::with_seed(0))
                }
            };
            words.push(
                (0..1 << field.width())
                    .map(|value| complete(field.holding(value).apply(self.base)))
                    .collect(),
            );
        }
        self.look_at(words.concat());
        for (atom, words) in words.into_iter().enumerate() {
            // Where nvdisasm refuses the word, any other with the same bits serves.
            let alike = |word: u128| {
                self.seen
                    .keys()
                    .filter(|&other| (other ^ word) & relevant[atom] == 0 && self.said(*other).is_some())
                    .min()
                    .copied()
            };
            let options = words
                .into_iter()
                .map(|word| self.observed(atom, word).or_else(|| self.observed(atom, alike(word)?)))
                .collect();
            self.form.atoms[atom].access =
                register(&self.form.atoms[atom]).map(|_| kept(choice(relevant[atom], options)));
        }
        Some(())
    }

    /// The field of a register that the text does not show. It is zero in `word`.
    fn hidden(&mut self, arch: u32, word: u128) -> Option<Number> {
        let unshown = places(BODY & !sample::shown_bits(&self.form));
        self.look_at(unshown.clone().map(|place| word ^ 1 << place));
        let weight = |place: u8| {
            let (said, [reads, writes]) = (self.said(word ^ 1 << place)?, self.predicted(word));
            let unexplained = said.reads.union(said.writes).without(reads.union(writes));
            let (file, first) =
                File::ALL.into_iter().find_map(|file| Some((file, unexplained.of(file).next()?)))?;
            first.is_power_of_two().then(|| (file, place - first.ilog2() as u8, place))
        };
        // The highest bit tells where the field starts.
        let (file, start, last) = unshown.filter_map(weight).last()?;
        let kind = Kind::Register(file, constant_register(file, arch));
        Some(Number {
            kind,
            field: Field::new(start..=last),
            shift: 0,
            is_signed: false,
            is_inverted: false,
            bias: 0,
        })
    }
}
