//! The PTX that a cubin embeds for debuggers and profilers. A NUL ends each of its lines.

use foldhash::{HashMap, HashSet};

const LINE_END: u8 = 0;
const LINKAGES: [&[u8]; 4] = [b".visible", b".weak", b".extern", b".common"];

/// What of one module is in the output.
#[derive(Default)]
pub struct Needs<'l> {
    pub functions: HashSet<&'l [u8]>,
    pub variables: HashSet<&'l [u8]>,
    /// For each section of PTX, the lines that rows name.
    pub lines: HashMap<&'l [u8], Vec<u64>>,
}

enum Kind {
    Function,
    /// A function without a body, or an external variable.
    Declaration,
    Variable,
}

/// Empties the lines of all that is not needed. `lines` is sorted, and `mentioned` has the names that live code and data
/// refer to. `None` if the text cannot be followed.
pub fn strip(
    text: &[u8],
    needs: &[&Needs<'_>],
    mentioned: &HashSet<&[u8]>,
    lines: &[u64],
) -> Option<Vec<u8>> {
    let (mut kept, mut copied) = (Vec::new(), 0);
    let mut tokens = Tokens { text, at: 0, line: 1 };
    let mut depth = 0_usize;
    while let Some(token) = tokens.next() {
        match token {
            b"{" => depth += 1,
            b"}" => depth = depth.checked_sub(1)?,
            _ if depth == 0 => {
                let (start, first_line) = (tokens.at - token.len(), tokens.line);
                let directive = if LINKAGES.contains(&token) { tokens.next()? } else { token };
                let (kind, names) = match directive {
                    b".func" | b".entry" => tokens.function()?,
                    b".global" | b".const" if token == b".extern" => (Kind::Declaration, tokens.variables()?),
                    b".global" | b".const" => (Kind::Variable, tokens.variables()?),
                    _ => continue,
                };
                let is_needed = |name: &&[u8]| {
                    let is_live = needs
                        .iter()
                        .any(|needs| needs.functions.contains(name) || needs.variables.contains(name));
                    is_live || !matches!(kind, Kind::Function) && mentioned.contains(name)
                };
                // ptxas may have inlined a function that has no code of its own any more.
                let next_named = lines.get(lines.partition_point(|&line| line < first_line));
                if !names.iter().any(is_needed) && next_named.is_none_or(|&line| line > tokens.line) {
                    kept.extend(&text[copied..start]);
                    kept.resize(kept.len() + (tokens.line - first_line) as usize, LINE_END);
                    copied = tokens.at;
                }
            }
            _ => {}
        }
    }
    kept.extend(&text[copied..]);
    (depth == 0).then_some(kept)
}

/// Words, strings and single marks, without comments.
struct Tokens<'t> {
    text: &'t [u8],
    at: usize,
    /// That of the last token.
    line: u64,
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.')
}

fn is_name(token: &[u8]) -> bool {
    is_in_word(token[0]) && token[0] != b'.' && !token[0].is_ascii_digit()
}

impl<'t> Tokens<'t> {
    fn next(&mut self) -> Option<&'t [u8]> {
        loop {
            let rest = &self.text[self.at..];
            let until = |skipped: usize, ends: fn(u8) -> bool| {
                rest[skipped..].iter().position(|&byte| ends(byte)).map_or(rest.len(), |end| skipped + end)
            };
            let (length, is_token) = match rest {
                [] => return None,
                [b'/', b'/', ..] => (until(2, |byte| byte == LINE_END), false),
                [b'/', b'*', body @ ..] => {
                    (body.windows(2).position(|pair| pair == b"*/")? + b"/**/".len(), false)
                }
                [b'"', ..] => {
                    let end = until(1, |byte| matches!(byte, b'"' | LINE_END));
                    (end + usize::from(rest.get(end) == Some(&b'"')), true)
                }
                [first, ..] if is_in_word(*first) => (until(1, |byte| !is_in_word(byte)), true),
                [first, ..] => (1, *first != LINE_END && !first.is_ascii_whitespace()),
            };
            self.at += length;
            if is_token {
                return Some(&rest[..length]);
            }
            self.line += rest[..length].iter().filter(|&&byte| byte == LINE_END).count() as u64;
        }
    }

    /// Goes past the bracket that closes one which has just opened.
    fn skip_to_end_of(&mut self, opening: &[u8], closing: &[u8]) -> Option<()> {
        let mut depth = 1_usize;
        while depth != 0 {
            let token = self.next()?;
            depth = depth + usize::from(token == opening) - usize::from(token == closing);
        }
        Some(())
    }

    /// Reads from after `.func` or `.entry` to the end of the function.
    fn function(&mut self) -> Option<(Kind, Vec<&'t [u8]>)> {
        let mut names = Vec::new();
        loop {
            match self.next()? {
                b"(" => self.skip_to_end_of(b"(", b")")?,
                // Its semicolon does not end the function.
                b".pragma" => while self.next()? != b";" {},
                b";" => return Some((Kind::Declaration, names)),
                b"{" => return self.skip_to_end_of(b"{", b"}").map(|()| (Kind::Function, names)),
                token if is_name(token) => names.push(token),
                _ => {}
            }
        }
    }

    /// Reads from after the memory space to the semicolon, and gives the names that are declared.
    fn variables(&mut self) -> Option<Vec<&'t [u8]>> {
        let (mut names, mut is_in_value) = (Vec::new(), false);
        loop {
            match self.next()? {
                b"(" => self.skip_to_end_of(b"(", b")")?,
                b"{" => self.skip_to_end_of(b"{", b"}")?,
                b"=" => is_in_value = true,
                b"," => is_in_value = false,
                b";" => return Some(names),
                token if is_name(token) && !is_in_value => names.push(token),
                _ => {}
            }
        }
    }
}
