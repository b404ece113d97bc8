//! One instruction of a listing.
//!
//! ```text
//! /*0040*/ @P0 LDG.E R0, [R2.64] (*desc=UR4*) ; {stall=2 stay write=0}
//! address  text                  hidden bits    control field
//! ```

use std::fmt::Write;
use std::ops::Range;

use sass::form::Kind;
use sass::{Control, Instruction, Isa};

use super::{Problem, strip_prefix_in_any_case};

const BACKQUOTE: &str = "`(";
/// What comes before each kind of name.
const NAME_STARTS: [&str; 3] = [BACKQUOTE, "32@lo(", "32@hi("];

#[derive(Default)]
pub struct Statement {
    pub line: usize,
    /// Where `text` starts.
    pub column: usize,
    pub address: Option<u64>,
    pub text: String,
    pub control: Option<Control>,
    /// The number of the uniform register that the text does not name.
    pub descriptor: Option<u8>,
    /// The bits that differ from what the text assembles to.
    pub flip: Option<u128>,
    /// The labels of an indirect jump's table.
    pub table: Option<Vec<String>>,
}

/// A label or a symbol's expression, which stands in place of a number.
pub struct Name<'t> {
    /// Of the whole, in the statement's text.
    pub range: Range<usize>,
    /// One of [`NAME_STARTS`].
    pub start: &'static str,
    /// What is in the parentheses.
    pub inner: &'t str,
}

impl Name<'_> {
    /// Whether it stands for a whole value, and not for half of an address.
    pub fn is_whole(&self) -> bool {
        self.start == BACKQUOTE
    }

    pub fn is_high_half(&self) -> bool {
        self.start == "32@hi("
    }
}

/// What a statement's text assembles to, with 0 for each name, and as if it lay at offset 0.
#[derive(Clone, Copy)]
pub struct Encoded {
    pub instruction: Instruction<'static>,
    /// Whether the text is a `.word`, which has every bit.
    pub is_raw: bool,
}

impl Statement {
    /// `code` is the rest of the line from `column` on, in ASCII and without comments.
    pub(super) fn parse(
        code: &str,
        line: usize,
        column: usize,
        address: Option<u64>,
    ) -> Result<Self, Problem> {
        let mut statement = Self { line, column, address, ..Self::default() };
        let problem = |at: usize, text: String| Problem::new(line, text).at(column + at);
        // The braces of a `DEPBAR` hold only numbers.
        let opens_control = |&(at, _): &(usize, _)| {
            code[at + 1..].trim_start().starts_with(|first: char| first.is_ascii_alphabetic())
        };
        let control_start = code.match_indices('{').find(opens_control).map(|(at, _)| at);
        let ends = [code.find(';'), code.find("(*"), control_start];
        let mut at = ends.into_iter().flatten().min().unwrap_or(code.len());
        statement.text = code[..at].trim_end().into();
        if statement.text.is_empty() {
            return Err(problem(0, "an instruction is missing here".into()));
        }
        while let Some(first) = code[at..].chars().next() {
            let (opening, closing) = match first {
                ' ' | ';' => {
                    at += 1;
                    continue;
                }
                '{' if statement.control.is_none() => ("{", "}"),
                '(' if code[at..].starts_with("(*") => ("(*", "*)"),
                _ => {
                    return Err(problem(
                        at,
                        "a line holds one instruction, and a comment starts with //".into(),
                    ));
                }
            };
            let Some((inside, _)) = code[at + opening.len()..].split_once(closing) else {
                return Err(problem(at, format!("this '{opening}' has no '{closing}'")));
            };
            let read = if first == '{' { Self::read_control } else { Self::read_remark };
            read(&mut statement, inside.trim()).map_err(|text| problem(at, text))?;
            at += opening.len() + inside.len() + closing.len();
        }
        Ok(statement)
    }

