//! What becomes of a function that cannot be scheduled.

use warpld_plugin::abi::{self, Descriptor};
use warpld_plugin::{Link, Result};

use crate::body::Body;
use crate::{conservative, offset_of};

pub const KEPT: Descriptor<'static> = Descriptor::new(
    "kept",
    abi::SEVERITY_REMARK,
    "The timing model does not cover this instruction, so its function keeps ptxas's schedule.",
);
pub const FALLBACK: Descriptor<'static> = Descriptor::new(
    "conservative-schedule",
    abi::SEVERITY_WARNING,
    "The timing model does not cover this instruction, and its function cannot keep ptxas's schedule, since a pass has \
     edited it or it was compiled for another chip. Each of its instructions now waits for the one before, which is many \
     times slower. The instruction itself has only the scoreboards that it came with.",
);

/// Says that instruction `obstacle` keeps the function from being scheduled. If its schedule cannot stay as it is, it
/// keeps all of its scoreboards and waits, and gets more.
pub fn keep_or_serialise(link: &Link<'_>, body: Body<'_>, obstacle: usize) -> Result {
    let can_stay = link.functions()[link.function()].flags & (abi::IS_EDITED | abi::IS_FOR_ANOTHER_CHIP) == 0;
    if can_stay {
        explain(link, KEPT, "keeps its schedule", obstacle);
        return Ok(());
    }
    explain(link, FALLBACK, "gets a conservative schedule", obstacle);
    conservative::serialise(link, body)
}

fn explain(link: &Link<'_>, kind: Descriptor<'_>, outcome: &str, obstacle: usize) {
    let function = link.function();
    let name = link.functions()[function].name;
    let text = link.print(link.words(function)[obstacle as u32], obstacle as u32);
    let message = format!("'{name}' {outcome}, since the model does not cover '{text}'");
    link.emit_at(kind, function, offset_of(obstacle), message);
}
