//! `--nvlink=fallback`: nvlink does the links that warpld refuses as unsupported.

use super::{holding_messages, relay, run};
use crate::base::diagnostics::{Diagnostic, Diagnostics, Message, Outcome, Severity, catalogue};
use crate::base::toolkit::Toolkit;
use crate::cli::normalise::CommandLine;

/// The reports that only warpld writes.
const OWN_REPORTS: [&str; 3] = ["map", "resource-report", "why-live"];

/// `link` is warpld's own attempt.
pub fn link(
    line: &CommandLine,
    toolkit: &Toolkit,
    diagnostics: &Diagnostics<'_>,
    link: impl FnOnce(&Diagnostics<'_>) -> Outcome,
) -> Outcome {
    let (outcome, messages) = holding_messages(diagnostics, link);
    let errors: Vec<_> =
        messages.iter().filter(|message| message.severity >= Severity::DeferredError).collect();
    if errors.is_empty() || !errors.iter().all(|error| error.is_unsupported) {
        diagnostics.replay(&messages);
        return outcome;
    }
    hand_over(line, toolkit, diagnostics, &errors)
}

/// For a link with a pass at work, which is never handed over. Its errors say so.
pub fn refuse(diagnostics: &Diagnostics<'_>, link: impl FnOnce(&Diagnostics<'_>) -> Outcome) -> Outcome {
    let (outcome, mut messages) = holding_messages(diagnostics, link);
    for message in messages.iter_mut().filter(|message| message.is_unsupported) {
        let cure = "--nvlink=fallback does not apply, since nvlink knows neither passes nor --binary-kind: do without them";
        message.notes.push(cure.into());
    }
    diagnostics.replay(&messages);
    outcome
}

fn hand_over(
    line: &CommandLine,
    toolkit: &Toolkit,
    diagnostics: &Diagnostics<'_>,
    errors: &[&Message],
) -> Outcome {
    let mut warning: Diagnostic =
        catalogue::NVLINK_FALLBACK.with("nvlink does this link, which warpld does not support");
    warning = warning.notes(errors.iter().map(|error| error.text.clone()));
    for report in OWN_REPORTS.into_iter().filter(|report| line.last_value(report).is_some()) {
        warning = warning.note(format!("--{report} gives nothing, since nvlink lacks it"));
    }
    diagnostics.emit(warning);
    diagnostics.stop_at(Severity::DeferredError)?;
    let run = run(toolkit, &line.for_nvlink(&[])).map_err(|problem| diagnostics.fatal(problem))?;
    relay(&run, diagnostics)
}