    fn read_control(&mut self, inside: &str) -> Result<(), String> {
        let mut control = Control::SLOW;
        for field in fields(inside) {
            if field.starts_with("flip=") {
                self.read_hidden(&field)?;
                continue;
            }
            control = control.with(&field).ok_or_else(|| {
                let limits = "a stall is at most 15 and a scoreboard at most 5";
                format!(
                    "'{field}' is not part of a control field like {{{}}}, where {limits}",
                    Control::EXAMPLE
                )
            })?;
        }
        self.control = Some(control);
        Ok(())
    }

    /// Those in quotes are nvdisasm's. Only a jump table says anything that the cubin does not.
    fn read_remark(&mut self, inside: &str) -> Result<(), String> {
        let Some(quoted) = inside.strip_prefix('"') else {
            return fields(inside).iter().try_for_each(|field| self.read_hidden(field));
        };
        if let Some(labels) = strip_prefix_in_any_case(quoted.trim_end_matches('"'), "BRANCH_TARGETS") {
            self.table = Some(labels.split(',').map(|label| label.trim().into()).collect());
        }
        Ok(())
    }

    fn read_hidden(&mut self, field: &str) -> Result<(), String> {
        let malformed = || format!("'{field}' is neither like desc=UR4 nor like flip=0x100");
        if let Some(number) = field.strip_prefix("desc=ur") {
            self.descriptor = Some(number.parse().map_err(|_| malformed())?);
        } else {
            let digits = field.strip_prefix("flip=0x").ok_or_else(malformed)?;
            self.flip = Some(u128::from_str_radix(digits, 16).map_err(|_| malformed())?);
        }
        Ok(())
    }

    pub fn problem(&self, text: impl Into<String>) -> Problem {
        Problem::new(self.line, text)
    }

    pub fn names(&self) -> Vec<Name<'_>> {
        let (text, mut names) = (&self.text, Vec::<Name<'_>>::new());
        for (open, _) in text.match_indices('(') {
            let (before, after) = text.split_at(open + 1);
            let is_start = |start: &&str| {
                before.len() >= start.len()
                    && before[before.len() - start.len()..].eq_ignore_ascii_case(start)
            };
            let mut depth = 1;
            let closes = |character| {
                depth += i32::from(character == '(') - i32::from(character == ')');
                depth == 0
            };
            if names.last().is_none_or(|last| last.range.end <= open)
                && let Some(start) = NAME_STARTS.into_iter().find(is_start)
                && let Some(length) = after.find(closes)
            {
                let range = before.len() - start.len()..before.len() + length + 1;
                names.push(Name { range, start, inner: after[..length].trim() });
            }
        }
        names
    }

    fn without_names(&self) -> String {
        let mut text = self.text.clone();
        for name in self.names().iter().rev() {
            text.replace_range(name.range.clone(), "0x0");
            // One name stands for both the bank and the offset.
            if let Some(open) = text[..name.range.start].rfind('[')
                && text[..open].ends_with(['c', 'C'])
                && let Some(length) = text[open..].find(']')
                && open + length > name.range.start
                && !text[open + length..].starts_with("][")
            {
                text.insert_str(open, "[0x0]");
            }
        }
        text
    }

    pub fn encode(&self, isa: &'static Isa) -> Result<Encoded, Problem> {
        let is_raw = self.text.starts_with('.');
        let mistake = match isa.encode(&self.without_names(), 0) {
            Ok(word) => return Ok(Encoded { instruction: isa.decode(word), is_raw }),
            Err(mistake) => mistake,
        };
        let mut problem = self.problem(mistake.text).at(self.column + self.start_of(mistake.operand));
        if !mistake.nearest.is_empty() {
            problem.notes.push("the nearest forms are:".into());
            problem.notes.extend(mistake.nearest.iter().map(|form| format!("  {form}")));
        }
        if self.text.to_ascii_lowercase().contains(".l_") && self.names().is_empty() {
            problem.notes.push("an operand names a label as in `(.L_0040)".into());
        }
        Err(problem)
    }

