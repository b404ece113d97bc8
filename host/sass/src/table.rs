//! The text of `forms.txt`. Its head describes the format.

use std::collections::HashMap;
use std::fmt::Write;

use crate::File;
use crate::bits::{Field, Pattern};
use crate::form::{Access, Atom, Choice, Form, Kind, Number, Text};

/// The tables that this crate was built with.
pub const BUILT_IN: &str = include_str!("../forms.txt");

const HEAD: &str = "\
# Written by warpld-sass-probe; see docs/sass.md. Columns are separated by tabs.
#
# A choice:  =NAME FIELD OPTION...  A field is runs of bits, START:WIDTH, the least significant first.
#            Options are text (t), conditions (c), or how many registers are read/written (a).
# A form:    ARCHITECTURES MNEMONIC GUARD MASK EXAMPLE CONDITIONS ATOM...  A * marks an example from a compiler.
# An atom:   DELIMITER;PREFIX;NUMBER;SUFFIX;OMITTED;ACCESS  The delimiter ? hides it, and _ is a space.
# A number:  KIND FIELD, and any of <SHIFT, signed, inverted, +BIAS.
";
const DELIMITERS: [(Option<&str>, &str); 7] = [
    (None, "?"),
    (Some(""), ""),
    (Some(" "), "_"),
    (Some(", "), ","),
    (Some("["), "["),
    (Some("]"), "]"),
    (Some("+"), "+"),
];

/// A form, with the numbers of the architectures that have it.
pub type Entry = (Vec<u32>, Form);

/// The architectures that `table` describes.
pub fn architectures(table: &str) -> impl Iterator<Item = u32> {
    let line = table.lines().find_map(|line| line.strip_prefix("architectures\t"));
    line.unwrap_or_default().split(',').filter_map(|number| number.parse().ok())
}

/// The forms of one architecture, or of all. `None` if the text is damaged.
pub fn read(table: &'static str, only: Option<u32>) -> Option<Vec<Entry>> {
    let (mut reader, mut entries) = (Reader::default(), Vec::new());
    for line in table.lines().filter(|line| !line.starts_with(['#', 'a'])) {
        let (first, rest) = line.split_once('\t')?;
        if let Some(name) = first.strip_prefix('=') {
            reader.lines.insert(name, rest);
            continue;
        }
        let architectures: Vec<u32> =
            first.split(',').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        if only.is_none_or(|only| architectures.contains(&only)) {
            entries.push((architectures, reader.form(rest)?));
        }
    }
    Some(entries)
}

/// Choices are shared by many forms and live as long as the process.
type Shared<T> = HashMap<&'static str, &'static Choice<T>>;

#[derive(Default)]
struct Reader {
    lines: HashMap<&'static str, &'static str>,
    texts: Shared<&'static str>,
    conditions: Shared<bool>,
    accesses: Shared<Access>,
}

fn read_choices<T>(
    names: &'static str,
    lines: &HashMap<&'static str, &'static str>,
    known: &mut Shared<T>,
    option: fn(&'static str) -> Option<T>,
) -> Option<Vec<&'static Choice<T>>> {
    let read = |name| {
        if !known.contains_key(name) {
            let mut columns = lines.get(name)?.split('\t');
            let (field, options) =
                (read_field(columns.next()?)?, columns.map(option).collect::<Option<Vec<_>>>()?);
            known.insert(
                name,
                Box::leak(Box::new(
                    (options.len() == 1 << field.width()).then_some(Choice { field, options })?,
                )),
            );
        }
        known.get(name).copied()
    };
    names.split_terminator(' ').map(read).collect()
}

fn read_field(text: &str) -> Option<Field> {
    let run = |run: &str| {
        run.split_once(':').and_then(|(start, width)| Some((start.parse().ok()?, width.parse().ok()?)))
    };
    Some(Field { runs: text.split_terminator(',').map(run).collect::<Option<_>>()? })
}

fn hex(text: &str) -> Option<u128> {
    u128::from_str_radix(text, 16).ok()
}

fn read_number(text: &str) -> Option<Number> {
    let mut words = text.split(' ');
    let name = words.next()?;
    let (letters, digits) =
        name.split_at(name.find(|digit: char| digit.is_ascii_digit()).unwrap_or(name.len()));
    let kind = match letters {
        "integer" => Kind::Integer,
        "target" => Kind::Target,
        "float" => Kind::Float(digits.parse().ok()?),
        _ => Kind::Register(read_file(letters)?, digits.parse().ok()?),
    };
    let mut number = Number {
        kind,
        field: read_field(words.next()?)?,
        shift: 0,
        is_signed: false,
        is_inverted: false,
        bias: 0,
    };
    for word in words {
        match word.split_at_checked(1)? {
            ("<", shift) => number.shift = shift.parse().ok()?,
            ("s", _) => number.is_signed = true,
            ("i", _) => number.is_inverted = true,
            _ => number.bias = word.parse().ok()?,
        }
    }
    Some(number)
}

fn read_file(letters: &str) -> Option<File> {
    File::ALL.into_iter().find(|file| file.letters() == letters)
}

