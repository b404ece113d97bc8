//! Files of arguments: words separated by white space, with quotes and backslashes to keep it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use crate::base::diagnostics::{Diagnostic, catalogue, cause};

pub fn read(path: &Path) -> Result<Vec<OsString>, Diagnostic> {
    let problem = |verb: &str| {
        catalogue::BAD_OPTION.with(format!("Could not {verb} options file '{}'", path.display()))
    };
    let bytes = crate::base::text::read_bytes(path).map_err(|error| problem("open").note(cause(&error)))?;
    split(&bytes).map_err(|cause| problem("read").note(cause))
}

/// The arguments in `WARPLD_FLAGS`, for builds whose link line cannot be edited.
pub fn from_environment() -> Result<Vec<OsString>, Diagnostic> {
    let flags = std::env::var_os("WARPLD_FLAGS").unwrap_or_default().into_vec();
    split(&flags).map_err(|cause| catalogue::BAD_OPTION.with("Could not read WARPLD_FLAGS").note(cause))
}

/// The text of a file that gives these arguments.
pub fn join(words: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for word in words {
        for &byte in word.as_encoded_bytes() {
            text.extend((byte.is_ascii_whitespace() || b"\\\"".contains(&byte)).then_some(b'\\'));
            text.push(byte);
        }
        text.push(b'\n');
    }
    text
}

fn split(text: &[u8]) -> Result<Vec<OsString>, &'static str> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut is_quoted = false;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => word.get_or_insert_default().extend(bytes.next()),
            b'"' => {
                is_quoted = !is_quoted;
                word.get_or_insert_default();
            }
            _ if byte.is_ascii_whitespace() && !is_quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    if is_quoted {
        return Err("a double quote is never closed");
    }
    Ok(words.into_iter().chain(word).map(OsString::from_vec).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_keep_spaces() {
        let words = split(b" -o \"a b\".cubin\r\nc\\ d.o it's.o\n").unwrap();
        assert_eq!(words, ["-o", "a b.cubin", "c d.o", "it's.o"]);
        assert_eq!(split(&join(&words)).unwrap(), words);
        assert!(split(b"\"open").is_err());
    }
}
