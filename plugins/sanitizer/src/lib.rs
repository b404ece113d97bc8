//! `sanitizer`: checks the inputs that ptxas has instrumented, and can send their hooks to a vendor's runtime.
//!
//! `docs/tools.md` describes it.

mod calls;
mod hooks;
mod redirect;

use std::path::Path;

use warpld_plugin::abi::{self, Descriptor, Setting};
use warpld_plugin::{Info, Link, Pass, Result};

use calls::is_instrumented;

const KEPT_PREFIX: &[u8] = b"__cuda_sanitizer";

const MIXED_TOOLKITS: Descriptor<'static> = Descriptor::new(
    "mixed-toolkits",
    abi::SEVERITY_ERROR,
    "The hooks and their arguments change between toolkits, and a link keeps one copy of each. Compile all instrumented objects with one toolkit. Plain objects can come from any.",
);
const UNINSTRUMENTED: Descriptor<'static> = Descriptor::new(
    "uninstrumented",
    abi::SEVERITY_REMARK,
    "Some inputs are instrumented, but this function is not, so its accesses are not checked.",
);

const fn hook(name: &'static str) -> Setting<'static> {
    Setting::new(name, abi::TYPE_STRING, "The function that gets this hook's calls")
}

/// See the crate.
pub struct Sanitizer;

impl Pass for Sanitizer {
    const INFO: Info = Info::new(
        "sanitizer",
        "Checks instrumented inputs, and sends their hooks to a runtime",
        abi::STAGE_LOADED,
    )
    .again_at(abi::STAGE_RESOLVED)
    .again_at(abi::STAGE_PRUNED)
    .options(&[
        Setting::new("runtime", abi::TYPE_PATHS, "Device objects, archives or PTX to add to the link"),
        Setting::new(
            "keep-prefix",
            abi::TYPE_BOOL,
            "Keep every __cuda_sanitizer* function; the default with a runtime",
        ),
        hook("hooks.global"),
        hook("hooks.shared"),
        hook("hooks.local"),
        hook("hooks.generic"),
        hook("hooks.readmetadata"),
        hook("hooks.malloc"),
        hook("hooks.free"),
        hook("hooks.fabric_endpoint_has_counted_ops"),
    ])
    .emits(&[MIXED_TOOLKITS, UNINSTRUMENTED, hooks::BAD_HOOK, hooks::IDLE_HOOK])
    .needing_link();

    fn run(link: &Link<'_>) -> Result {
        let runtime = link.option("runtime").as_paths().unwrap_or_default();
        match link.stage() {
            abi::STAGE_LOADED => {
                check_toolkits(link);
                for path in runtime {
                    link.add_input(path);
                }
            }
            abi::STAGE_RESOLVED => {
                redirect::as_requested(link);
                if link.option("keep-prefix").as_bool().unwrap_or(!runtime.is_empty()) {
                    keep_prefixed(link);
                }
            }
            _ => list_uninstrumented(link, &runtime),
        }
        Ok(())
    }
}

fn instrumented_modules<'a>(link: &Link<'a>) -> impl Iterator<Item = &'a abi::Module<'a>> {
    link.modules()
        .iter()
        .filter(|module| module.function_count != 0 && is_instrumented(link, module.first_function))
}

fn check_toolkits(link: &Link<'_>) {
    let mut modules = instrumented_modules(link);
    let Some(first) = modules.next() else { return };
    for other in modules.filter(|other| other.toolkit != first.toolkit) {
        let text = format!(
            "Cannot link sanitized object '{}' from version {} with sanitized object from a different toolkit version ({})",
            other.name, other.toolkit, first.toolkit
        );
        link.emit(MIXED_TOOLKITS, format!("{text}\n{}, and {}", origin(first), origin(other)));
    }
}

/// The toolkit 134 is CUDA 13.4.
fn origin(module: &abi::Module<'_>) -> String {
    format!("'{}' is from CUDA {}.{}", module.name, module.toolkit / 10, module.toolkit % 10)
}

fn keep_prefixed(link: &Link<'_>) {
    for function in link.functions().iter() {
        if function.name.get().starts_with(KEPT_PREFIX) {
            link.add_root(function.symbol);
        }
    }
}

fn list_uninstrumented(link: &Link<'_>, runtime: &[&Path]) {
    if !link.is_shown(UNINSTRUMENTED) || instrumented_modules(link).next().is_none() {
        return;
    }
    for (id, function) in link.functions().with_ids() {
        if function.flags & abi::IS_LIVE == 0 || is_instrumented(link, id) {
            continue;
        }
        let file = calls::file_of(link, id).to_string();
        if !runtime.iter().any(|path| comes_from(&file, path)) {
            link.emit_at(
                UNINSTRUMENTED,
                id,
                0,
                format!("'{}' in '{file}' is not instrumented", function.name),
            );
        }
    }
}

/// Whether a module is the file at `path`, or a member of that archive, which is named after it.
fn comes_from(module: &str, path: &Path) -> bool {
    module.strip_prefix(&*path.to_string_lossy()).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
}
