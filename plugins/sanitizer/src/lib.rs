//! `sanitizer`: checks the inputs that ptxas has instrumented, and can send their hooks to a vendor's runtime.
//!
//! `docs/sanitizers.md` describes it.

mod hooks;

use warpld_plugin::abi::{self, Descriptor, Setting};
use warpld_plugin::{Info, Link, Pass, Result};

/// EIATTR_SANITIZE, which is on every function of an instrumented object.
const SANITIZE: u32 = 0x5c;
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
    .emits(&[MIXED_TOOLKITS, UNINSTRUMENTED, hooks::BAD_HOOK, hooks::IDLE_HOOK]);

    fn run(link: &Link<'_>) -> Result {
        let runtime = link.option("runtime").as_paths().unwrap_or_default();
        let instrumented = || {
            link.modules()
                .iter()
                .filter(|module| module.function_count != 0 && is_instrumented(link, module.first_function))
        };
        match link.stage() {
            abi::STAGE_LOADED => {
                check_toolkits(link, instrumented());
                runtime.into_iter().for_each(|path| link.add_input(path));
            }
            abi::STAGE_RESOLVED => {
                hooks::redirect(link, || instrumented().next().map(|module| module.toolkit));
                if link.option("keep-prefix").as_bool().unwrap_or(!runtime.is_empty()) {
                    let kept = link
                        .functions()
                        .iter()
                        .filter(|function| function.name.get().starts_with(KEPT_PREFIX));
                    kept.for_each(|function| link.add_root(function.symbol));
                }
            }
            _ if link.is_shown(UNINSTRUMENTED) && instrumented().next().is_some() => {
                list_uninstrumented(link, &runtime)
            }
            _ => {}
        }
        Ok(())
    }
}

fn is_instrumented(link: &Link<'_>, function: u32) -> bool {
    link.attributes(function).iter().any(|record| record.attribute == SANITIZE)
}

fn check_toolkits<'a>(link: &Link<'a>, mut instrumented: impl Iterator<Item = &'a abi::Module<'a>>) {
    let Some(first) = instrumented.next() else { return };
    let release = |module: &abi::Module<'_>| {
        format!("'{}' is from CUDA {}.{}", module.name, module.toolkit / 10, module.toolkit % 10)
    };
    for other in instrumented.filter(|other| other.toolkit != first.toolkit) {
        let (name, version) = (other.name, other.toolkit);
        let text = format!(
            "Cannot link sanitized object '{name}' from version {version} with sanitized object from a different toolkit version ({})",
            first.toolkit
        );
        link.emit(MIXED_TOOLKITS, format!("{text}\n{}, and {}", release(first), release(other)));
    }
}

fn list_uninstrumented(link: &Link<'_>, runtime: &[&std::path::Path]) {
    for (id, function) in link
        .functions()
        .with_ids()
        .filter(|&(id, function)| function.flags & abi::IS_LIVE != 0 && !is_instrumented(link, id))
    {
        let file = link.modules()[link.symbols()[function.symbol].module].name.to_string();
        // A member of an archive is named after it.
        if !runtime.iter().any(|path| {
            file.strip_prefix(&*path.to_string_lossy())
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
        }) {
            link.emit_at(
                UNINSTRUMENTED,
                id,
                0,
                format!("'{}' in '{file}' is not instrumented", function.name),
            );
        }
    }
}
