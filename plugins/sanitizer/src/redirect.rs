//! Sends the calls of a hook to the replacement that an option names.

use std::collections::BTreeSet;

use warpld_plugin::{Link, abi};

use crate::calls::{self, calls_hook, is_instrumented};
use crate::hooks::{self, BAD_HOOK, HOOKS, Hook, IDLE_HOOK};
use crate::instrumented_modules;

/// Acts on the options `hooks.NAME`.
pub fn as_requested(link: &Link<'_>) {
    for hook in &HOOKS {
        let name = hook.name;
        let Some(wanted) = link.option(&format!("hooks.{name}")).as_str() else { continue };
        match find_replacement(link, hook, wanted) {
            Ok(replacement) => {
                warn_if_idle(link, hook, wanted);
                redirect(link, hook, replacement);
            }
            Err(why) => link.emit(BAD_HOOK, format!("'{wanted}' cannot replace the hook '{name}': {why}")),
        }
    }
}

/// The symbol with the name `wanted`, or why it cannot stand for the hook.
fn find_replacement(link: &Link<'_>, hook: &Hook, wanted: &str) -> Result<u32, String> {
    let Some(id) = link.find_symbol(wanted).filter(|&id| link.symbols()[id].flags & abi::IS_DEFINED != 0)
    else {
        return Err("no input defines it\nadd its object with the option sanitizer.runtime, and declare it extern \"C\"".into());
    };
    let symbol = &link.symbols()[id];
    if symbol.kind != abi::SYMBOL_FUNCTION || symbol.flags & abi::IS_KERNEL != 0 {
        return Err("it is not a device function".into());
    }
    if let Some(path) = calls::path_to_instrumented(link, symbol.function) {
        let names: Vec<_> =
            path.iter().map(|&function| link.demangle(link.functions()[function].name)).collect();
        let chain = names.join(" -> ");
        let file = calls::file_of(link, path[path.len() - 1]);
        return Err(format!("it would recurse, since {chain} in '{file}' was compiled with instrumentation"));
    }
    let toolkit = instrumented_modules(link).next().map(|module| module.toolkit);
    let offered = symbol.prototype.to_string();
    let expected = hook.prototype(toolkit, offered.as_bytes());
    if offered != expected {
        let file = link.modules()[symbol.module].name;
        let (expected, offered) = (hooks::describe(expected), hooks::describe(&offered));
        return Err(format!("its prototype differs\nthe hook is {expected}\nin '{file}' it is {offered}"));
    }
    Ok(id)
}

fn warn_if_idle(link: &Link<'_>, hook: &Hook, wanted: &str) {
    let symbol_name = hook.symbol_name();
    let is_called = function_ids(link).any(|function| calls_hook(link, function, &symbol_name));
    // Hooks call each other, which counts only if the program calls any of them.
    if is_called
        && function_ids(link)
            .any(|function| !calls::is_hook(link, function) && calls_hook(link, function, hooks::PREFIX))
    {
        return;
    }
    let name = hook.name;
    let mut text = format!("no input calls the hook '{name}', so '{wanted}' is not used for it");
    if matches!(name, "malloc" | "free") {
        text += &format!("\nptxas calls {name} itself; a plugin can wrap that");
    }
    link.emit(IDLE_HOOK, text);
}

fn redirect(link: &Link<'_>, hook: &Hook, replacement: u32) {
    let symbol_name = hook.symbol_name();
    // What the replacement calls must not lead back to it, even in the call graph alone.
    let below_replacement = calls::reachable(link, link.symbols()[replacement].function);
    let mut exempt = Vec::new();
    for function in function_ids(link) {
        if !is_instrumented(link, function)
            || below_replacement.contains(&function) && !calls_hook(link, function, &symbol_name)
        {
            exempt.push(function);
        }
    }
    // An object may have local copies.
    let mentions = link.symbols().iter().filter(|symbol| symbol.name.get() == symbol_name.as_bytes());
    let copies: BTreeSet<_> = mentions.map(|symbol| symbol.definition).collect();
    for copy in copies {
        link.redirect(copy, replacement, &exempt);
    }
}

fn function_ids(link: &Link<'_>) -> std::ops::Range<u32> {
    0..link.functions().len() as u32
}
