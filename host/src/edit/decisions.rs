//! Edits that amend or make the decisions of `resolve`, `prune` and `layout`. Each phase's module has the check.

use cubin::elf::Space;
use foldhash::{HashMap, HashSet};

use super::{Applied, Editor};
use crate::link::{Phase, Stage, prune};
use crate::model::{FunctionId, NameId, SymbolId, SymbolKind};

/// What one pass has decided about.
#[derive(Default)]
pub struct Mentioned {
    names: HashSet<NameId>,
    kept: HashSet<SymbolId>,
    discarded: HashSet<SymbolId>,
    ordered: HashSet<FunctionId>,
    placed: HashSet<SymbolId>,
}

impl Editor<'_, '_> {
    pub(super) fn choose_definition(&mut self, id: SymbolId, mentioned: &mut Mentioned) -> Applied {
        let program = &self.loaded.program;
        let (symbol, file) = (&program.symbols[id], program.file_of(id));
        let Some(name) = symbol.key.filter(|_| symbol.is_defined()) else {
            return Err(format!("'{}' in '{file}' is not the definition of a global name", symbol.text()));
        };
        let earlier = self.decisions.resolve.definitions.insert(name, id);
        if !mentioned.names.insert(name) && earlier != Some(id) {
            return Err(format!("it chooses two definitions of '{}'", symbol.text()));
        }
        Ok(())
    }

    pub(super) fn add_root(&mut self, id: SymbolId) -> Applied {
        let symbol = &self.loaded.program.symbols[id];
        if !matches!(symbol.kind, SymbolKind::Function | SymbolKind::Variable) {
            return Err(format!("the root '{}' is neither a function nor a variable", symbol.text()));
        }
        self.decisions.prune.kept.push(id);
        Ok(())
    }

    fn subject(&self, id: SymbolId) -> Applied<SymbolId> {
        prune::subject(&self.resolved(), id).ok_or_else(|| {
            let name = self.loaded.program.symbols[id].text();
            format!("'{name}' is not a function or variable that can stay or go by itself")
        })
    }

    pub(super) fn keep(&mut self, id: SymbolId, mentioned: &mut Mentioned) -> Applied {
        let subject = self.subject(id)?;
        mentioned.kept.insert(subject);
        self.decisions.prune.kept.push(id);
        // A later pass may overrule an earlier one. One that contradicts itself fails the check.
        if !mentioned.discarded.contains(&subject) {
            self.decisions.prune.discarded.remove(&subject);
        }
        Ok(())
    }

    pub(super) fn discard(&mut self, id: SymbolId, mentioned: &mut Mentioned) -> Applied {
        let subject = self.subject(id)?;
        mentioned.discarded.insert(subject);
        self.discard_subject(subject)
    }

    fn discard_subject(&mut self, id: SymbolId) -> Applied {
        let symbol = &self.loaded.program.symbols[id];
        if symbol.flags.is_managed() {
            return Err(format!(
                "'{}' cannot go, since host code looks up each managed variable at start",
                symbol.text()
            ));
        }
        if symbol.kind == SymbolKind::Variable && self.loaded.format.is_relocatable {
            return Err(format!("'{}' cannot go, since a partial link keeps all variables", symbol.text()));
        }
        self.decisions.prune.discarded.insert(id);
        Ok(())
    }

    pub(super) fn order_functions(&mut self, first: &[FunctionId], mentioned: &mut Mentioned) -> Applied {
        mentioned.ordered.extend(first);
        let link = self.results.pruned(self.loaded).expect("the edit's rule asks for the pruned stage");
        self.decisions.layout.put_first(&link, first)
    }

    pub(super) fn place(&mut self, id: SymbolId, offset: u64, mentioned: &mut Mentioned) {
        let id = self.resolved().resolution.of(id);
        mentioned.placed.insert(id);
        self.decisions.layout.offsets.insert(id, offset);
    }

    pub(super) fn place_shared(&mut self, id: SymbolId, offset: u64, mentioned: &mut Mentioned) -> Applied {
        let symbol = &self.loaded.program.symbols[id];
        if symbol.flags.space() != Space::SHARED {
            return Err(format!("'{}' is not a shared variable that gets an offset", symbol.text()));
        }
        if offset > u32::MAX.into() {
            return Err(format!("the offset {offset:#x} is beyond any shared memory"));
        }
        self.place(id, offset, mentioned);
        Ok(())
    }

    /// Leaves nothing of `phase`'s decision to the built-in rules.
    pub(super) fn take_as_whole(&mut self, phase: Phase, mentioned: &Mentioned) -> Applied {
        match phase {
            Phase::Resolve => self.require_all_chosen(mentioned),
            Phase::Prune => self.discard_all_but_kept(mentioned),
            Phase::Layout => self.require_all_placed(mentioned),
            Phase::Load | Phase::Resources | Phase::Relocate | Phase::Write => {
                unreachable!("a pipeline replaces only phases that make a decision")
            }
        }
    }

    /// A name with one definition leaves no choice.
    fn require_all_chosen(&self, mentioned: &Mentioned) -> Applied {
        let program = &self.loaded.program;
        let mut first_definitions = HashMap::default();
        for (id, symbol) in program.symbols.iter_enumerated().filter(|(_, symbol)| symbol.is_defined()) {
            if let Some(name) = symbol.key.filter(|name| !mentioned.names.contains(name))
                && let Some(first) = first_definitions.insert(name, id)
            {
                let (name, first, second) = (symbol.text(), program.file_of(first), program.file_of(id));
                return Err(format!(
                    "it chooses no definition of '{name}', which both '{first}' and '{second}' define"
                ));
            }
        }
        Ok(())
    }

    fn discard_all_but_kept(&mut self, mentioned: &Mentioned) -> Applied {
        let link = self.resolved();
        let mut unmentioned = Vec::new();
        for &id in &link.resolution.definitions {
            if prune::subject(&link, id) == Some(id) && !mentioned.kept.contains(&id) {
                unmentioned.push(id);
            }
        }
        for id in unmentioned {
            self.discard_subject(id)?;
        }
        Ok(())
    }

    fn require_all_placed(&self, mentioned: &Mentioned) -> Applied {
        let link = self.pruned();
        if let Some(&function) =
            link.live.functions.iter().find(|function| !mentioned.ordered.contains(function))
        {
            return Err(format!("its order leaves out '{}'", link.program.function_symbol(function).text()));
        }
        self.check_decisions()?;
        for placement in self.decisions.layout.preview(&link) {
            if !mentioned.placed.contains(&placement.symbol) {
                return Err(format!(
                    "it gives '{}' no offset",
                    link.program.symbols[placement.symbol].text()
                ));
            }
        }
        Ok(())
    }

    /// Each pass has to leave a decision that can be carried out, so that a refusal names the pass at fault.
    pub(super) fn check_decisions(&self) -> Applied {
        match self.stage {
            Stage::Resolved => self.decisions.prune.check(&self.resolved()),
            Stage::Resources => self.decisions.layout.check(&self.pruned()),
            _ => Ok(()),
        }
    }
}
