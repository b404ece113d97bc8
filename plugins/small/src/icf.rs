//! `icf`: keeps one copy of identical functions.
//!
//! Two functions are identical if their code, constants and attributes are, and they refer to the same things. Callees
//! are taken first, so that two callers count as identical once their callees have been folded. A function whose address
//! could be seen has no part in this, so no comparison of pointers changes its result.
//!
//! ```text
//! less<int*>, less<char*>    the same code: less<char*> goes
//! sort<int*>, sort<char*>    both now call less<int*>: sort<char*> goes
//! ```

use foldhash::HashMap;
use warpld_plugin::{CallKind, Fate, Function, FunctionId, Info, Link, Pass, Result, Stage, abi};

use crate::{LIMITED, SAVED, may_remove, sections_of_functions};

const CALLS: [u32; 2] = [abi::RELOCATION_ABS47_34, abi::RELOCATION_ABS55_16_34];
/// These hold the indices of symbols in their own module, so equal bytes would prove nothing.
const NAMING_SYMBOLS: [u32; 9] = [
    abi::ATTRIBUTE_IMAGE_SLOT,
    abi::ATTRIBUTE_IMAGE_OFFSET,
    abi::ATTRIBUTE_IMAGE_SIZE,
    abi::ATTRIBUTE_TEXTURE_NORMALIZED,
    abi::ATTRIBUTE_SAMPLER_INIT,
    abi::ATTRIBUTE_SAMPLER_FORCE_UNNORMALIZED,
    abi::ATTRIBUTE_BINDLESS_IMAGE_OFFSETS,
    abi::ATTRIBUTE_LOAD_CACHE_REQUEST,
    abi::ATTRIBUTE_SAM_REGION_STACK_SIZE,
];

/// The pass.
pub struct Icf;

impl Pass for Icf {
    const INFO: Info =
        Info::at(Stage::Resolved, "icf", "Folds identical functions whose addresses are not taken")
            .emits(&[SAVED, LIMITED])
            .needing_link();

    fn run(link: &Link<'_>) -> Result {
        if !may_remove(link) {
            return Ok(());
        }
        let sections = sections_of_functions(link);
        let stand_ins = (0..link.functions().len() as u32).collect();
        let mut folder = Folder { link, sections, stand_ins };
        let mut first_of_kind = HashMap::default();
        let (mut count, mut bytes) = (0, 0);
        for function in callees_first(link, &candidates(link)) {
            let first: Function<'_> = *first_of_kind.entry(folder.describe(function)).or_insert(function);
            if first != function {
                folder.stand_ins[function.id().0 as usize] = first.id().0;
                function.symbol().fold_into(first.symbol());
                (count, bytes) = (count + 1, bytes + function.symbol().size());
            }
        }
        link.emit(SAVED, format!("folded {count} functions, of {bytes} bytes"));
        Ok(())
    }
}

/// For each function, whether it stays and is only ever reached by a call of its own name.
fn candidates(link: &Link<'_>) -> Vec<bool> {
    let is_plain = |function: Function<'_>| {
        let symbol = function.symbol();
        symbol.definition() == Some(symbol)
            && symbol.fate() == Fate::Stays
            && !(symbol.is_kernel() || symbol.is_address_taken() || symbol.is_added())
            && !function.attributes().iter().any(|record| NAMING_SYMBOLS.contains(&record.attribute))
    };
    let mut is_candidate: Vec<_> = link.all_functions().map(is_plain).collect();
    let mut rule_out = |function: u32| {
        if function != abi::NONE {
            is_candidate[function as usize] = false;
        }
    };
    let (symbols, functions) = (link.symbols(), link.functions());
    for &id in link.looked_up().iter() {
        rule_out(symbols[id].function);
    }
    for (id, symbol) in symbols.with_ids() {
        let is_alias = symbol.kind == abi::SYMBOL_FUNCTION
            && symbol.value == 0
            && functions.get(symbol.function).is_some_and(|function| function.symbol != id);
        if is_alias {
            rule_out(symbol.function);
        }
    }
    for (id, section) in
        link.sections().with_ids().filter(|(_, section)| section.kind != abi::SECTION_UNLOADED)
    {
        let user = link.function_with(FunctionId(section.function)).map(Function::symbol);
        // A losing copy names the winner to form its own return addresses.
        if user.is_some_and(|user| user.fate() == Fate::Goes || user.definition() != Some(user)) {
            continue;
        }
        for relocation in link.relocations(id).iter() {
            let target = symbols[relocation.symbol].definition;
            let owner = owner(link, target);
            let is_call = CALLS.contains(&relocation.kind)
                && functions.get(owner).is_some_and(|owner| owner.symbol == target);
            if owner != section.function && !is_call {
                rule_out(owner);
            }
        }
    }
    is_candidate
}

