//! The paths of reports: `{arch}` and `{output}` in them, and that none is another file of the link.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::normalise::{CommandLine, split_option};
use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::driver::pipeline::Pipeline;
use crate::input::files;

/// The options whose paths can have placeholders.
pub const REPORTS: [&str; 7] =
    ["diagnostics-file", "dot-file", "map", "repro", "resource-report", "time", "trace"];
/// The other options that name a file to write.
pub const RESULTS: [&str; 2] = ["output-file", "register-link-binaries"];
/// Those that name a file to read, beside the inputs.
const SETTINGS: [&str; 3] = ["knobs", "load-plugin", "pipeline"];

/// Fills in the placeholders.
pub fn expand(line: &mut CommandLine) -> Result<(), Diagnostic> {
    let arch = line.last_value("arch").map(OsStr::to_owned);
    let output =
        line.last_value("output-file").and_then(|path| Some(Path::new(path).file_name()?.to_owned()));
    for option in &mut line.options {
        let (name, path) = split_option(option);
        if !REPORTS.contains(&name) {
            continue;
        }
        let (mut rest, mut expanded) = (path.as_bytes(), format!("--{name}=").into_bytes());
        while let Some((&first, after_first)) = rest.split_first() {
            let placeholders = [("{arch}", &arch, "-arch"), ("{output}", &output, "-o")];
            let Some((placeholder, value, source)) =
                placeholders.into_iter().find(|(placeholder, ..)| rest.starts_with(placeholder.as_bytes()))
            else {
                expanded.push(first);
                rest = after_first;
                continue;
            };
            let Some(value) = value else {
                let problem = catalogue::BAD_OPTION
                    .with(format!("--{name} has {placeholder}, and there is no {source}"));
                return Err(problem.cure(format!("give {source}, or take {placeholder} out of the path")));
            };
            expanded.extend(value.as_bytes());
            rest = &rest[placeholder.len()..];
        }
        *option = OsString::from_vec(expanded);
    }
    Ok(())
}

/// What two paths share if they lead to one file.
#[derive(PartialEq)]
enum Identity {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

/// `None` for a device or a pipe, which several files may share.
fn identity(path: &Path) -> Option<Identity> {
    match path.metadata() {
        Ok(found) => found.is_file().then(|| Identity::Existing { device: found.dev(), inode: found.ino() }),
        Err(_) => {
            let path = std::path::absolute(path).ok()?;
            Some(Identity::New(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
        }
    }
}

/// The existing files that a link would write, each with its option. The cubin is not among them.
pub struct Written(Vec<(&'static str, Identity)>);

impl Written {
    /// Fails if two of them are one file, or if one is a file that the command line has the link read.
    /// Only `-o` may replace an input, as with nvlink.
    pub fn check(line: &CommandLine) -> Result<Self, Diagnostic> {
        let mut written = Vec::new();
        for option in RESULTS.into_iter().chain(REPORTS) {
            let Some(path) = line.last_value(option).map(Path::new).filter(|&path| path != "-") else {
                continue;
            };
            let Some(file) = identity(path) else { continue };
            if let Some((earlier, _)) = written.iter().find(|(_, other)| *other == file) {
                let text = format!("--{option} and --{earlier} both name '{}'", path.display());
                return Err(catalogue::BAD_OPTION.with(text).cure(format!("give --{option} another path")));
            }
            written.push((option, file));
        }
        written
            .retain(|(option, file)| *option != "output-file" && matches!(file, Identity::Existing { .. }));
        let written = Self(written);
        if !written.0.is_empty() {
            written.refuse_any(&read_files(line))?;
        }
        Ok(written)
    }

    /// The same for the files that a pipeline names.
    pub fn check_pipeline(&self, pipeline: &Pipeline) -> Result<(), Diagnostic> {
        if self.0.is_empty() { Ok(()) } else { self.refuse_any(&pipeline.files()?) }
    }

    fn refuse_any(&self, read: &[PathBuf]) -> Result<(), Diagnostic> {
        for path in read {
            let file = identity(path);
            if let Some((option, _)) = self.0.iter().find(|(_, other)| Some(other) == file.as_ref()) {
                let text = format!("--{option} would overwrite the input '{}'", path.display());
                return Err(catalogue::BAD_OPTION.with(text).cure(format!("give --{option} another path")));
            }
        }
        Ok(())
    }
}

fn read_files(line: &CommandLine) -> Vec<PathBuf> {
    let listed = |option| line.values_of(option).flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    let folders: Vec<PathBuf> =
        listed("library-path").map(|folder| OsStr::from_bytes(folder).into()).collect();
    let mut read = line.inputs.clone();
    read.extend(
        listed("library").filter_map(|name| files::find_library(&folders, str::from_utf8(name).ok()?)),
    );
    let archives = read.iter().filter(|path| path.extension() != Some("o".as_ref()));
    read.extend(Vec::from_iter(archives.filter_map(|path| files::thin_members(path)).flatten()));
    read.extend(line.options_files.iter().cloned());
    read.extend(SETTINGS.into_iter().flat_map(|option| line.values_of(option)).map(PathBuf::from));
    read
}
