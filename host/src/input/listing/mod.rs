//! Reads a listing: functions with their labels and instructions, as `disasm` prints them and people edit them.

mod statement;

pub use statement::{Encoded, Name, Statement};

use crate::base::diagnostics::{Descriptor, Diagnostic, catalogue};

const SECTION_PREFIX: &str = ".text.";

/// What is wrong at one place of a listing.
pub struct Problem {
    pub kind: &'static Descriptor,
    /// From 1.
    pub line: usize,
    /// In characters, from 0.
    pub column: Option<usize>,
    pub text: String,
    pub notes: Vec<String>,
}

impl Problem {
    pub fn new(line: usize, text: impl Into<String>) -> Self {
        Self { kind: &catalogue::BAD_LISTING, line, column: None, text: text.into(), notes: Vec::new() }
    }

    pub fn at(self, column: usize) -> Self {
        Self { column: Some(column), ..self }
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }
}

/// Messages that show each problem in its line of `text`.
pub fn explain(name: &str, text: &str, mut problems: Vec<Problem>) -> Vec<Diagnostic> {
    problems.sort_by_key(|problem| problem.line);
    let lines: Vec<_> = lines(text).collect();
    let explain = |problem: Problem| {
        let Problem { kind, line, column, text, notes } = problem;
        let shown = lines.get(line - 1).copied().unwrap_or_default().replace('\t', " ");
        let indent = shown.len() - shown.trim_start_matches(' ').len();
        let place = column.map_or(format!("{name}:{line}"), |column| format!("{name}:{line}:{}", column + 1));
        let caret = column.map(|column| format!("{:>1$}", '^', column.saturating_sub(indent) + 1));
        kind.with(format!("{place}: {text}")).note(shown[indent..].trim_end()).notes(caret).notes(notes)
    };
    problems.into_iter().map(explain).collect()
}

pub struct Label {
    pub name: String,
    pub line: usize,
    /// The instruction that follows it.
    pub index: usize,
}

/// One function's text.
#[derive(Default)]
pub struct Body {
    /// Empty for what comes before the first `.section`.
    pub name: String,
    pub line: usize,
    pub statements: Vec<Statement>,
    pub labels: Vec<Label>,
}

#[derive(Default)]
pub struct Listing {
    /// What each `.target` names, with its line.
    pub targets: Vec<(String, usize)>,
    /// The lines before the first `.section`.
    pub loose: Body,
    pub functions: Vec<Body>,
}

/// Any of the three kinds of line end will do.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

pub fn parse(text: &str) -> Result<Listing, Vec<Problem>> {
    let (mut listing, mut problems) = (Listing::default(), Vec::new());
    let mut open_comment = None;
    for (number, line) in (1..).zip(lines(text)) {
        let address = address(line).filter(|_| open_comment.is_none());
        let code = without_comments(line, number, &mut open_comment);
        if let Err(problem) =
            check_characters(&code, number).and_then(|()| listing.add(&code, number, address))
        {
            problems.push(problem);
        }
    }
    problems.extend(open_comment.map(|line| Problem::new(line, "this comment has no end")));
    if problems.is_empty() { Ok(listing) } else { Err(problems) }
}

/// From a comment such as `/*0040*/` at the start.
fn address(line: &str) -> Option<u64> {
    let (digits, _) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    u64::from_str_radix(digits, 16).ok()
}

/// Comments become spaces, so that columns stay. `open` has the line of a comment that has not ended.
fn without_comments(mut rest: &str, number: usize, open: &mut Option<usize>) -> String {
    let mut code = String::with_capacity(rest.len());
    while let Some(character) = rest.chars().next() {
        if open.is_none() && (rest.starts_with("//") || character == '#') {
            break;
        }
        if let Some(after) = rest.strip_prefix(if open.is_some() { "*/" } else { "/*" }) {
            *open = open.xor(Some(number));
            code.push_str("  ");
            rest = after;
        } else {
            code.push(if open.is_some() || character == '\t' { ' ' } else { character });
            rest = &rest[character.len_utf8()..];
        }
    }
    code
}

fn check_characters(code: &str, number: usize) -> Result<(), Problem> {
    let is_odd = |character: char| character != ' ' && !character.is_ascii_graphic();
    let Some((column, character)) = code.chars().enumerate().find(|&(_, character)| is_odd(character)) else {
        return Ok(());
    };
    let other = ("a character outside ASCII", "only comments may have those");
    let (name, cure) = crate::base::text::look_alike(character).unwrap_or(other);
    Err(Problem::new(number, format!("this is {name} (U+{:04X})", u32::from(character)))
        .at(column)
        .note(cure))
}

fn strip_prefix_in_any_case<'t>(text: &'t str, prefix: &str) -> Option<&'t str> {
    text.get(..prefix.len()).filter(|start| start.eq_ignore_ascii_case(prefix)).map(|_| &text[prefix.len()..])
}

impl Listing {
    /// `code` is ASCII.
    fn add(&mut self, code: &str, number: usize, address: Option<u64>) -> Result<(), Problem> {
        let mut rest = code.trim_start();
        let body = self.functions.last_mut().unwrap_or(&mut self.loose);
        while let Some((name, after)) = rest.split_once(':')
            && !name.trim_end().contains([' ', ';', '['])
        {
            let name = name.trim_end();
            if name.is_empty() {
                return Err(Problem::new(number, "this label has no name"));
            }
            body.labels.push(Label { name: name.into(), line: number, index: body.statements.len() });
            rest = after.trim_start();
        }
        let column = code.len() - rest.len();
        let (word, argument) = rest.split_once(' ').unwrap_or((rest, ""));
        match &*word.to_ascii_lowercase() {
            "" => {}
            ".target" => self.targets.push((argument.trim().to_ascii_lowercase(), number)),
            ".section" => {
                let section = argument.split(',').next().unwrap_or_default().trim();
                let Some(name) = strip_prefix_in_any_case(section, SECTION_PREFIX) else {
                    let text =
                        format!("only code can be assembled, and its sections start with {SECTION_PREFIX}");
                    return Err(Problem::new(number, text));
                };
                self.functions.push(Body { name: name.into(), line: number, ..Body::default() });
            }
            directive if directive.starts_with('.') && directive != ".word" => {
                let problem =
                    Problem::new(number, format!("'{word}' is neither a label nor a known directive"));
                return Err(problem
                    .at(column)
                    .note("a label ends with ':', and the directives are .target, .section and .word"));
            }
            _ => body.statements.push(Statement::parse(rest, number, column, address)?),
        }
        Ok(())
    }
}