    /// Where an operand starts in the text, or the end of the text if it is missing.
    fn start_of(&self, operand: Option<usize>) -> usize {
        let text = &self.text;
        let after_space = |from: usize| text[from..].find(' ').map_or(text.len(), |length| from + length);
        let skip_spaces = |from: usize| text.len() - text[from..].trim_start().len();
        let mnemonic = if text.starts_with('@') { skip_spaces(after_space(0)) } else { 0 };
        match operand {
            None => mnemonic,
            Some(0) => skip_spaces(after_space(mnemonic)),
            Some(commas) => {
                text.match_indices(',').nth(commas - 1).map_or(text.len(), |(at, _)| skip_spaces(at + 1))
            }
        }
    }

    /// The word with its control field, if it has one, and its hidden bits. Its target is still to be set.
    pub fn word(&self, isa: &'static Isa, encoded: Encoded) -> Result<u128, Problem> {
        let mut word = encoded.instruction.word;
        if let Some(control) = self.control {
            word = control.apply(if control.stays || encoded.is_raw { word } else { word & !Control::REUSE });
        }
        if let Some(number) = self.descriptor {
            let field = encoded.instruction.hidden_descriptor();
            let field = field.ok_or_else(|| self.problem("this instruction has no hidden descriptor"))?;
            let bits = field.holding(number.into());
            word = bits.ok_or_else(|| self.problem(format!("there is no UR{number}")))?.apply(word);
        }
        let Some(flip) = self.flip else { return Ok(word) };
        // Of two forms with one meaning, only one may show a zero base.
        let shown = |word: u128| isa.decode(word & !Control::REUSE).text(0).replace("[RZ+", "[");
        let flipped = word ^ flip & !Control::MASK;
        if self.names().is_empty() && shown(flipped) != shown(word) {
            let text = format!("flip={flip:#x} would make this '{}'", shown(flipped));
            return Err(self
                .problem(text)
                .note("those bits were for the instruction that stood here, so delete them"));
        }
        Ok(flipped)
    }

    /// What has to follow `text` so that it gives `word` back, or `None` if nothing can. The host sets the target of
    /// a branch itself, unless a relocation does.
    pub fn hidden_bits(isa: &'static Isa, text: &str, word: u128, is_relocated: bool) -> Option<String> {
        let mut statement = Self { text: text.into(), control: Some(Control::of(word)), ..Self::default() };
        let encoded = statement.encode(isa).ok().filter(|_| text.is_ascii())?;
        let mut remark = String::new();
        if let Some(field) = encoded.instruction.hidden_descriptor() {
            statement.descriptor = Some(field.get(word) as u8);
            let _ = write!(remark, " desc=UR{}", field.get(word));
        }
        let target = encoded.instruction.number(Kind::Target).filter(|_| !is_relocated);
        if target.is_some() && target != isa.decode(word).number(Kind::Target) {
            return None;
        }
        let flip =
            (statement.word(isa, encoded).ok()? ^ word) & !target.map_or(0, |number| number.field.mask());
        if flip != 0 {
            statement.flip = Some(flip);
            statement.word(isa, encoded).ok()?;
            let _ = write!(remark, " flip={flip:#x}");
        }
        Some(if remark.is_empty() { remark } else { format!(" (*{}*)", remark.trim_start()) })
    }
}

/// Words in lower case, without the spaces that people put around `=` and `,`.
fn fields(text: &str) -> Vec<String> {
    let mut fields: Vec<String> = Vec::new();
    for word in text.to_ascii_lowercase().split_whitespace() {
        let is_number = word.starts_with(|first: char| first.is_ascii_digit());
        match fields.last_mut() {
            Some(last)
                if last.ends_with('=')
                    || word.starts_with(['=', ','])
                    || last.ends_with(',') && is_number =>
            {
                last.push_str(word)
            }
            _ => fields.push(word.into()),
        }
    }
    for field in &mut fields {
        field.truncate(field.trim_end_matches(',').len());
    }
    fields
}
