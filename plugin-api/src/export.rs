//! What [`export!`](crate::export!) expands to. The host uses it for its built-in passes too.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic;
use std::sync::OnceLock;

use abi_stable::StableAbi;
use abi_stable::type_layout::TypeLayout;

use crate::abi::{self, Array, Bytes, GetInterface};
use crate::link::Services;
use crate::log::Forwarder;
use crate::{Link, Pass};

/// Makes the crate a plugin that offers these passes. Its crate type must be `cdylib`.
#[macro_export]
macro_rules! export {
    ($($pass:ty),+ $(,)?) => {
        /// The plugin's entry point.
        ///
        /// # Safety
        ///
        /// Only warpld may call it.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn warpld_plugin_entry(host: $crate::abi::GetInterface) -> *const $crate::abi::Plugin {
            const PASSES: &[$crate::abi::Pass<'static>] = &[$($crate::export::describe::<$pass>()),+];
            // SAFETY: `host` is warpld's.
            unsafe { $crate::export::enter_file(host, PASSES) }
        }
    };
}

/// This SDK's idea of the ABI's structs.
pub const LAYOUT: &TypeLayout = <abi::Everything_Ref as StableAbi>::LAYOUT;

static SERVICES: OnceLock<Services> = OnceLock::new();

thread_local! {
    /// Where this thread last panicked.
    static PANIC_PLACE: Cell<Option<String>> = const { Cell::new(None) };
}

pub const fn describe<P: Pass>() -> abi::Pass<'static> {
    abi::Pass { run: Some(run::<P>), ..P::INFO.0 }
}

/// Looks up the host's services, and describes a plugin of `passes`.
///
/// # Safety
///
/// `host` must be warpld's.
pub unsafe fn enter(host: GetInterface, passes: &'static [abi::Pass<'static>]) -> &'static abi::Plugin {
    unsafe fn table<T>(host: GetInterface, name: &str) -> Option<&'static T> {
        // SAFETY: the host's tables are static, and each starts with its size. One that is too short
        // is not used, and its host refuses this plugin's version.
        unsafe {
            let table = host(Bytes::new(name.as_bytes()), 1);
            table
                .cast::<u32>()
                .as_ref()
                .filter(|&&size| size as usize >= size_of::<T>())
                .map(|_| &*table.cast())
        }
    }
    // SAFETY: each name goes with its table's type.
    let services = || unsafe {
        Some(Services {
            model: table(host, "model")?,
            edits: table(host, "edits")?,
            settings: table(host, "settings")?,
            facts: table(host, "facts")?,
            diagnostics: table(host, "diagnostics")?,
            sass: table(host, "sass")?,
            decisions: table(host, "decisions")?,
        })
    };
    services().map(|services| SERVICES.set(services));
    Box::leak(Box::new(abi::Plugin {
        size: size_of::<abi::Plugin>() as u32,
        abi_version: abi::ABI_VERSION,
        passes: Array::new(passes),
        layout: std::ptr::from_ref(LAYOUT).cast(),
    }))
}

/// [`enter`] for a plugin file, which has its own log and its own panic hook to set up.
///
/// # Safety
///
/// `host` must be warpld's.
pub unsafe fn enter_file(host: GetInterface, passes: &'static [abi::Pass<'static>]) -> &'static abi::Plugin {
    // SAFETY: as promised.
    let plugin = unsafe { enter(host, passes) };
    if SERVICES.get().is_some_and(|services| {
        tracing::subscriber::set_global_default(Forwarder(services.diagnostics)).is_ok()
    }) {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANIC_PLACE.set(panic.location().map(ToString::to_string));
            if std::env::var_os("RUST_BACKTRACE").is_some_and(|wanted| wanted != "0") {
                print(panic);
            }
        }));
    }
    plugin
}

unsafe extern "C" fn run<P: Pass>(context: *const abi::Context) -> i32 {
    let Some(services) = SERVICES.get() else { return 1 };
    let link = Link { context, services, run: PhantomData };
    match panic::catch_unwind(|| P::run(&link)) {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => link.error(error),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            let place = PANIC_PLACE.take().map(|place| format!(" at {place}")).unwrap_or_default();
            link.error(format!("panicked{place}: {}", text.unwrap_or("no message")));
        }
    }
    1
}
