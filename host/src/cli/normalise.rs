//! Rewrites nvlink's option syntax as `--long=value`, which clap reads without ambiguity.
//!
//! nvlink takes one dash or two before any name, so clap would read `-lto` as `-l to`.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, Command};

use super::arguments::{UNSUPPORTED, Unsupported};
use super::{nvlink, options_file};
use crate::base::diagnostics::{Diagnostic, catalogue, text};

/// Far more than real builds use, and a stop for a file that includes itself.
const MAX_OPTIONS_FILE_DEPTH: usize = 15;
/// The options whose value may follow their letter directly.
const ATTACHED: &[u8] = b"lLm";

/// A command line with its options files expanded.
#[derive(Default)]
pub struct CommandLine {
    pub options: Vec<OsString>,
    /// Kept from clap, since there can be very many.
    pub inputs: Vec<PathBuf>,
    pub options_files: Vec<PathBuf>,
    pub warnings: Vec<Diagnostic>,
    /// The options of nvlink that warpld lacks, as they were typed.
    pub unsupported: Vec<(&'static Unsupported, Vec<OsString>)>,
    /// The value that each single-valued option was last given.
    values: HashMap<String, OsString>,
}

/// `more` follows `words`, but cannot supply the value of their last option.
pub fn normalise(
    command: &Command,
    words: impl Iterator<Item = OsString>,
    more: Vec<OsString>,
) -> Result<CommandLine, Diagnostic> {
    let mut line = CommandLine::default();
    line.read(command, &mut words.into_iter(), 0)?;
    line.read(command, &mut more.into_iter(), 0)?;
    Ok(line)
}

fn find<'c>(command: &'c Command, name: &[u8]) -> Option<&'c Arg> {
    command.get_arguments().find(|option| {
        let mut longs = option.get_long().into_iter().chain(option.get_all_aliases().into_iter().flatten());
        longs.any(|long| long.as_bytes() == name)
            || option.get_short().is_some_and(|short| name == [short as u8])
    })
}

/// The option that `word` names, and the value in the same word.
fn recognise<'c, 'w>(
    command: &'c Command,
    word: &'w [u8],
) -> Result<(&'c Arg, Option<&'w [u8]>), Diagnostic> {
    let (bare, has_two_dashes) = word.strip_prefix(b"--").map_or((&word[1..], false), |bare| (bare, true));
    let (name, value) = match memchr::memchr(b'=', bare) {
        Some(at) => (&bare[..at], Some(&bare[at + 1..])),
        None => (bare, None),
    };
    if let Some(option) = find(command, name) {
        return Ok((option, value));
    }
    let letter = bare.get(..1).filter(|letter| !has_two_dashes && ATTACHED.contains(&letter[0]));
    match letter.and_then(|letter| find(command, letter)) {
        Some(option) => Ok((option, Some(&bare[1..]))),
        None => {
            let problem = format!("Unknown option '{}{}'", if has_two_dashes { "-" } else { "" }, text(bare));
            let names = command.get_arguments().filter_map(Arg::get_long);
            let like = names.filter(|long| long.as_bytes().eq_ignore_ascii_case(name));
            Err(catalogue::BAD_OPTION
                .with(problem)
                .notes(like.map(|long| format!("letter case matters: it is --{long}"))))
        }
    }
}

/// The option of [`UNSUPPORTED`] that `word` names, and whether its value is the next word.
fn unsupported(word: &[u8]) -> Option<(&'static Unsupported, bool)> {
    let bare = word.strip_prefix(b"--").or(word.strip_prefix(b"-"))?;
    let name = bare.split(|&byte| byte == b'=').next()?;
    let option = UNSUPPORTED
        .iter()
        .find(|option| name == option.long.as_bytes() || name == option.short.as_bytes())?;
    Some((option, option.takes_value && name == bare))
}

/// The name and the value of one of [`CommandLine::options`].
pub fn split_option(option: &OsStr) -> (&str, &OsStr) {
    let mut parts = option.as_bytes()["--".len()..].splitn(2, |&byte| byte == b'=');
    let name = str::from_utf8(parts.next().unwrap_or_default()).unwrap_or_default();
    (name, OsStr::from_bytes(parts.next().unwrap_or_default()))
}

impl CommandLine {
    pub fn values_of(&self, option: &str) -> impl Iterator<Item = &OsStr> {
        let options = self.options.iter().map(|word| split_option(word));
        options.filter(move |&(name, _)| name == option).map(|(_, value)| value)
    }

