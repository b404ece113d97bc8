//! The link, as a list of named phases over one model.

use crate::diagnostics::Outcome;
use crate::link::{self, Link};
use crate::{input, output};

/// One step of a link. It reads what earlier phases left in the [`Link`] and adds its own result.
struct Phase {
    name: &'static str,
    run: fn(&mut Link<'_>) -> Outcome,
}

const PHASES: [Phase; 7] = [
    // Read every input into the model.
    Phase { name: "load", run: input::load },
    // Choose one definition for each name.
    Phase { name: "resolve", run: link::resolve::run },
    // Find the code that the program can reach.
    Phase { name: "prune", run: link::prune::run },
    // Work out each kernel's registers, barriers and stack.
    Phase { name: "resources", run: link::resources::run },
    // Give every section and variable its place.
    Phase { name: "layout", run: link::layout::run },
    // Compute the fields that the linker fills, and leave the rest to the driver.
    Phase { name: "relocate", run: link::relocate::run },
    // Write the cubin and the registration file.
    Phase { name: "write", run: output::write },
];

/// Runs the phases in order, until one fails.
pub fn run(link: &mut Link<'_>) -> Outcome {
    PHASES
        .iter()
        .try_for_each(|phase| tracing::info_span!("phase", name = phase.name).in_scope(|| (phase.run)(link)))
}
