//! Which messages are shown, and at what severity.

use std::num::NonZeroUsize;

use super::{Descriptor, Severity};

pub const DEFAULT_ERROR_LIMIT: usize = 30;

#[derive(Clone)]
pub struct Policy {
    pub show_notes: bool,
    pub show_remarks: bool,
    pub hide_infos: bool,
    pub hide_warnings: bool,
    pub warnings_are_errors: bool,
    /// How many errors of one code are shown.
    pub error_limit: Option<NonZeroUsize>,
    /// What the user chose for a code; `None` hides it. Later entries win.
    pub overrides: Vec<(&'static Descriptor, Option<Severity>)>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            show_notes: false,
            show_remarks: false,
            hide_infos: false,
            hide_warnings: false,
            warnings_are_errors: false,
            error_limit: NonZeroUsize::new(DEFAULT_ERROR_LIMIT),
            overrides: Vec::new(),
        }
    }
}

impl Policy {
    /// The severity at which a message is shown, if it is shown.
    pub fn severity(&self, descriptor: &Descriptor) -> Option<Severity> {
        let chosen = self.overrides.iter().rfind(|(other, _)| other.code == descriptor.code);
        match chosen.map_or(Some(descriptor.severity), |&(_, severity)| severity)? {
            Severity::Note if !self.show_notes => None,
            Severity::Remark if !self.show_remarks => None,
            Severity::Info if self.hide_infos => None,
            Severity::Warning if self.hide_warnings => None,
            // A build must not break because the optimiser changed its mind.
            Severity::Warning if self.warnings_are_errors && descriptor.severity != Severity::Remark => {
                Some(Severity::Error)
            }
            severity => Some(severity),
        }
    }
}

impl Descriptor {
    /// Whether the user may choose its severity. Past an error, the output would be wrong.
    pub fn is_adjustable(&self) -> bool {
        self.severity < Severity::Error
    }
}
