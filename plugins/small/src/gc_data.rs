//! `gc-data`: removes the variables that neither live code nor the host names.
//!
//! It marks all that the kernels and the host's variables lead to, through calls and relocations, and discards the rest.
//! A function whose address only unmarked data holds goes too, since no pointer to it can come about.
//!
//! ```text
//! kernel -> f -> table -> g      all four stay
//! vtable -> h -> counter         all three go. nvlink keeps them, since the address of h is taken
//! ```

use foldhash::HashMap;
use warpld_plugin::abi::{self, Setting};
use warpld_plugin::{
    Area, CallKind, Fate, FunctionId, Info, Link, Pass, Result, SettingType, Stage, Symbol, SymbolId,
    SymbolKind,
};
use wildmatch::WildMatch;

use crate::{LIMITED, SAVED, may_remove, sections_of_functions};

const AREAS: [(Area, &str); 4] = [
    (Area::Data, "global variables with initial values"),
    (Area::Zeros, "global variables that start as zeros"),
    (Area::Constant, "constants"),
    (Area::Shared, "shared variables"),
];

/// The pass.
pub struct GcData;

impl Pass for GcData {
    const INFO: Info = Info::at(
        Stage::Resolved,
        "gc-data",
        "Removes the variables that neither live code nor the host names",
    )
    .options(&[Setting::of(
        SettingType::String,
        "keep",
        "Variables that stay, by their names in the cubin, with commas between and * for any text",
    )])
    .emits(&[SAVED, LIMITED])
    .needing_link();

    fn run(link: &Link<'_>) -> Result {
        if !may_remove(link) {
            return Ok(());
        }
        if let Some(why) = link.why_all_looked_up() {
            link.emit(LIMITED, format!("all global and constant variables stay, since {why}"));
        }
        let (pointers, loose) = pointers(link);
        let mut marks = Marks { link, is_marked: vec![false; link.symbols().len()], pending: Vec::new() };
        for id in roots(link).into_iter().chain(loose) {
            marks.mark(id);
        }
        marks.follow(&pointers);

        let (mut variables, mut functions, mut bytes) = (0, 0, 0);
        for symbol in link.all_symbols().filter(|&symbol| is_subject(link, symbol)) {
            if !marks.is_marked[symbol.id().0 as usize] && symbol.fate() == Fate::Stays {
                symbol.discard();
                *if symbol.kind() == SymbolKind::Variable { &mut variables } else { &mut functions } += 1;
                bytes += symbol.size();
            }
        }
        link.emit(
            SAVED,
            format!("removed {variables} variables and {functions} functions, of {bytes} bytes"),
        );
        Ok(())
    }
}

/// The symbol that stands for a function or variable: a function's own, or a variable's definition.
fn subject(link: &Link<'_>, id: u32) -> u32 {
    let definition = link.symbols()[id].definition;
    link.functions().get(link.symbols()[definition].function).map_or(definition, |function| function.symbol)
}

fn is_subject(link: &Link<'_>, symbol: Symbol<'_>) -> bool {
    symbol.is_defined() && subject(link, symbol.id().0) == symbol.id().0
}

fn area_of(link: &Link<'_>, symbol: Symbol<'_>) -> Option<Area> {
    if symbol.kind() != SymbolKind::Variable || !symbol.is_defined() {
        return None;
    }
    // A common variable has no section.
    let Some(section) = link.sections().get(symbol.row().section) else { return Some(Area::Zeros) };
    match section.kind {
        abi::SECTION_GLOBAL if section.contents.get().is_empty() => Some(Area::Zeros),
        abi::SECTION_GLOBAL => Some(Area::Data),
        abi::SECTION_CONSTANT => Some(Area::Constant),
        abi::SECTION_SHARED => Some(Area::Shared),
        _ => None,
    }
}