impl Reader {
    fn form(&mut self, line: &'static str) -> Option<Form> {
        let mut columns = line.split('\t');
        let (mnemonic, guard, mask, example) =
            (columns.next()?, columns.next()?, columns.next()?, columns.next()?);
        Some(Form {
            mnemonic,
            class: crate::Class::of(mnemonic),
            guard: read_file(guard),
            mask: hex(mask)?,
            example: hex(example.trim_end_matches('*'))?,
            is_attested: example.ends_with('*'),
            conditions: read_choices(columns.next()?, &self.lines, &mut self.conditions, |text| {
                Some(text == "1")
            })?,
            atoms: columns.map(|atom| self.atom(atom)).collect::<Option<_>>()?,
        })
    }

    fn atom(&mut self, text: &'static str) -> Option<Atom> {
        let mut parts = text.split(';');
        let [lead, prefix, number, suffix, omitted, access] =
            [(); 6].map(|()| parts.next().unwrap_or_default());
        let counts = |text: &str| {
            text.split_once('/').and_then(|(reads, writes)| {
                Some(Access { reads: reads.parse().ok()?, writes: writes.parse().ok()? })
            })
        };
        Some(Atom {
            lead: DELIMITERS.into_iter().find(|&(_, sign)| sign == lead)?.0,
            prefix: read_choices(prefix, &self.lines, &mut self.texts, Some)?,
            number: if number.is_empty() { None } else { Some(read_number(number)?) },
            suffix: read_choices(suffix, &self.lines, &mut self.texts, Some)?,
            omitted: omitted
                .split_once('=')
                .and_then(|(field, value)| Some(read_field(field)?.holding(hex(value)? as u64))),
            access: read_choices(access, &self.lines, &mut self.accesses, counts)?.pop(),
        })
    }
}

/// The inverse of [`read`].
pub fn write(entries: &[Entry]) -> String {
    let list = |numbers: &[u32]| numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    let mut writer = Writer::default();
    let forms: String =
        entries.iter().map(|(numbers, form)| format!("{}\t{}\n", list(numbers), writer.form(form))).collect();
    let all: std::collections::BTreeSet<_> =
        entries.iter().flat_map(|(numbers, _)| numbers).copied().collect();
    format!("{HEAD}architectures\t{}\n{}{forms}", list(&Vec::from_iter(all)), writer.choices)
}

#[derive(Default)]
struct Writer {
    names: HashMap<(char, String), usize>,
    choices: String,
}

fn write_field(field: &Field) -> String {
    field.runs.iter().map(|(start, width)| format!("{start}:{width}")).collect::<Vec<_>>().join(",")
}

fn write_number(number: &Number) -> String {
    let kind = match number.kind {
        Kind::Register(file, constant) => format!("{}{constant}", file.letters()),
        Kind::Integer => "integer".into(),
        Kind::Target => "target".into(),
        Kind::Float(exponent) => format!("float{exponent}"),
    };
    let extras = [
        (number.shift != 0).then(|| format!(" <{}", number.shift)),
        number.is_signed.then(|| " signed".into()),
        number.is_inverted.then(|| " inverted".into()),
        (number.bias != 0).then(|| format!(" {:+}", number.bias)),
    ];
    format!("{kind} {}{}", write_field(&number.field), extras.into_iter().flatten().collect::<String>())
}

impl Writer {
    fn choices<T>(&mut self, letter: char, choices: &[&Choice<T>], option: fn(&T) -> String) -> String {
        let name = |choice: &&Choice<T>| {
            let line = choice
                .options
                .iter()
                .fold(write_field(&choice.field), |line, each| line + "\t" + &option(each));
            let next = self.names.len();
            let number = self.names.entry((letter, line)).or_insert_with_key(|(_, line)| {
                let _ = writeln!(self.choices, "={letter}{next}\t{line}");
                next
            });
            format!("{letter}{number}")
        };
        choices.iter().map(name).collect::<Vec<_>>().join(" ")
    }

    fn text(&mut self, text: &Text) -> String {
        self.choices('t', text, |option| (*option).into())
    }

    fn form(&mut self, form: &Form) -> String {
        let conditions = self.choices('c', &form.conditions, |&holds| u8::from(holds).to_string());
        let (guard, mark) = (form.guard.map_or("", File::letters), if form.is_attested { "*" } else { "" });
        let head =
            format!("{}\t{guard}\t{:x}\t{:x}{mark}\t{conditions}", form.mnemonic, form.mask, form.example);
        form.atoms.iter().fold(head, |line, atom| line + "\t" + self.atom(atom).trim_end_matches(';'))
    }

    fn atom(&mut self, atom: &Atom) -> String {
        let omitted = |Pattern { mask, bits }| {
            let field = Field::new(crate::bits::places(mask));
            format!("{}={:x}", write_field(&field), field.get(bits))
        };
        [
            DELIMITERS.into_iter().find(|&(lead, _)| lead == atom.lead).unwrap_or_default().1.into(),
            self.text(&atom.prefix),
            atom.number.as_ref().map(write_number).unwrap_or_default(),
            self.text(&atom.suffix),
            atom.omitted.map(omitted).unwrap_or_default(),
            self.choices('a', atom.access.as_slice(), |access| format!("{}/{}", access.reads, access.writes)),
        ]
        .join(";")
    }
}
