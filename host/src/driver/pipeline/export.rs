//! Writes a pipeline as one file again, with all that the command line has set.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::config::Given;
use super::origin::Located;
use super::{Pipeline, Step};
use crate::base::diagnostics::Diagnostic;
use crate::plugin::Value;

/// JSON's strings are TOML's too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Pipeline {
    /// Its plugins, and the files that its settings name.
    pub fn files(&self) -> Result<Vec<PathBuf>, Diagnostic> {
        let mut files = Vec::new();
        self.to_toml(|file| {
            files.push(file.to_owned());
            String::new()
        })?;
        Ok(files)
    }

    /// Only `--pass` is left out. `moved` gives what to write in place of each path.
    pub fn to_toml(&self, mut moved: impl FnMut(&Path) -> String) -> Result<String, Diagnostic> {
        let config = &self.config;
        let list = |names: &[Located<String>]| {
            format!("[{}]", names.iter().map(|name| quoted(&name.value)).collect::<Vec<_>>().join(", "))
        };
        let mut entries = BTreeMap::from(
            [("passes", &config.passes), ("disable", &config.disable), ("replace", &config.replace)]
                .map(|(key, names)| (key.to_owned(), list(names))),
        );
        for (number, plugin) in config.plugins.iter().enumerate() {
            entries.insert(format!("plugins.p{number:03}"), quoted(&moved(&plugin.value)));
        }
        let mut literal = |value: &Value| match value {
            Value::String(text) => quoted(text),
            Value::Path(path) => quoted(&moved(path)),
            Value::Paths(paths) => {
                format!("[{}]", paths.iter().map(|path| quoted(&moved(path))).collect::<Vec<_>>().join(", "))
            }
            plain => plain.to_string(),
        };
        for step in self.steps()? {
            let Step::Pass(run) = step else { continue };
            let tables = [
                (format!("options.{}", run.pass.name), &run.pass.options, run.options),
                ("knobs".into(), &run.pass.knobs, run.knobs),
            ];
            for (table, settings, values) in tables {
                for (setting, value) in settings.iter().zip(values) {
                    // Passes may differ in their defaults for one knob.
                    let is_given = config.assignments.iter().any(|given| given.key.value == setting.name);
                    if let Some(value) = value.filter(|_| is_given) {
                        entries.insert(format!("{table}.{}", quoted(&setting.name)), literal(&value));
                    }
                }
            }
        }
        for entry in &config.severities {
            if let Given::Typed(value, _) = &entry.value.value {
                entries.insert(format!("diagnostics.{}", quoted(&entry.key.value)), literal(value));
            }
        }
        Ok(entries.into_iter().map(|(key, value)| format!("{key} = {value}\n")).collect())
    }
}
