//! What passes decide about which functions and variables stay, and the check of that.

use cubin::Image;
use cubin::elf::Home;
use foldhash::{HashMap, HashSet};

use super::{Live, find_live};
use crate::link::Resolved;
use crate::link::explain::{Locator, Place};
use crate::model::{Program, Role, SectionId, SymbolId, SymbolKind};

/// Amendments to the built-in rules.
#[derive(Default)]
pub struct Decision {
    /// These stay, with all that they reach. They may be any mentions of their names.
    pub kept: Vec<SymbolId>,
    /// These go, and so does what only they reach. Each is a [`subject`].
    pub discarded: HashSet<SymbolId>,
    /// Resolved symbols whose every use was redirected, so that they need no definition.
    pub redirected: HashSet<SymbolId>,
}

/// What is going to become of a function or variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Goes,
    Stays,
    /// It stays because a pass has said so.
    Kept,
}

/// The symbol under which the fate of `symbol` is decided: a function's own, or a variable's definition.
/// `None` for what has no fate of its own, such as a kernel's parameters and shared variables.
pub fn subject(link: &Resolved<'_, '_>, symbol: SymbolId) -> Option<SymbolId> {
    let (program, id) = (&link.program, link.resolution.of(symbol));
    if let Some(function) = program.function_of(id) {
        return Some(program.functions[function].symbol);
    }
    let stands_alone =
        program.role_of(id).is_none_or(|role| role.holds_variables() || role == Role::OtherShared);
    let symbol = &program.symbols[id];
    let is_named = matches!(symbol.kind, SymbolKind::Function | SymbolKind::Variable);
    (is_named && stands_alone && !symbol.is_dynamic_shared()).then_some(id)
}

impl Decision {
    /// Whether a resolved symbol is discarded, or lies in a function that is.
    pub fn discards(&self, program: &Program<'_>, id: SymbolId) -> bool {
        if self.discarded.is_empty() {
            return false;
        }
        let subject = program.function_of(id).map_or(id, |function| program.functions[function].symbol);
        self.discarded.contains(&subject)
    }

    /// The fate of each symbol that has a [`subject`], if nothing else is decided.
    pub fn preview(&self, link: &Resolved<'_, '_>) -> Vec<Option<Fate>> {
        let (program, live) = (&link.program, find_live(link, self));
        let kept: HashSet<_> = self.kept.iter().filter_map(|&id| subject(link, id)).collect();
        let fate = |subject: SymbolId| {
            let stays = match program.function_of(subject) {
                Some(function) => live.contains(function),
                None if program.symbols[subject].kind == SymbolKind::Function => live.needed[subject],
                None => !self.discarded.contains(&subject),
            };
            match (stays, kept.contains(&subject)) {
                (false, _) => Fate::Goes,
                (true, false) => Fate::Stays,
                (true, true) => Fate::Kept,
            }
        };
        program.symbols.indices().map(|id| subject(link, id).map(fate)).collect()
    }

    /// Requires that nothing which stays refers to what goes.
    pub fn check(&self, link: &Resolved<'_, '_>) -> Result<(), String> {
        if self.discarded.is_empty() {
            return Ok(());
        }
        let (program, resolution) = (&link.program, link.resolution);
        let name = |id: SymbolId| program.symbols[id].text();
        let goes = |id: &SymbolId| self.discards(program, resolution.of(*id));
        if let Some(&kept) = self.kept.iter().find(|id| goes(id)) {
            return Err(format!("'{}' cannot go, since a pass keeps it", name(kept)));
        }
        let live = find_live(link, self);
        for function in live.functions.iter().map(|&id| &program.functions[id]) {
            let mut used = function.calls.iter().chain(&function.address_uses);
            if let Some(&used) = used.find(|id| goes(id)).filter(|_| !goes(&function.symbol)) {
                return Err(format!(
                    "'{}' cannot go, since '{}' stays and uses it",
                    name(used),
                    name(function.symbol)
                ));
            }
        }
        self.check_relocations(link, &live)
    }

    fn check_relocations(&self, link: &Resolved<'_, '_>, live: &Live) -> Result<(), String> {
        let program = &link.program;
        let mut gaps: HashMap<SectionId, Vec<_>> = HashMap::default();
        // The losing copies of a variable go with it.
        for (id, symbol) in program.symbols.iter_enumerated() {
            if let (SymbolKind::Variable, Home::Section(section)) = (symbol.kind, symbol.home)
                && self.discarded.contains(&link.resolution.of(id))
            {
                gaps.entry(section).or_default().push(symbol.value..symbol.value + symbol.size);
            }
        }
        for (id, section) in program.sections.iter_enumerated() {
            if !section.role.is_loaded() || section.role.owner().is_some_and(|owner| !live.contains(owner)) {
                continue;
            }
            let gaps = gaps.get(&id).map_or(&[][..], Vec::as_slice);
            for relocation in link.resolution.surviving_relocations(program, id, Image::Sass) {
                let target = link.resolution.of(relocation.symbol);
                if self.discards(program, target) && !gaps.iter().any(|gap| gap.contains(&relocation.offset))
                {
                    let user = Locator::new(program).holder(Place { section: id, offset: relocation.offset });
                    let user =
                        user.map_or("data".into(), |user| format!("'{}'", program.symbols[user].text()));
                    let name = program.symbols[target].text();
                    return Err(format!("'{name}' cannot go, since {user} stays and uses it"));
                }
            }
        }
        Ok(())
    }
}
