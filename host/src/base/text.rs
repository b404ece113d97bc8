//! Reads the text files that people write, however their editor saved them.

use std::io::{self, Read};
use std::path::Path;

/// Far more than any pipeline, knob or option file holds.
const MOST_BYTES: u64 = 256 << 20;

/// The contents without a byte-order mark, and as UTF-8 if they were UTF-16.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if std::fs::File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MOST_BYTES >> 20)));
    }
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units)
            .map(String::into_bytes)
            .map_err(|_| io::Error::other("it is not valid UTF-16"))
    };
    let text = match &bytes[..] {
        [0xef, 0xbb, 0xbf, rest @ ..] => rest.to_vec(),
        [0xff, 0xfe, rest @ ..] | rest @ [1..=0x7f, 0, _, 0, ..] => wide(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] | rest @ [0, 1..=0x7f, 0, ..] => wide(rest, u16::from_be_bytes)?,
        _ => bytes,
    };
    if text.contains(&0) { Err(io::Error::other("it is not a text file")) } else { Ok(text) }
}

pub fn read(path: &Path) -> io::Result<String> {
    String::from_utf8(read_bytes(path)?).map_err(|_| io::Error::other("it is neither UTF-8 nor UTF-16 text"))
}

/// Text from a web page or a word processor has characters that only look like the right ones. Returns what such a
/// one is, and what to do about it.
pub fn look_alike(character: char) -> Option<(&'static str, &'static str)> {
    Some(match character {
        ' ' => return None,
        '\u{a0}' | '\u{2007}' | '\u{202f}' => ("a no-break space", "type a plain space"),
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' | '\u{ad}' => {
            ("an invisible character", "delete it")
        }
        '\u{2010}'..='\u{2015}' | '\u{2212}' => ("a typographic dash", "type a plain -"),
        '\u{2018}'..='\u{201f}' => ("a typographic quotation mark", "type a plain one"),
        _ if character.is_whitespace() => ("an unusual space", "type a plain space"),
        _ if character.is_control() => ("a control character", "delete it"),
        _ => return None,
    })
}
