//! What a pipeline file and the command line ask for.

use std::path::{Path, PathBuf};

use super::file::File;
use super::origin::{Located, Origin};
use crate::base::diagnostics::{Diagnostic, catalogue, cause};
use crate::base::text;
use crate::driver::workbench::Script;
use crate::plugin::Value;

// The crate's `config` is a link to the project's, so that these files are part of its package.
const DEFAULT_NAME: &str = "default";
const DEFAULT: &str = include_str!("../../../config/default.toml");
const FOLLOW_UP: &str = include_str!("../../../config/follow-up.toml");
const BUILT_IN: [(&str, &str); 8] = [
    (DEFAULT_NAME, DEFAULT),
    ("reschedule", include_str!("../../../config/reschedule.toml")),
    ("conservative", include_str!("../../../config/conservative.toml")),
    ("roundtrip", include_str!("../../../config/roundtrip.toml")),
    ("coverage", include_str!("../../../config/coverage.toml")),
    ("racecheck", include_str!("../../../config/racecheck.toml")),
    ("memcheck", include_str!("../../../config/memcheck.toml")),
    ("small", include_str!("../../../config/small.toml")),
];
/// The first release had this many of those. A user's file that has the name of a later one keeps its meaning.
const FIRST_RELEASE_COUNT: usize = 4;

/// The options that choose a pipeline.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Passes")]
pub struct Request {
    /// A TOML file, or the name of a built-in pipeline [default: WARPLD_PIPELINE, or default]
    #[arg(long, value_name = "FILE|NAME")]
    pipeline: Option<PathBuf>,
    /// Make a plugin's passes available
    #[arg(long, value_name = "FILE")]
    load_plugin: Vec<PathBuf>,
    /// Add a pass, at its default stage
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pass: Vec<String>,
    /// Set an option of a pass
    #[arg(long, value_name = "PASS.KEY=VALUE")]
    pass_option: Vec<String>,
    /// Set a knob for all passes that read it
    #[arg(long, value_name = "NAME=VALUE")]
    knob: Vec<String>,
    /// Set the knobs in the [knobs] section of a file
    #[arg(long, value_name = "FILE")]
    knobs: Vec<PathBuf>,
    #[arg(skip)]
    only_checks: bool,
    #[arg(skip)]
    pub scripts: Vec<Script>,
}

impl Request {
    /// The default pipeline, and the checks that follow edits, for all code.
    pub fn of_checks() -> Self {
        Self { pipeline: Some(DEFAULT_NAME.into()), only_checks: true, ..Self::default() }
    }

    /// Falls back on `WARPLD_PIPELINE`.
    pub fn or_environment(self) -> Self {
        let named =
            || std::env::var_os("WARPLD_PIPELINE").filter(|value| !value.is_empty()).map(PathBuf::from);
        Self { pipeline: self.pipeline.or_else(named), ..self }
    }
}

/// A setting's value, before the pass has said which type it has to have.
pub enum Given {
    /// From the command line, where any type is written as text.
    Text(String),
    /// From a file in this folder.
    Typed(Value, PathBuf),
}

pub struct Assignment {
    /// Set for an option only.
    pub pass: Option<Located<String>>,
    pub key: Located<String>,
    pub value: Located<Given>,
}

#[derive(Default)]
pub struct Config {
    /// In the order in which they must run.
    pub passes: Vec<Located<String>>,
    /// Those that go to their default stage: the default pipeline's, and those from `--pass`.
    pub defaults: Vec<Located<String>>,
    pub added: Vec<Located<String>>,
    /// The passes that follow edits.
    pub repairs: Vec<Located<String>>,
    pub completions: Vec<Located<String>>,
    pub checks: Vec<Located<String>>,
    pub disable: Vec<Located<String>>,
    pub replace: Vec<Located<String>>,
    pub plugins: Vec<Located<PathBuf>>,
    /// Later ones win.
    pub assignments: Vec<Assignment>,
    /// Codes of diagnostics, each with the severity that it is to have.
    pub severities: Vec<Assignment>,
}

impl Config {
    pub fn read(request: Request) -> Result<Self, Diagnostic> {
        let mut config = match request.pipeline {
            Some(path) if path.as_os_str() != DEFAULT_NAME => Self::named(&path)?,
            _ => Self::default(),
        };
        config.defaults = File { path: Path::new(DEFAULT_NAME), text: DEFAULT }.parse()?.passes;
        File { path: Path::new("follow-up"), text: FOLLOW_UP }.parse_follow_up(&mut config)?;
        if request.only_checks {
            config.added = config.checks.clone();
        }
        config
            .plugins
            .extend(request.load_plugin.into_iter().map(|path| Origin::Flag("--load-plugin").with(path)));
        config.added.extend(request.pass.into_iter().map(|name| Origin::Flag("--pass").with(name)));
        for path in &request.knobs {
            config.assignments.extend(super::knob_file::read(path)?);
        }
        for text in &request.pass_option {
            config.assignments.push(Assignment::of_option(text)?);
        }
        for text in &request.knob {
            config.assignments.push(Assignment::of_knob(text)?);
        }
        Ok(config)
    }

    fn named(path: &Path) -> Result<Self, Diagnostic> {
        if let Some(place) = BUILT_IN.iter().position(|(name, _)| path.as_os_str() == *name) {
            // A program or a folder may well be called `memcheck` too, so only a sound pipeline file counts.
            if place >= FIRST_RELEASE_COUNT
                && path.is_file()
                && let Ok(text) = text::read(path)
                && !text.trim().is_empty()
                && let Ok(own) = (File { path, text: &text }).parse()
            {
                return Ok(own);
            }
            return File { path, text: BUILT_IN[place].1 }.parse();
        }
        let built_in = format!("the built-in pipelines are: {}", BUILT_IN.map(|(name, _)| name).join(", "));
        let text = text::read(path).map_err(|error| {
            let problem =
                catalogue::BAD_PIPELINE.with(format!("Could not open pipeline file '{}'", path.display()));
            problem
                .note(cause(&error))
                .notes((error.kind() == std::io::ErrorKind::NotFound).then_some(built_in))
        })?;
        File { path, text: &text }.parse()
    }

    pub fn is_default(&self, name: &str) -> bool {
        self.defaults.iter().any(|default| default.value == name)
    }

    pub fn is_disabled(&self, name: &str) -> bool {
        self.disable.iter().any(|disabled| disabled.value == name)
    }
}

impl Assignment {
    fn of_option(text: &str) -> Result<Self, Diagnostic> {
        let origin = Origin::Flag("--pass-option");
        let malformed = || origin.error(format!("'{text}' is not of the form PASS.KEY=VALUE"));
        let (name, value) = text.split_once('=').ok_or_else(malformed)?;
        let (pass, key) = name.split_once('.').ok_or_else(malformed)?;
        Ok(Self { pass: Some(origin.with(pass.into())), ..Self::typed(&origin, key, value) })
    }

    fn of_knob(text: &str) -> Result<Self, Diagnostic> {
        let origin = Origin::Flag("--knob");
        let malformed = || origin.error(format!("'{text}' is not of the form NAME=VALUE"));
        let (key, value) = text.split_once('=').ok_or_else(malformed)?;
        Ok(Self::typed(&origin, key, value))
    }

    fn typed(origin: &Origin, key: &str, value: &str) -> Self {
        Self { pass: None, key: origin.with(key.into()), value: origin.with(Given::Text(value.into())) }
    }
}
