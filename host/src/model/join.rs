//! Joins programs in order, renumbering their parts.

use cubin::elf::Home;

use super::{Function, InCode, Module, Program, Role, Section, Symbol};
use crate::base::workers::Workers;

/// Fewer modules are joined by one thread.
const PARALLEL_COUNT: usize = 64;

/// How many of each part come before a program's own.
#[derive(Clone, Copy, Default)]
struct Bases {
    modules: usize,
    sections: usize,
    symbols: usize,
    functions: usize,
}

impl Bases {
    fn after(self, part: &Program<'_>) -> Self {
        Self {
            modules: self.modules + part.modules.len(),
            sections: self.sections + part.sections.len(),
            symbols: self.symbols + part.symbols.len(),
            functions: self.functions + part.functions.len(),
        }
    }

    fn module(self, mut module: Module<'_>) -> Module<'_> {
        module.symbols = module.symbols.start + self.symbols..module.symbols.end + self.symbols;
        module
    }

    fn section(self, mut section: Section<'_>) -> Section<'_> {
        section.module += self.modules;
        if let Role::Code(owner) | Role::Parameters(owner) | Role::Pool(owner) | Role::KernelShared(owner) =
            &mut section.role
        {
            *owner += self.functions;
        }
        for relocation in section.all_relocations() {
            relocation.symbol += self.symbols;
        }
        section
    }

    fn symbol(self, mut symbol: Symbol<'_>) -> Symbol<'_> {
        symbol.module += self.modules;
        if let Home::Section(section) = &mut symbol.home {
            *section += self.sections;
        }
        symbol
    }

    fn place(self, mut place: InCode) -> InCode {
        if let InCode::Own(function) | InCode::Alias(function) | InCode::Within(function) = &mut place {
            *function += self.functions;
        }
        place
    }

    fn function(self, mut function: Function<'_>) -> Function<'_> {
        function.symbol += self.symbols;
        function.code += self.sections;
        let owned = [&mut function.parameters, &mut function.pool, &mut function.shared];
        for section in owned.into_iter().flatten() {
            *section += self.sections;
        }
        for symbol in function.calls.iter_mut().chain(&mut function.address_uses) {
            *symbol += self.symbols;
        }
        function
    }
}

/// Moves one kind of part from each program to the end of `whole`.
fn extend<T>(whole: &mut Vec<T>, parts: Vec<Vec<T>>, bases: &[Bases], renumber: impl Fn(Bases, T) -> T) {
    whole.reserve(parts.iter().map(Vec::len).sum());
    for (part, &bases) in parts.into_iter().zip(bases) {
        whole.extend(part.into_iter().map(|item| renumber(bases, item)));
    }
}

impl Program<'_> {
    pub fn append(&mut self, parts: Vec<Self>, workers: &Workers) {
        let mut next = Bases::default().after(self);
        let advance = |part| {
            let start = next;
            next = start.after(part);
            start
        };
        let bases: Vec<_> = parts.iter().map(advance).collect();
        let (modules, sections, symbols, places, functions) = parts
            .into_iter()
            .map(|part| {
                (part.modules.raw, part.sections.raw, part.symbols.raw, part.places.raw, part.functions.raw)
            })
            .collect();
        workers.join(
            bases.len() >= PARALLEL_COUNT,
            || {
                extend(&mut self.modules.raw, modules, &bases, Bases::module);
                extend(&mut self.sections.raw, sections, &bases, Bases::section);
                extend(&mut self.functions.raw, functions, &bases, Bases::function);
            },
            || {
                extend(&mut self.symbols.raw, symbols, &bases, Bases::symbol);
                extend(&mut self.places.raw, places, &bases, Bases::place);
            },
        );
    }
}
