//! Splits an instruction's text at its delimiters.

use crate::File;

/// A number as the text gives it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[allow(missing_docs)]
pub enum Value<'t> {
    /// Without a number for the file's constant register.
    Register(File, Option<u8>),
    Integer(i128),
    /// A decimal number.
    Float(&'t str),
}

/// The text of one [`Atom`](crate::form::Atom). Without a value, all but the prefix is suffix.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[allow(missing_docs)]
pub struct Piece<'t> {
    pub lead: &'static str,
    pub prefix: &'t str,
    pub value: Option<Value<'t>>,
    pub suffix: &'t str,
}

/// One instruction.
#[derive(Clone, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub struct Line<'t> {
    pub guard: Option<Piece<'t>>,
    pub mnemonic: &'t str,
    /// The first holds the modifiers.
    pub pieces: Vec<Piece<'t>>,
}

/// The text with single spaces, one after each comma between operands, and no semicolon.
pub fn tidy(text: &str) -> String {
    let mut tidy = String::with_capacity(text.len());
    let mut is_in_braces = false;
    for character in text.trim().trim_end_matches(';').trim_end().chars() {
        is_in_braces = character == '{' || is_in_braces && character != '}';
        match character {
            ',' if !is_in_braces => {
                tidy.truncate(tidy.trim_end().len());
                tidy.push_str(", ");
            }
            space if space.is_whitespace() => {
                if !tidy.ends_with(' ') {
                    tidy.push(' ');
                }
            }
            other => tidy.push(other),
        }
    }
    tidy
}

/// One spelling for all the ways in which an instruction may be typed: [`tidy`], in upper case apart from `0x`, and
/// without spaces in an address.
pub fn canonical(text: &str) -> String {
    let mut canonical = String::with_capacity(text.len());
    let mut depth = 0;
    for character in tidy(text).chars() {
        match character {
            ' ' if depth > 0 || canonical.ends_with(['@', '!', '-', '~']) => continue,
            // nvdisasm writes `[R2+-0x8]`.
            '-' if depth > 0 && !canonical.ends_with(['[', '+']) => canonical.push('+'),
            _ => {}
        }
        depth += i32::from(character == '[') - i32::from(character == ']');
        let is_radix = matches!(character, 'x' | 'X') && ends_with_lone_zero(&canonical);
        canonical.push(if is_radix { 'x' } else { character.to_ascii_uppercase() });
    }
    canonical
}

/// Whether the text ends in a zero that starts a number, and not in one within a name.
fn ends_with_lone_zero(text: &str) -> bool {
    text.strip_suffix('0').is_some_and(|before| !before.ends_with(|last: char| last.is_ascii_alphanumeric()))
}

/// Splits a prefix or suffix into signs and modifiers, such as `|` and `.reuse`.
pub fn marks(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let end = match first {
            '-' | '~' | '!' | '|' => 1,
            _ => text[first.len_utf8()..].find(['.', '|']).map_or(text.len(), |at| at + first.len_utf8()),
        };
        let mark;
        (mark, text) = text.split_at(end);
        Some(mark)
    })
}

/// `text` must be [`tidy`].
pub fn split(text: &str) -> Line<'_> {
    let (guard, text) = match text.strip_prefix('@').and_then(|rest| rest.split_once(' ')) {
        Some((guard, rest)) => (Some(piece("", guard)), rest),
        None => (None, text),
    };
    let (head, mut rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
    let (mnemonic, suffix) = head.split_at(head.find('.').unwrap_or(head.len()));
    let (mut pieces, mut depth) = (vec![Piece { lead: "", prefix: "", value: None, suffix }], 0);
    while let Some(lead) = [", ", " ", "[", "]", "+"].into_iter().find(|lead| rest.starts_with(lead)) {
        rest = &rest[lead.len()..];
        depth += i32::from(lead == "[") - i32::from(lead == "]");
        let ends = |(at, byte): (usize, u8)| {
            matches!(byte, b' ' | b'[' | b']')
                || byte == b'+' && depth > 0
                || byte == b',' && rest[at..].starts_with(", ")
        };
        let chunk;
        (chunk, rest) = rest.split_at(rest.bytes().enumerate().position(ends).unwrap_or(rest.len()));
        pieces.push(piece(lead, chunk));
    }
    Line { guard, mnemonic, pieces }
}

fn piece<'t>(lead: &'static str, text: &'t str) -> Piece<'t> {
    let signs = text.len() - text.trim_start_matches(['-', '~', '!', '|']).len();
    let at = |start: usize| {
        let (value, suffix) = value(&text[start..])?;
        (suffix.is_empty() || suffix.starts_with(['.', '|'])).then_some(Piece {
            lead,
            prefix: &text[..start],
            value: Some(value),
            suffix,
        })
    };
    // A minus sign belongs to a number that follows it.
    let negative = text[..signs].ends_with('-').then(|| at(signs - 1)).flatten();
    negative.or_else(|| at(signs)).unwrap_or(Piece {
        lead,
        prefix: &text[..signs],
        value: None,
        suffix: &text[signs..],
    })
}

fn span(text: &str, radix: u32) -> usize {
    text.find(|digit: char| !digit.is_digit(radix)).unwrap_or(text.len())
}

/// The value that `text` starts with, and the rest.
fn value(text: &str) -> Option<(Value<'_>, &str)> {
    if let Some((file, rest)) =
        File::ALL.into_iter().find_map(|file| Some((file, text.strip_prefix(file.letters())?)))
    {
        let (digits, after) = rest.split_at(span(rest, 10));
        return match rest.strip_prefix(file.constant_letter()) {
            Some(after) => Some((Value::Register(file, None), after)),
            None => Some((Value::Register(file, Some(digits.parse().ok()?)), after)),
        };
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if let Some(rest) = unsigned.strip_prefix("0x") {
        let (digits, after) = rest.split_at(span(rest, 16));
        let magnitude = i128::from(u64::from_str_radix(digits, 16).ok()?);
        return Some((Value::Integer(if text.starts_with('-') { -magnitude } else { magnitude }), after));
    }
    fn past_digits(text: &str) -> Option<&str> {
        Some(&text[span(text, 10)..]).filter(|rest| rest.len() < text.len())
    }
    let decimal = || {
        let rest = past_digits(unsigned)?;
        let rest = rest.strip_prefix('.').and_then(past_digits).unwrap_or(rest);
        Some(
            rest.strip_prefix(['e', 'E'])
                .and_then(|power| past_digits(power.trim_start_matches(['+', '-'])))
                .unwrap_or(rest),
        )
    };
    let rest =
        ["INF", "QNAN", "SNAN"].into_iter().find_map(|name| unsigned.strip_prefix(name)).or_else(decimal)?;
    Some((Value::Float(&text[..text.len() - rest.len()]), rest))
}
