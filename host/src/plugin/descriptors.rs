//! The kinds of message that passes declare, which join the host's own.

use std::sync::{Mutex, PoisonError};

use warpld_plugin::abi;

use super::{Pass, is_plain_name};
use crate::base::diagnostics::{Descriptor, Severity};

/// Like the plugins themselves these are never freed, so repeated links share them.
static KNOWN: Mutex<Vec<&'static Descriptor>> = Mutex::new(Vec::new());

/// An error completes "its pass".
pub fn read(pass: &str, declared: &abi::Descriptor<'_>) -> Result<&'static Descriptor, String> {
    if !is_plain_name(&declared.code.to_string()) {
        return Err(format!("has the code '{}', which is not letters, digits, '-' and '_'", declared.code));
    }
    let severity = match declared.severity {
        abi::SEVERITY_NOTE => Severity::Note,
        abi::SEVERITY_REMARK => Severity::Remark,
        abi::SEVERITY_INFO => Severity::Info,
        abi::SEVERITY_WARNING => Severity::Warning,
        abi::SEVERITY_DEFERRED_ERROR => Severity::DeferredError,
        abi::SEVERITY_ERROR => Severity::Error,
        abi::SEVERITY_FATAL => Severity::Fatal,
        _ => return Err(format!("gives '{}' an unknown severity", declared.code)),
    };
    let (code, explanation) = (format!("{pass}.{}", declared.code), declared.explanation.to_string());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let same = known
        .iter()
        .find(|other| (other.code, other.severity, other.explanation) == (&code, severity, &explanation));
    Ok(same.copied().unwrap_or_else(|| {
        let new = &*Box::leak(Box::new(Descriptor {
            code: code.leak(),
            severity,
            explanation: explanation.leak(),
            cure: "",
        }));
        known.push(new);
        new
    }))
}

impl Pass {
    pub(super) fn descriptor(&self, code: abi::Bytes<'_>) -> Result<&'static Descriptor, String> {
        // The host's code for it starts with the pass's name and a dot.
        let is_meant = |kind: &&Descriptor| kind.code.as_bytes()[self.name.len() + 1..] == *code.get();
        let declared = self.descriptors.iter().copied().find(is_meant);
        declared.ok_or_else(|| format!("used the code '{code}', which it does not declare"))
    }
}