/// The function in whose code or pool a symbol lies, or `NONE`.
fn owner(link: &Link<'_>, symbol: u32) -> u32 {
    link.sections().get(link.symbols()[symbol].section).map_or(abi::NONE, |section| section.function)
}

/// The candidates, each after those that it calls, except within a cycle.
fn callees_first<'l>(link: &'l Link<'_>, is_candidate: &[bool]) -> Vec<Function<'l>> {
    enum Step<'l> {
        Enter(Function<'l>),
        Leave(Function<'l>),
    }
    let (mut order, mut is_waiting) = (Vec::new(), is_candidate.to_vec());
    for start in link.all_functions() {
        let mut steps = vec![Step::Enter(start)];
        while let Some(step) = steps.pop() {
            match step {
                Step::Leave(function) => order.push(function),
                Step::Enter(function) if std::mem::take(&mut is_waiting[function.id().0 as usize]) => {
                    steps.push(Step::Leave(function));
                    let direct = function.calls().filter(|&(kind, _)| kind == CallKind::Direct);
                    steps.extend(direct.filter_map(|(_, callee)| callee.function()).map(Step::Enter));
                }
                Step::Enter(_) => {}
            }
        }
    }
    order
}

/// All that decides what a function does, and what it needs.
#[derive(PartialEq, Eq, Hash)]
struct Description<'l> {
    sections: Vec<SectionDescription<'l>>,
    prototype: &'l [u8],
    registers: u32,
    frame_size: u32,
    is_for_another_chip: bool,
    attributes: Vec<(u32, u32, u32, &'l [u8])>,
    calls: Vec<(CallKind, Target)>,
}

#[derive(PartialEq, Eq, Hash)]
struct SectionDescription<'l> {
    kind: u32,
    align: u64,
    contents: &'l [u8],
    relocations: Vec<Reference>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Reference {
    offset: u64,
    kind: u32,
    addend: Option<i64>,
    target: Target,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Target {
    /// A place in one of the function's own sections.
    Own {
        section_kind: u32,
        offset: u64,
    },
    Symbol(u32),
}

struct Folder<'l> {
    link: &'l Link<'l>,
    sections: Vec<Vec<u32>>,
    /// For each function, the one that it is folded into, or itself.
    stand_ins: Vec<u32>,
}

impl<'l> Folder<'l> {
    fn target(&self, user: Function<'_>, mention: u32) -> Target {
        let link = self.link;
        let id = link.symbols()[mention].definition;
        let (symbol, owner) = (&link.symbols()[id], owner(link, id));
        if owner == user.id().0 {
            return Target::Own { section_kind: link.sections()[symbol.section].kind, offset: symbol.value };
        }
        match self.stand_ins.get(owner as usize) {
            Some(&stand_in) if stand_in != owner => Target::Symbol(link.functions()[stand_in].symbol),
            _ => Target::Symbol(id),
        }
    }

    fn describe(&self, function: Function<'l>) -> Description<'l> {
        let mut sections = Vec::new();
        for &id in &self.sections[function.id().0 as usize] {
            let mut relocations = Vec::new();
            for row in self.link.relocations(id).iter() {
                let (addend, target) =
                    ((row.has_addend != 0).then_some(row.addend), self.target(function, row.symbol));
                relocations.push(Reference { offset: row.offset, kind: row.kind, addend, target });
            }
            relocations.sort_unstable();
            let &abi::Section { kind, align, contents, .. } = &self.link.sections()[id];
            sections.push(SectionDescription { kind, align, contents: contents.get(), relocations });
        }
        let mut calls: Vec<_> =
            function.calls().map(|(kind, callee)| (kind, self.target(function, callee.id().0))).collect();
        calls.sort_unstable();
        calls.dedup();
        // The relocations say all that the list of external names does.
        let attributes = function.attributes().iter().filter(|row| row.attribute != abi::ATTRIBUTE_EXTERNS);
        Description {
            sections,
            prototype: function.symbol().row().prototype.get(),
            registers: function.registers(),
            frame_size: function.frame_size(),
            is_for_another_chip: function.row().flags & abi::IS_FOR_ANOTHER_CHIP != 0,
            attributes: attributes
                .map(|row| (row.attribute, row.format, row.number, row.payload.get()))
                .collect(),
            calls,
        }
    }
}