/// What stays for its own sake.
fn roots(link: &Link<'_>) -> Vec<u32> {
    let mut fixed_areas = Vec::new();
    for (area, name) in AREAS {
        if let Some(why) = link.why_inseparable(area) {
            link.emit(LIMITED, format!("all {name} stay, since {why}"));
            fixed_areas.push(area);
        }
    }
    let kept = link.option("keep").as_str().unwrap_or_default().split(',').map(str::trim);
    let mut kept: Vec<_> =
        kept.filter(|text| !text.is_empty()).map(|text| (WildMatch::new(text), false)).collect();

    let mut roots = link.looked_up().to_vec();
    for symbol in link.all_symbols().filter(|symbol| symbol.is_defined()) {
        let (id, area) = (symbol.id().0, area_of(link, symbol));
        let mut is_root = symbol.is_kernel()
            // A later pass may come to use what an earlier one has added.
            || symbol.is_added()
            || symbol.fate() == Fate::Kept
            || area.is_some_and(|area| fixed_areas.contains(&area))
            // A second name can keep a copy whose own name has gone to another one.
            || symbol.is_address_taken() && symbol.function().is_some_and(|function| function.symbol() != symbol);
        for (pattern, has_matched) in kept.iter_mut().filter(|_| area.is_some()) {
            if pattern.matches(&symbol.name().to_string()) {
                (is_root, *has_matched) = (true, true);
            }
        }
        if is_root {
            roots.push(id);
        }
    }
    for (pattern, _) in kept.iter().filter(|(_, has_matched)| !has_matched) {
        link.warning(format!("no variable matches '{pattern}' of the option 'keep'"));
    }
    let stays = |id: &u32| link.symbol_with(SymbolId(*id)).is_some_and(|root| root.fate() != Fate::Goes);
    roots.retain(stays);
    roots
}

/// What each variable points to, in any of its copies. Beside that, what data outside all variables points to.
fn pointers(link: &Link<'_>) -> (HashMap<u32, Vec<u32>>, Vec<u32>) {
    let mut variables: HashMap<u32, Vec<&abi::Symbol<'_>>> = HashMap::default();
    for symbol in
        link.symbols().iter().filter(|symbol| symbol.kind == abi::SYMBOL_VARIABLE && symbol.size != 0)
    {
        variables.entry(symbol.section).or_default().push(symbol);
    }
    let (mut pointers, mut loose) = (HashMap::<u32, Vec<u32>>::default(), Vec::new());
    for (id, section) in link.sections().with_ids() {
        if section.function != abi::NONE || section.kind == abi::SECTION_UNLOADED {
            continue;
        }
        let mut variables = variables.remove(&id).unwrap_or_default();
        variables.sort_by_key(|variable| variable.value);
        for relocation in link.relocations(id).iter() {
            let earlier =
                &variables[..variables.partition_point(|variable| variable.value <= relocation.offset)];
            match earlier.last().filter(|variable| relocation.offset - variable.value < variable.size) {
                Some(holder) => pointers.entry(holder.definition).or_default().push(relocation.symbol),
                None => loose.push(relocation.symbol),
            }
        }
    }
    (pointers, loose)
}

struct Marks<'l> {
    link: &'l Link<'l>,
    /// By [`subject`].
    is_marked: Vec<bool>,
    /// Those that are marked, and have yet to be followed.
    pending: Vec<u32>,
}

impl Marks<'_> {
    fn mark(&mut self, symbol: u32) {
        let id = subject(self.link, symbol);
        if !std::mem::replace(&mut self.is_marked[id as usize], true) {
            self.pending.push(id);
        }
    }

    fn follow(&mut self, pointers: &HashMap<u32, Vec<u32>>) {
        let (link, sections) = (self.link, sections_of_functions(self.link));
        while let Some(id) = self.pending.pop() {
            for &target in pointers.get(&id).into_iter().flatten() {
                self.mark(target);
            }
            let function = FunctionId(link.symbols()[id].function);
            let Some(function) = link.function_with(function) else { continue };
            // A call through a pointer reaches only what something else has led to.
            for (_, callee) in function.calls().filter(|&(kind, _)| kind != CallKind::Indirect) {
                self.mark(callee.id().0);
            }
            for &section in &sections[function.id().0 as usize] {
                for relocation in link.relocations(section).iter() {
                    self.mark(relocation.symbol);
                }
            }
        }
    }
}
