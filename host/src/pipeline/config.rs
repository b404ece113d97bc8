//! Reads a pipeline file, and adds what the command line asks for.

use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::PHASES;
use super::origin::{Located, Origin};
use crate::diagnostics::{Diagnostic, catalogue, cause};
use crate::plugin::{Registry, Value};
use crate::text;

const DEFAULT: &str = include_str!("../../../config/default.toml");
const BUILT_IN: [(&str, &str); 4] = [
    ("default", DEFAULT),
    ("reschedule", include_str!("../../../config/reschedule.toml")),
    ("conservative", include_str!("../../../config/conservative.toml")),
    ("roundtrip", include_str!("../../../config/roundtrip.toml")),
];
const KEYS: [&str; 7] = ["passes", "disable", "replace", "plugins", "options", "knobs", "diagnostics"];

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
}

impl Request {
    /// The default pipeline with one more pass.
    pub fn of_pass(name: &str) -> Self {
        Self { pipeline: Some("default".into()), pass: vec![name.into()], ..Self::default() }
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
        let pipeline = request.pipeline.filter(|path| path.as_os_str() != BUILT_IN[0].0);
        let mut config = pipeline.map_or_else(|| Ok(Self::default()), |path| Self::named(&path))?;
        config.defaults = File { path: Path::new("default"), text: DEFAULT }.parse()?.passes;
        config
            .plugins
            .extend(request.load_plugin.into_iter().map(|path| Origin::Flag("--load-plugin").with(path)));
        config.added.extend(request.pass.into_iter().map(|name| Origin::Flag("--pass").with(name)));
        for path in &request.knobs {
            config.assignments.extend(super::knob_file::read(path)?);
        }
        for (flag, form, texts) in
            [("--pass-option", "PASS.KEY=VALUE", request.pass_option), ("--knob", "NAME=VALUE", request.knob)]
        {
            let origin = Origin::Flag(flag);
            for text in texts {
                let malformed = || origin.error(format!("'{text}' is not of the form {form}"));
                let (name, value) = text.split_once('=').ok_or_else(malformed)?;
                let (pass, key) = match flag {
                    "--knob" => (None, name),
                    _ => name
                        .split_once('.')
                        .map(|(pass, key)| (Some(origin.with(pass.into())), key))
                        .ok_or_else(malformed)?,
                };
                config.assignments.push(Assignment {
                    pass,
                    key: origin.with(key.into()),
                    value: origin.with(Given::Text(value.into())),
                });
            }
        }
        Ok(config)
    }

