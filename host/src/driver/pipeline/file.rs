//! Reads the TOML of a pipeline file.

use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::config::{Assignment, Config, Given};
use super::origin::{Located, Origin};
use crate::base::diagnostics::Diagnostic;
use crate::plugin::Value;

const KEYS: [&str; 7] = ["passes", "disable", "replace", "plugins", "options", "knobs", "diagnostics"];

pub struct File<'t> {
    pub path: &'t Path,
    pub text: &'t str,
}

type Item<'t> = Spanned<DeValue<'t>>;

impl<'t> File<'t> {
    fn at<T>(&self, item: &Spanned<T>) -> Origin {
        Origin::in_file(self.path, self.text, item.span().start)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn root(&self) -> Result<Spanned<DeTable<'t>>, Diagnostic> {
        DeTable::parse(self.text).map_err(|error| {
            Origin::in_file(self.path, self.text, error.span().unwrap_or_default().start)
                .error(error.message())
        })
    }

    /// Adds the lists of `config/follow-up.toml`.
    pub fn parse_follow_up(&self, config: &mut Config) -> Result<(), Diagnostic> {
        for (key, item) in self.root()?.get_ref() {
            match &**key.get_ref() {
                "repairs" => config.repairs = self.names(item)?,
                "completions" => config.completions = self.names(item)?,
                "checks" => config.checks = self.names(item)?,
                other => unreachable!("the follow-up has no key '{other}'"),
            }
        }
        Ok(())
    }

    pub fn parse(&self) -> Result<Config, Diagnostic> {
        let (root, mut config) = (self.root()?, Config::default());
        for (key, item) in root.get_ref() {
            match &**key.get_ref() {
                "passes" => config.passes = self.names(item)?,
                "disable" => config.disable = self.names(item)?,
                "replace" => config.replace = self.names(item)?,
                "plugins" => config.plugins = self.plugins(item)?,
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

    fn plugins(&self, table: &Item<'t>) -> Result<Vec<Located<PathBuf>>, Diagnostic> {
        let mut plugins = Vec::new();
        for (key, item) in self.entries(table)? {
            match self.string(item) {
                Ok(path) => plugins.push(self.at(item).with(self.folder().join(path))),
                // In TOML, a key after a heading is inside that table, which is easy to miss.
                Err(problem) if KEYS.contains(&&*key.value) => {
                    return Err(problem.note(format!("'{}' belongs above the first [heading]", key.value)));
                }
                Err(problem) => return Err(problem),
            }
        }
        Ok(plugins)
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
