//! Sends the uses of one symbol to another: in relocations, and in the call graph.

use foldhash::{HashMap, HashSet};

use super::{Applied, function_id, symbol_id};
use crate::link::Link;
use crate::model::{FunctionId, Role, Symbol, SymbolId, SymbolKind};

/// Both symbols are resolved.
pub struct Redirect {
    from: SymbolId,
    to: SymbolId,
    exempt: HashSet<FunctionId>,
}

pub fn check(link: &Link<'_>, from: u32, to: u32, exempt: &[u32]) -> Applied<Redirect> {
    let (program, resolution) = (&link.program, &link.resolution);
    let (from, to) = (resolution.of(symbol_id(link, from)?), resolution.of(symbol_id(link, to)?));
    let (old, new) = (&program.symbols[from], &program.symbols[to]);
    // A driver function's prototype goes on after a bar, with its register convention.
    let prototype = |symbol: &Symbol<'_>| {
        link.names.text(symbol.prototype.or(symbol.address_taken_as)?).split(|&byte| byte == b'|').next()
    };
    let is_own_of_kernel =
        |id| matches!(program.role_of(id), Some(Role::KernelShared(_) | Role::Parameters(_) | Role::Pool(_)));
    let objection = if !new.is_defined() {
        Some("the replacement is undefined")
    } else if old.kind != new.kind
        || old.flags != new.flags
        || !matches!(old.kind, SymbolKind::Function | SymbolKind::Variable)
    {
        Some("they must be two functions, two kernels, or two variables in one memory space")
    } else if prototype(old).zip(prototype(new)).is_some_and(|(old, new)| old != new) {
        Some("their prototypes differ")
    } else if old.kind == SymbolKind::Variable && (new.size < old.size || is_own_of_kernel(to)) {
        Some("the replacement is smaller, or belongs to one function")
    } else {
        None
    };
    if let Some(objection) = objection {
        return Err(format!("'{}' cannot be redirected to '{}': {objection}", old.text(), new.text()));
    }
    let mut exempt = exempt.iter().map(|&id| function_id(link, id)).collect::<Applied<HashSet<_>>>()?;
    // A function names itself to form its return addresses.
    exempt.extend(program.function_of(from));
    Ok(Redirect { from, to, exempt })
}

/// The redirects of one batch take effect at once, so they do not chain.
pub fn apply(link: &mut Link<'_>, redirects: Vec<Redirect>) -> Applied {
    if redirects.is_empty() {
        return Ok(());
    }
    let (program, resolution) = (&mut link.program, &link.resolution);
    let mut by_source = HashMap::default();
    for redirect in &redirects {
        if by_source.insert(redirect.from, redirect).is_some() {
            return Err(format!("'{}' is redirected twice", program.symbols[redirect.from].text()));
        }
    }
    let mut still_used = HashSet::default();
    let mut send =
        |symbol: &mut SymbolId, user: Option<FunctionId>| match by_source.get(&resolution.of(*symbol)) {
            Some(redirect) if user.is_some_and(|user| redirect.exempt.contains(&user)) => {
                _ = still_used.insert(redirect.from)
            }
            Some(redirect) => *symbol = redirect.to,
            None => {}
        };
    for section in program.sections.iter_mut().filter(|section| !matches!(section.role, Role::Debug(_))) {
        let user = section.role.owner();
        section.all_relocations().for_each(|relocation| send(&mut relocation.symbol, user));
    }
    for (id, function) in program.functions.iter_mut_enumerated() {
        function.calls.iter_mut().chain(&mut function.address_uses).for_each(|symbol| send(symbol, Some(id)));
    }
    for Redirect { from, to, .. } in redirects {
        let taken_as = program.symbols[from].address_taken_as;
        program.symbols[to].address_taken_as = program.symbols[to].address_taken_as.or(taken_as);
        if !still_used.contains(&from) {
            link.requests.unused.insert(from);
        }
    }
    Ok(())
}
