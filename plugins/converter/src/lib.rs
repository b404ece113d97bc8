//! The converter's phases: `dce`, `copy-prop` and `swap`.
//!
//! They touch only plain arithmetic. Each block that they change is run symbolically before and after, and the
//! link fails unless both give the same values.

mod code;
mod copy_prop;
mod dataflow;
mod dce;
mod moves;
mod swap;

pub use copy_prop::CopyProp;
pub use dce::Dce;
pub use swap::Swap;

use warpld_plugin::Link;
use warpld_plugin::abi::{self, Descriptor, Setting};

const STATISTICS: Setting<'static> =
    Setting::new("MercuryConverterStats", abi::TYPE_BOOL, "Print what each pass has changed").or("false");
const CHANGES: Descriptor<'static> =
    Descriptor::new("changes", abi::SEVERITY_INFO, "What the pass has done to a function.");

fn report(link: &Link<'_>, count: usize, what: &str) {
    if count != 0 && link.knob("MercuryConverterStats").as_bool() == Some(true) {
        link.emit(CHANGES, format!("'{}': {count} {what}", link.functions()[link.function()].name));
    }
}
