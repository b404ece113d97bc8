//! The severities that the user chooses for the codes of the host and of the passes.

use super::Pipeline;
use super::config::{Assignment, Given};
use super::origin::Origin;
use crate::base::diagnostics::{Descriptor, Diagnostic, Severity};
use crate::plugin::Value;

const OFF: &str = "off";

type Override = (&'static Descriptor, Option<Severity>);

impl Pipeline {
    /// The pipeline file's choices, and then the codes from `--suppress`.
    pub fn overrides(&self, suppressed: &[String]) -> Result<Vec<Override>, Diagnostic> {
        let of_file = self
            .config
            .severities
            .iter()
            .map(|entry| self.choose(&entry.key.value, &entry.key.origin, severity(entry)?));
        let of_flags = suppressed.iter().map(|code| self.choose(code, &Origin::Flag("--suppress"), None));
        of_file.chain(of_flags).collect()
    }

    pub fn descriptor(&self, code: &str, asker: &'static str) -> Result<&'static Descriptor, Diagnostic> {
        self.find(code, &Origin::Flag(asker))
    }

    fn find(&self, code: &str, origin: &Origin) -> Result<&'static Descriptor, Diagnostic> {
        let found = self.registry.descriptors().find(|descriptor| descriptor.code == code);
        found.ok_or_else(|| origin.unknown("code", code, self.registry.descriptors().map(|known| known.code)))
    }

    fn choose(
        &self,
        code: &str,
        origin: &Origin,
        severity: Option<Severity>,
    ) -> Result<Override, Diagnostic> {
        let descriptor = self.find(code, origin)?;
        if descriptor.is_adjustable() || severity == Some(descriptor.severity) {
            Ok((descriptor, severity))
        } else {
            Err(origin.error(format!(
                "'{code}' means that no right cubin can be written, so its severity is fixed"
            )))
        }
    }
}

fn severity(Assignment { value, .. }: &Assignment) -> Result<Option<Severity>, Diagnostic> {
    let Given::Typed(Value::String(word), _) = &value.value else {
        return Err(value.origin.error("expected a severity, such as \"warning\" or \"off\""));
    };
    match Severity::ALL.into_iter().find(|severity| severity.label() == word) {
        None if word != OFF => Err(value.origin.unknown(
            "severity",
            word,
            Severity::ALL.map(Severity::label).into_iter().chain([OFF]),
        )),
        severity => Ok(severity),
    }
}
