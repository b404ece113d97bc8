//! The functions that instrumented code calls, and how to send those calls elsewhere.

use std::collections::{BTreeSet, HashMap};

use warpld_plugin::Link;
use warpld_plugin::abi::{self, Descriptor};

use crate::is_instrumented;

pub const PREFIX: &str = "__cuda_sanitizer_memcheck_";
pub const BAD_HOOK: Descriptor<'static> = Descriptor::new(
    "bad-hook",
    abi::SEVERITY_ERROR,
    "A hook's replacement must be a device function with the hook's prototype. Neither it nor anything that it calls may be instrumented, since its own accesses would call it again.",
);
pub const IDLE_HOOK: Descriptor<'static> = Descriptor::new(
    "idle-hook",
    abi::SEVERITY_WARNING,
    "A replacement was given for a hook that no input calls. Compile with --sanitize=memcheck, or from CUDA 13.4 with -fdevice-sanitize=memcheck.",
);

/// Each hook's name, with its prototypes and the first toolkit that has each.
const HOOKS: [(&str, &[(u32, &str)]); 8] = [
    ("fabric_endpoint_has_counted_ops", &[(135, "#vi")]),
    ("free", &[(0, "#vll")]),
    ("generic", &[(0, "#vlllliiii"), (134, "#vlllliii")]),
    ("global", &[(0, "#vllllii")]),
    ("local", &[(0, "#vlliiii")]),
    ("malloc", &[(0, "#lll")]),
    ("readmetadata", &[(0, "#lll")]),
    ("shared", &[(0, "#vlliiiii")]),
];

/// As in `void (64 bits, 32 bits)`.
fn describe(prototype: &str) -> String {
    let mut words = prototype.trim_start_matches('#').chars().map(|letter| match letter {
        'v' => "void".into(),
        'i' => "32 bits".into(),
        'l' => "64 bits".into(),
        other => other.to_string(),
    });
    format!("{} ({})", words.next().unwrap_or_default(), words.collect::<Vec<String>>().join(", "))
}

/// The call graph cannot tell, since in it every function of an instrumented object calls every hook.
fn calls_hook(link: &Link<'_>, function: u32, prefix: &str) -> bool {
    let own = link.functions()[function];
    let mut names =
        link.relocations(own.section).iter().map(|relocation| link.symbols()[relocation.symbol].name.get());
    is_instrumented(link, function)
        && names.any(|name| name.starts_with(prefix.as_bytes()) && name != own.name.get())
}

fn callees(link: &Link<'_>, function: u32) -> impl Iterator<Item = u32> {
    link.calls(function).iter().map(|call| link.symbols()[call.symbol].function).filter(|&id| id != abi::NONE)
}

fn reachable(link: &Link<'_>, root: u32) -> BTreeSet<u32> {
    let (mut pending, mut seen) = (vec![root], BTreeSet::from([root]));
    while let Some(function) = pending.pop() {
        pending.extend(callees(link, function).filter(|&callee| seen.insert(callee)));
    }
    seen
}

/// A chain of calls from `root` to an instrumented function.
fn path_to_instrumented(link: &Link<'_>, root: u32) -> Option<Vec<u32>> {
    let (mut pending, mut callers) = (vec![root], HashMap::from([(root, abi::NONE)]));
    while let Some(function) = pending.pop() {
        // Instrumented objects define the hooks too, but those check nothing of their own.
        if link.functions()[function].name.get().starts_with(PREFIX.as_bytes()) && function != root {
            continue;
        }
        if function == root && is_instrumented(link, root) || calls_hook(link, function, PREFIX) {
            return Some(
                std::iter::successors(Some(function), |callee| {
                    Some(callers[callee]).filter(|&id| id != abi::NONE)
                })
                .collect(),
            );
        }
        for callee in callees(link, function) {
            callers.entry(callee).or_insert_with(|| {
                pending.push(callee);
                function
            });
        }
    }
    None
}