    fn named(path: &Path) -> Result<Self, Diagnostic> {
        if let Some((_, text)) = BUILT_IN.iter().find(|(name, _)| path.as_os_str() == *name) {
            return File { path, text }.parse();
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

    /// The built-in passes and those of all plugins.
    pub fn load_plugins(&self) -> Result<Registry, Diagnostic> {
        let mut registry = Registry::built_in();
        let mut replaced = Vec::new();
        for plugin in &self.plugins {
            let refuse = |why: String| {
                plugin.origin.error(format!("could not load plugin '{}': {why}", plugin.value.display()))
            };
            for pass in registry.open(&plugin.value).map_err(refuse)? {
                let name = &pass.name;
                match registry.passes.iter().position(|other| other.name == *name) {
                    _ if PHASES.iter().any(|phase| phase.name == name) => {
                        return Err(refuse(format!("its pass '{name}' has the name of a link phase")));
                    }
                    None => {}
                    Some(at) if registry.passes[at].file.is_some() => {
                        return Err(refuse(format!(
                            "it clashes with the {}",
                            registry.passes[at].describe()
                        )));
                    }
                    Some(at) if self.replace.iter().any(|allowed| allowed.value == *name) => {
                        replaced.push(registry.passes.remove(at).name)
                    }
                    Some(_) => {
                        let problem = refuse(format!("it clashes with the built-in pass '{name}'"));
                        return Err(problem.note(format!(
                            "to use the plugin's, put replace = [\"{name}\"] in the pipeline file"
                        )));
                    }
                }
                registry.passes.push(pass);
            }
        }
        match self.replace.iter().find(|name| !replaced.contains(&name.value)) {
            Some(name) => Err(name
                .origin
                .error(format!("'{}' is not a built-in pass that a loaded plugin offers too", name.value))),
            None => Ok(registry),
        }
    }
}

struct File<'t> {
    path: &'t Path,
    text: &'t str,
}

type Item<'t> = Spanned<DeValue<'t>>;

impl<'t> File<'t> {
    fn at<T>(&self, item: &Spanned<T>) -> Origin {
        Origin::in_file(self.path, self.text, item.span().start)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn parse(&self) -> Result<Config, Diagnostic> {
        let root = DeTable::parse(self.text).map_err(|error| {
            Origin::in_file(self.path, self.text, error.span().unwrap_or_default().start)
                .error(error.message())
        })?;
        let mut config = Config::default();
        for (key, item) in root.get_ref() {
            match &**key.get_ref() {
                "passes" => config.passes = self.names(item)?,
                "disable" => config.disable = self.names(item)?,
                "replace" => config.replace = self.names(item)?,
                "plugins" => {
                    for (key, item) in self.entries(item)? {
                        // In TOML, a key after a heading is inside that table, which is easy to miss.
                        let misplaced = |problem: Diagnostic| {
                            problem.notes(
                                KEYS.contains(&&*key.value)
                                    .then(|| format!("'{}' belongs above the first [heading]", key.value)),
                            )
                        };
                        config.plugins.push(
                            self.at(item).with(self.folder().join(self.string(item).map_err(misplaced)?)),
                        );
                    }
                }
                "options" => {
                    for (pass, options) in self.entries(item)? {
                        self.assignments(Some(&pass), "", options, &mut config.assignments)?;
                    }
                }
                "knobs" => self.assignments(None, "", item, &mut config.assignments)?,
                "diagnostics" => self.assignments(None, "", item, &mut config.severities)?,
                other => return Err(self.at(key).unknown("key", other, KEYS.into_iter())),
            }
        }
        Ok(config)
    }

    fn wrong_type(&self, item: &Item<'t>, wanted: &str) -> Diagnostic {
        self.at(item).error(format!("expected {wanted}, but found {}", item.get_ref().type_str()))
    }

    fn string(&self, item: &Item<'t>) -> Result<String, Diagnostic> {
        item.get_ref().as_str().map(String::from).ok_or_else(|| self.wrong_type(item, "a string"))
    }

    fn names(&self, item: &Item<'t>) -> Result<Vec<Located<String>>, Diagnostic> {
        let names = item.get_ref().as_array().ok_or_else(|| self.wrong_type(item, "an array of names"))?;
        names.iter().map(|name| Ok(self.at(name).with(self.string(name)?))).collect()
    }

    /// A table's entries, in the file's order.
    fn entries<'i>(&self, item: &'i Item<'t>) -> Result<Vec<(Located<String>, &'i Item<'t>)>, Diagnostic> {
        let mut entries: Vec<_> =
            item.get_ref().as_table().ok_or_else(|| self.wrong_type(item, "a table"))?.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        Ok(entries
            .into_iter()
            .map(|(key, item)| (self.at(key).with(key.get_ref().to_string()), item))
            .collect())
    }

    /// Nested tables give dotted keys.
    fn assignments(
        &self,
        pass: Option<&Located<String>>,
        prefix: &str,
        table: &Item<'t>,
        out: &mut Vec<Assignment>,
    ) -> Result<(), Diagnostic> {
        for (mut key, item) in self.entries(table)? {
            key.value.insert_str(0, prefix);
            let value = match item.get_ref() {
                DeValue::Table(_) => {
                    self.assignments(pass, &format!("{}.", key.value), item, out)?;
                    continue;
                }
                DeValue::Boolean(value) => Some(Value::Bool(*value)),
                DeValue::Integer(value) => {
                    i64::from_str_radix(value.as_str(), value.radix()).ok().map(Value::Integer)
                }
                DeValue::String(value) => Some(Value::String(value.to_string())),
                DeValue::Array(items) => items
                    .iter()
                    .map(|item| item.get_ref().as_str().map(PathBuf::from))
                    .collect::<Option<_>>()
                    .map(Value::Paths),
                _ => None,
            };
            let value =
                value.ok_or_else(|| self.wrong_type(item, "true, false, a 64-bit integer or a string"))?;
            out.push(Assignment {
                pass: pass.cloned(),
                key,
                value: self.at(item).with(Given::Typed(value, self.folder().into())),
            });
        }
        Ok(())
    }
}
