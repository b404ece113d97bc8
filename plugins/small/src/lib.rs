//! The passes of the pipeline `small`, which make a cubin smaller and leave what it does as it is.

mod debug;
mod gc_data;
mod icf;

use warpld_plugin::abi::{self, Descriptor};
use warpld_plugin::{Link, Severity};

pub use debug::StripDeadDebug;
pub use gc_data::GcData;
pub use icf::Icf;

const SAVED: Descriptor<'static> = Descriptor::of(Severity::Note, "saved", "What the pass has removed.");
const LIMITED: Descriptor<'static> = Descriptor::of(
    Severity::Info,
    "limited",
    "The pass keeps more than it would otherwise, for the reason that the message gives. The output is right all the same.",
);

/// Whether functions and variables may go. If not, it says why.
fn may_remove(link: &Link<'_>) -> bool {
    if link.is_partial() {
        link.emit(LIMITED, "nothing is removed, since a later link may need it");
    } else if link.keeps_all_code() {
        link.emit(LIMITED, "nothing is removed, since -g and --preserve-relocs keep all code");
    }
    !link.keeps_all_code()
}

/// For each function, its sections: its code, and perhaps a pool, parameters and shared memory.
fn sections_of_functions(link: &Link<'_>) -> Vec<Vec<u32>> {
    let mut sections = vec![Vec::new(); link.functions().len()];
    for (id, section) in link.sections().with_ids() {
        if section.function != abi::NONE {
            sections[section.function as usize].push(id);
        }
    }
    sections
}