/// Why `replacement` cannot stand for a hook with this prototype.
fn objection(link: &Link<'_>, replacement: Option<&abi::Symbol<'_>>, prototype: &str) -> Option<String> {
    let Some(symbol) = replacement.filter(|symbol| symbol.flags & abi::IS_DEFINED != 0) else {
        return Some("no input defines it\nadd its object with the option sanitizer.runtime, and declare it extern \"C\"".into());
    };
    if symbol.kind != abi::SYMBOL_FUNCTION || symbol.flags & abi::IS_KERNEL != 0 {
        return Some("it is not a device function".into());
    }
    let (file, own) = (link.modules()[symbol.module].name, symbol.prototype.to_string());
    if let Some(path) = path_to_instrumented(link, symbol.function) {
        let names: Vec<_> = path.iter().rev().map(|&id| link.demangle(link.functions()[id].name)).collect();
        let file = link.modules()[link.symbols()[link.functions()[path[0]].symbol].module].name;
        return Some(format!(
            "it would recurse, since {} in '{file}' was compiled with instrumentation",
            names.join(" -> ")
        ));
    }
    (own != prototype).then(|| {
        format!(
            "its prototype differs\nthe hook is {}\nin '{file}' it is {}",
            describe(prototype),
            describe(&own)
        )
    })
}

/// Acts on the options `hooks.NAME`. `toolkit` gives that of the instrumented inputs.
pub fn redirect(link: &Link<'_>, toolkit: impl Fn() -> Option<u32>) {
    for (name, prototypes) in HOOKS {
        let Some(wanted) = link.option(&format!("hooks.{name}")).as_str() else { continue };
        let (full_name, symbols, toolkit) = (format!("{PREFIX}{name}"), link.symbols(), toolkit());
        let to = link.find_symbol(wanted);
        let replacement = to.map(|id| &symbols[id]);
        let has_it = |&&(since, _): &&(u32, &str)| toolkit.is_none_or(|toolkit| since <= toolkit);
        let fitting = prototypes.iter().rfind(has_it).unwrap_or(&prototypes[0]).1;
        // With nothing instrumented, the prototype of any toolkit will do.
        let is_own = |&&(_, known): &&(u32, &str)| {
            toolkit.is_none() && replacement.is_some_and(|own| own.prototype.get() == known.as_bytes())
        };
        if let Some(why) =
            objection(link, replacement, prototypes.iter().find(is_own).map_or(fitting, |&(_, known)| known))
        {
            link.emit(BAD_HOOK, format!("'{wanted}' cannot replace the hook '{name}': {why}"));
            continue;
        }
        // An object may have local copies.
        let copies: BTreeSet<_> = symbols
            .iter()
            .filter(|symbol| symbol.name.get() == full_name.as_bytes())
            .map(|symbol| symbol.definition)
            .collect();
        // What the replacement calls must not lead back to it, even in the call graph alone.
        let (inner, functions) = (reachable(link, replacement.map_or(abi::NONE, |own| own.function)), || {
            0..link.functions().len() as u32
        });
        let is_exempt = |&function: &u32| {
            !is_instrumented(link, function)
                || inner.contains(&function) && !calls_hook(link, function, &full_name)
        };
        let exempt: Vec<_> = functions().filter(is_exempt).collect();
        let is_user = |&function: &u32| !link.functions()[function].name.get().starts_with(PREFIX.as_bytes());
        if !functions().any(|function| calls_hook(link, function, &full_name))
            || !functions().filter(is_user).any(|function| calls_hook(link, function, PREFIX))
        {
            let hint = if matches!(name, "malloc" | "free") {
                format!("\nptxas calls {name} itself; a plugin can wrap that")
            } else {
                String::new()
            };
            link.emit(
                IDLE_HOOK,
                format!("no input calls the hook '{name}', so '{wanted}' is not used for it{hint}"),
            );
        }
        copies.into_iter().for_each(|from| link.redirect(from, to.unwrap_or(abi::NONE), &exempt));
    }
}
