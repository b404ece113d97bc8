//! Reports the name of the last function, which takes the right table offsets and the right stride.

pub mod abi;

use std::sync::OnceLock;

use abi::{Array, Bytes};
use abi_stable::StableAbi;

static HOST: OnceLock<abi::GetInterface> = OnceLock::new();

fn text(text: &'static str) -> Bytes<'static> {
    Bytes { data: text.as_ptr(), size: text.len(), lifetime: std::marker::PhantomData }
}

unsafe extern "C" fn run(context: *const abi::Context) -> i32 {
    let Some(host) = HOST.get() else { return 1 };
    // SAFETY: these are the ABI's names and types, and the test's link has functions.
    unsafe {
        let model = &*host(text("model"), 1).cast::<abi::Model>();
        let diagnostics = &*host(text("diagnostics"), 1).cast::<abi::Diagnostics>();
        let functions = (model.functions)(context);
        let last = &*functions.data.byte_add((functions.count - 1) * functions.stride).cast::<abi::Function>();
        (diagnostics.report)(context, abi::SEVERITY_INFO, last.name);
    }
    0
}

/// The plugin's entry point.
#[unsafe(no_mangle)]
pub extern "C" fn warpld_plugin_entry(host: abi::GetInterface) -> *const abi::Plugin {
    HOST.get_or_init(|| host);
    // SAFETY: the ABI lets every field of a pass be zero.
    let blank = unsafe { std::mem::zeroed() };
    let pass = Box::new(abi::Pass { name: text("frozen"), run: Some(run), stage: abi::STAGE_PRUNED, ..blank });
    Box::into_raw(Box::new(abi::Plugin {
        size: size_of::<abi::Plugin>() as u32,
        abi_version: abi::ABI_VERSION,
        passes: Array { data: Box::into_raw(pass).cast(), count: 1, stride: size_of::<abi::Pass>() },
        layout: std::ptr::from_ref(<abi::Everything_Ref as StableAbi>::LAYOUT).cast(),
    }))
}
