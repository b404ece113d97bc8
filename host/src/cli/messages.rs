//! The options that say which messages are shown, how, and where.

use std::ffi::OsString;
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{ColorChoice, ValueEnum};

use crate::base::diagnostics::{
    DEFAULT_ERROR_LIMIT, Diagnostic, Diagnostics, Format, Policy, catalogue, cause,
};
use crate::driver::pipeline::Pipeline;

#[derive(clap::Args)]
#[command(next_help_heading = "Messages")]
pub struct Messages {
    /// Hide all warnings
    #[arg(short = 'w', long)]
    disable_warnings: bool,
    /// Hide all info messages
    #[arg(long)]
    disable_infos: bool,
    /// Turn warnings into errors
    #[arg(long, visible_alias = "Werror")]
    warning_as_error: bool,
    /// Hide the messages of this code; `warpld explain` lists the codes
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    suppress: Vec<String>,
    /// Do not warn of inputs that have no code for the architecture
    #[arg(long)]
    suppress_arch_warning: bool,
    /// Do not warn of kernels whose stack size is unknown
    #[arg(long)]
    suppress_stack_size_warning: bool,
    /// Warn of functions whose address is taken but never called through
    #[arg(long, visible_alias = "extrawarn")]
    pub extra_warnings: bool,
    /// Show findings that depend on optimisation
    #[arg(long)]
    remarks: bool,
    /// Show details that are usually of no interest
    #[arg(long)]
    notes: bool,
    /// Show at most this many errors of each code; 0 shows all
    #[arg(long, value_name = "N", default_value_t = DEFAULT_ERROR_LIMIT)]
    error_limit: usize,
    /// Name the architecture in each message
    #[arg(long)]
    pub report_arch: bool,
    /// When to use colour; auto means on a terminal, unless NO_COLOR is set
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true, default_value = "auto", default_missing_value = "always")]
    color: ColorChoice,
    /// How to write messages
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    diagnostics_format: Format,
    /// Append messages to this file as well
    #[arg(long, value_name = "FILE")]
    diagnostics_file: Option<PathBuf>,
    /// Abort after a fatal error, for a debugger or a core file
    #[arg(long, visible_alias = "trap")]
    pub trap_into_debugger: bool,
}

impl Messages {
    pub fn open_sinks(&self, diagnostics: &mut Diagnostics<'_>) -> Result<(), Diagnostic> {
        diagnostics.renderer.format = self.diagnostics_format;
        if self.color != ColorChoice::Auto {
            diagnostics.renderer.has_color = self.color == ColorChoice::Always;
        }
        let Some(path) = &self.diagnostics_file else { return Ok(()) };
        // Appending lets the links of one build share a file.
        let file = File::options().append(true).create(true).open(path).map_err(|error| {
            catalogue::UNWRITABLE_OUTPUT
                .with(format!("Could not open output file '{}'", path.display()))
                .note(cause(&error))
        })?;
        diagnostics.file = Some(file);
        Ok(())
    }

    pub fn policy(&self, pipeline: &Pipeline) -> Result<Policy, Diagnostic> {
        let mut overrides = pipeline.overrides(&self.suppress)?;
        overrides.extend(self.suppress_arch_warning.then_some((&catalogue::NO_CODE_FOR_ARCH, None)));
        overrides.extend(self.suppress_stack_size_warning.then_some((&catalogue::UNKNOWN_STACK_SIZE, None)));
        Ok(Policy {
            show_notes: self.notes,
            show_remarks: self.remarks,
            hide_infos: self.disable_infos,
            hide_warnings: self.disable_warnings,
            warnings_are_errors: self.warning_as_error,
            error_limit: NonZeroUsize::new(self.error_limit),
            overrides,
        })
    }
}

/// The format that `words` ask for, so that errors in the other words can have it too.
pub fn foresee_format(words: &[OsString]) -> Format {
    let words = words.iter().filter_map(|word| word.to_str());
    let parts: Vec<_> = words.flat_map(|word| word.splitn(2, '=')).collect();
    let given = parts.array_windows().rfind(|[name, _]| name.trim_start_matches('-') == "diagnostics-format");
    given.and_then(|[_, value]| Format::from_str(value, false).ok()).unwrap_or_default()
}
