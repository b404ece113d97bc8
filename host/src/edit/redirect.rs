//! Sends the uses of one symbol to another: in relocations, and in the call graph.

use foldhash::{HashMap, HashSet};
use sass::convention::MOST_REGISTERS_AS_DRIVER;

use super::{Applied, Editor};
use crate::link::Resolved;
use crate::model::{FunctionId, Role, Symbol, SymbolId, SymbolKind};

/// Both symbols are resolved.
pub struct Redirect {
    from: SymbolId,
    to: SymbolId,
    exempt: HashSet<FunctionId>,
    /// If `from` is a function of the driver: `to` and all that it can call.
    stand_ins: Vec<FunctionId>,
}

impl Redirect {
    pub fn check(
        link: &Resolved<'_, '_>,
        from: SymbolId,
        named: SymbolId,
        exempt: &[FunctionId],
    ) -> Applied<Self> {
        let program = &link.program;
        let (from, to) = (link.resolution.of(from), link.resolution.of(named));
        if from == to && named != to && program.symbols[named].is_defined() {
            return Err(format!(
                "'{}' cannot be redirected to its copy in '{}', which has lost; choose_definition picks a copy",
                program.symbols[from].text(),
                program.file_of(named)
            ));
        }
        if let Some(objection) = objection(link, from, to) {
            let (from, to) = (program.symbols[from].text(), program.symbols[to].text());
            return Err(format!("'{from}' cannot be redirected to '{to}': {objection}"));
        }
        // A function names itself to form its return addresses.
        let exempt: HashSet<_> = exempt.iter().copied().chain(program.function_of(from)).collect();
        let stand_ins = stand_ins(link, from, to, &exempt).map_err(|why| {
            format!(
                "'{}' cannot be redirected to '{}': {why}",
                program.symbols[from].text(),
                program.symbols[to].text()
            )
        })?;
        Ok(Self { from, to, exempt, stand_ins })
    }
}

/// The driver's functions change fewer registers than others, and ptxas keeps values in the rest across calls of them.
/// Their prototypes say so after a bar. A function that takes such calls has to keep those registers too.
fn stand_ins(
    link: &Resolved<'_, '_>,
    from: SymbolId,
    to: SymbolId,
    exempt: &HashSet<FunctionId>,
) -> Applied<Vec<FunctionId>> {
    let program = &link.program;
    if !program.symbols[from].prototype.is_some_and(|prototype| link.names.text(prototype).contains(&b'|')) {
        return Ok(Vec::new());
    }
    let is_at_risk = |id: &FunctionId| {
        let calls_it = program.functions[*id].calls.iter().any(|&callee| link.resolution.of(callee) == from);
        calls_it && program.functions[*id].registers > MOST_REGISTERS_AS_DRIVER && !exempt.contains(id)
    };
    let caller = link.resolution.functions.iter().copied().find(is_at_risk);
    let (mut found, mut pending) = (Vec::new(), Vec::from_iter(program.function_of(to)));
    while let Some(id) = pending.pop() {
        if found.contains(&id) {
            continue;
        }
        let function = &program.functions[id];
        let may_change_them =
            function.registers > MOST_REGISTERS_AS_DRIVER || !function.indirect_calls.is_empty();
        if let Some(caller) = caller.filter(|_| may_change_them) {
            let [caller, name] = [caller, id].map(|id| program.function_symbol(id).text());
            return Err(format!(
                "'{caller}' counts on the driver to keep R32 and above, and '{name}' may change them; \
                 compile that with -maxrregcount=32, and without calls through pointers"
            ));
        }
        found.push(id);
        pending.extend(function.calls.iter().filter_map(|&callee| link.resolution.function(program, callee)));
    }
    Ok(found)
}

fn objection(link: &Resolved<'_, '_>, from: SymbolId, to: SymbolId) -> Option<&'static str> {
    let (old, new) = (&link.program.symbols[from], &link.program.symbols[to]);
    if !new.is_defined() {
        return Some("the replacement is undefined");
    }
    if old.kind != new.kind
        || old.flags != new.flags
        || !matches!(old.kind, SymbolKind::Function | SymbolKind::Variable)
    {
        return Some("they must be two functions, two kernels, or two variables in one memory space");
    }
    // A driver function's prototype goes on after a bar, with its register convention.
    let prototype = |symbol: &Symbol<'_>| {
        link.names.text(symbol.prototype.or(symbol.address_taken_as)?).split(|&byte| byte == b'|').next()
    };
    if prototype(old).zip(prototype(new)).is_some_and(|(old, new)| old != new) {
        return Some("their prototypes differ");
    }
    let has_owner = link.program.role_of(to).and_then(Role::owner).is_some();
    if old.kind == SymbolKind::Variable && (new.size < old.size || has_owner) {
        return Some("the replacement is smaller, or belongs to one function");
    }
    None
}

impl Editor<'_, '_> {
    /// The redirects of one pass take effect at once, so they do not chain.
    pub(super) fn redirect(&mut self, redirects: &[Redirect]) -> Applied {
        let Some(resolution) = self.results.resolution.filter(|_| !redirects.is_empty()) else {
            return Ok(());
        };
        self.ledger.may_raise_needs = true;
        let program = &mut self.loaded.program;
        let mut by_source = HashMap::default();
        for redirect in redirects {
            if by_source.insert(redirect.from, redirect).is_some() {
                return Err(format!("'{}' is redirected twice", program.symbols[redirect.from].text()));
            }
        }
        let mut still_used = HashSet::default();
        let mut send = |symbol: &mut SymbolId, user: Option<FunctionId>| {
            let Some(redirect) = by_source.get(&resolution.of(*symbol)) else { return };
            if user.is_some_and(|user| redirect.exempt.contains(&user)) {
                still_used.insert(redirect.from);
            } else {
                *symbol = redirect.to;
            }
        };
        for section in program.sections.iter_mut().filter(|section| section.role.is_loaded()) {
            let user = section.role.owner();
            for relocation in section.all_relocations() {
                send(&mut relocation.symbol, user);
            }
        }
        for (id, function) in program.functions.iter_mut_enumerated() {
            for symbol in function.calls.iter_mut().chain(&mut function.address_uses) {
                send(symbol, Some(id));
            }
        }
        for &Redirect { from, to, ref stand_ins, .. } in redirects {
            for &id in stand_ins {
                program.functions[id].stands_in_for_driver = true;
            }
            let taken_as = program.symbols[from].address_taken_as;
            program.symbols[to].address_taken_as = program.symbols[to].address_taken_as.or(taken_as);
            if !still_used.contains(&from) {
                self.decisions.prune.redirected.insert(from);
            }
        }
        Ok(())
    }
}
