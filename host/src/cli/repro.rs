//! `--repro`: a tar archive with all that is needed to run a link again elsewhere.
//!
//! It holds only inputs, arguments and a pipeline file, so every later warpld can replay it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Component, Path, PathBuf};

use super::normalise::split_option;
use super::options_file;
use super::report_paths::{REPORTS, RESULTS};
use crate::base::diagnostics::{Diagnostic, catalogue, cause};
use crate::base::options::Options;
use crate::driver::pipeline::Pipeline;
use crate::input;
use crate::output::StagedFile;

/// Options that name things on this machine. The archive has their effect in another form.
const REPLACED: [&str; 13] = [
    "cache",
    "cache-size",
    "cuda",
    "cuda-release",
    "knob",
    "library",
    "library-path",
    "load-plugin",
    "nvlink",
    "nvvmpath",
    "pass-option",
    "pipeline",
    "repro",
];
const SCRIPT: &str = "#!/bin/sh
# Replays the link with $WARPLD, or else the warpld on PATH. The results go to output/.
cd \"$(dirname \"$0\")\" && exec \"${WARPLD:-warpld}\" @link.args \"$@\"
";

/// The files in an archive: each one's path there, and its path here.
#[derive(Default)]
pub struct Repro(BTreeMap<PathBuf, PathBuf>);

/// Under `root`, as on this machine. The file's own name stays, since it can tell its kind.
fn archived(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolved =
        absolute.parent().and_then(|folder| Some(folder.canonicalize().ok()?.join(absolute.file_name()?)));
    let resolved = resolved.unwrap_or(absolute);
    let parts = resolved.components().filter(|part| matches!(part, Component::Normal(_)));
    Path::new("root").join(parts.collect::<PathBuf>())
}

impl Repro {
    /// `flags` are the link's options, each as `--long` or `--long=value`.
    pub fn write(
        path: &Path,
        flags: &[OsString],
        options: &Options,
        pipeline: &Pipeline,
    ) -> Result<Self, Diagnostic> {
        let mut repro = Self::default();
        let toml = pipeline.to_toml(|file| repro.add(file).to_string_lossy().into_owned())?;
        let mut arguments: Vec<_> = flags.iter().filter_map(|flag| portable(flag)).collect();
        arguments.push("--pipeline=pipeline.toml".into());
        // With no toolkit here, one there must not count: the oldest release yields to any input.
        let release = options.toolkit.ask_release().answer().unwrap_or(cubin::Release::OLDEST_KNOWN);
        arguments.push(format!("--cuda-release={release}").into());
        let missing = options
            .libraries
            .iter()
            .filter(|library| input::files::find_library(&options.library_paths, library).is_none());
        arguments.extend(missing.map(|library| format!("--library={library}").into()));
        arguments.extend(input::files::all(options).iter().map(|file| repro.add(file).into()));

        let texts = [
            (
                "VERSION",
                format!("warpld-repro 1\nwarpld {}\n", env!("CARGO_PKG_VERSION")).into_bytes(),
                0o644,
            ),
            ("run", SCRIPT.into(), 0o755),
            ("link.args", options_file::join(&arguments), 0o644),
            ("pipeline.toml", toml.into_bytes(), 0o644),
        ];
        let top = path
            .file_stem()
            .map(Path::new)
            .filter(|stem| stem.file_name().is_some())
            .unwrap_or("repro".as_ref());
        let archive = repro.pack(top, &texts).map_err(|error| {
            catalogue::UNWRITABLE_OUTPUT
                .with(format!("Could not write output file '{}'", path.display()))
                .note(cause(&error))
        })?;
        StagedFile::save(path, archive)?;
        Ok(repro)
    }

    fn add(&mut self, file: &Path) -> PathBuf {
        let name = archived(file);
        self.0.insert(name.clone(), file.into());
        name
    }

    fn pack(&self, top: &Path, texts: &[(&str, Vec<u8>, u32)]) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        let mut append = |name: &Path, kind, contents: &[u8], mode| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_size(contents.len() as u64);
            archive.append_data(&mut header, top.join(name), contents)
        };
        for (name, contents, mode) in texts {
            append(name.as_ref(), tar::EntryType::Regular, contents, *mode)?;
        }
        append("output".as_ref(), tar::EntryType::Directory, &[], 0o755)?;
        for (name, file) in &self.0 {
            let named =
                |error: io::Error| io::Error::other(format!("'{}': {}", file.display(), cause(&error)));
            match file.metadata() {
                Ok(found) if found.is_file() => {
                    append(name, tar::EntryType::Regular, &std::fs::read(file).map_err(named)?, 0o644)?
                }
                Ok(found) if found.is_dir() => append(name, tar::EntryType::Directory, &[], 0o755)?,
                Ok(_) => return Err(named(io::Error::other("it is not a plain file"))),
                // It is missing in the replay too, where a pass may want to create it.
                Err(_) => append(name.parent().unwrap_or(name), tar::EntryType::Directory, &[], 0o755)?,
            }
        }
        archive.into_inner()
    }

    /// Warnings for those of the inputs `added` by passes that the archive lacks.
    pub fn gaps(&self, added: &[PathBuf]) -> impl Iterator<Item = Diagnostic> {
        added.iter().filter(|file| !self.0.contains_key(&archived(file))).map(|file| {
            catalogue::REPRO_INCOMPLETE
                .with(format!("The --repro archive lacks '{}', which a pass added", file.display()))
        })
    }
}

fn portable(flag: &OsStr) -> Option<OsString> {
    let (name, value) = split_option(flag);
    if REPLACED.contains(&name) {
        return None;
    }
    // A replay writes its files within the archive's folder.
    if RESULTS.contains(&name) || REPORTS.contains(&name) {
        let file = Path::new(value).file_name().unwrap_or(name.as_ref());
        return Some([format!("--{name}=output/").as_ref(), file].into_iter().collect());
    }
    Some(flag.into())
}