    pub fn last_value(&self, option: &str) -> Option<&OsStr> {
        self.values_of(option).last()
    }

    /// Fails if there is an option that warpld lacks.
    pub fn check_supported(&self) -> Result<(), Diagnostic> {
        let Some((option, _)) = self.unsupported.first() else { return Ok(()) };
        Err(catalogue::UNSUPPORTED.with(format!("Option '--{}' is not supported", option.long)).unsupported())
    }

    /// The same link in words that nvlink takes, less the options `left_out`.
    pub fn for_nvlink(&self, left_out: &[&str]) -> Vec<OsString> {
        let mut words = Vec::new();
        for option in &self.options {
            match split_option(option) {
                (name, _) if left_out.contains(&name) => {}
                // Not all releases have it.
                ("verbose2", _) => words.push("--verbose".into()),
                (name @ "device-stack-protector", value) if value.is_empty() => {
                    words.push(format!("--{name}=true").into())
                }
                (name, _) if nvlink::OPTIONS.contains(&name) => words.push(option.clone()),
                _ => {}
            }
        }
        words.extend(self.unsupported.iter().flat_map(|(_, typed)| typed.iter().cloned()));
        words.extend(self.inputs.iter().map(OsString::from));
        words
    }

    fn read(
        &mut self,
        command: &Command,
        words: &mut dyn Iterator<Item = OsString>,
        depth: usize,
    ) -> Result<(), Diagnostic> {
        let mut words = words.peekable();
        while let Some(word) = words.next() {
            if let Some((option, has_next_value)) = unsupported(word.as_bytes()) {
                let value = words.next_if(|_| has_next_value);
                self.unsupported.push((option, [word].into_iter().chain(value).collect()));
                continue;
            }
            let (option, attached) = match word.as_bytes() {
                [b'@', path @ ..] if !Path::new(&word).exists() => {
                    self.include(command, path, depth)?;
                    continue;
                }
                bytes @ [b'-', _, ..] => recognise(command, bytes)?,
                _ => {
                    self.inputs.push(word.into());
                    continue;
                }
            };
            let long = option.get_long().unwrap_or_default();
            let mut canonical = OsString::from(format!("--{long}"));
            if option.is_require_equals_set() {
                // Its value is optional, so the next word is one only if it can be.
                let is_value = |word: &OsString| {
                    option.get_possible_values().iter().any(|value| word == value.get_name())
                };
                let value = attached
                    .map(|value| OsStr::from_bytes(value).to_owned())
                    .or_else(|| words.next_if(is_value));
                if let Some(value) = value {
                    canonical.extend([OsStr::new("="), &value]);
                }
            } else if option.get_action().takes_values() {
                let value =
                    attached.map(|value| OsStr::from_bytes(value).to_owned()).or_else(|| words.next());
                let value = value.ok_or_else(|| {
                    catalogue::BAD_OPTION.with(format!("argument expected after '{}'", word.display()))
                })?;
                if long == "options-file" {
                    for path in value.as_bytes().split(|&byte| byte == b',') {
                        self.include(command, path, depth)?;
                    }
                    continue;
                }
                canonical.extend([OsStr::new("="), &value]);
                if matches!(option.get_action(), ArgAction::Set) {
                    self.set(long, value);
                }
            } else if attached.is_some() {
                return Err(catalogue::BAD_OPTION.with(format!("no argument expected after '--{long}'")));
            }
            self.options.push(canonical);
        }
        Ok(())
    }

    fn set(&mut self, option: &str, value: OsString) {
        if self.values.insert(option.to_owned(), value.clone()).is_some_and(|earlier| earlier != value) {
            let text = format!(
                "incompatible redefinition for option '{option}', the last value of this option was used"
            );
            self.warnings.push(catalogue::OPTION_REDEFINED.with(text));
        }
    }

    fn include(&mut self, command: &Command, path: &[u8], depth: usize) -> Result<(), Diagnostic> {
        let path = Path::new(OsStr::from_bytes(path));
        if depth == MAX_OPTIONS_FILE_DEPTH {
            let problem = catalogue::BAD_OPTION
                .with(format!("Options files are nested more than {depth} deep at '{}'", path.display()));
            return Err(problem.note("a file may be including itself"));
        }
        self.options_files.push(path.into());
        self.read(command, &mut options_file::read(path)?.into_iter(), depth + 1)
    }
}
