//! Links a tool that is made of hooks, stage by stage.

use std::collections::{HashMap, HashSet};

use warpld_plugin::abi::{self, Descriptor, Fact};
use warpld_plugin::{
    Argument, CallKind, Function, FunctionId, Info, Link, Result, Severity, Space, Stage, Symbol,
};
use wildmatch::WildMatch;

use crate::events::{self, Event, Occurrence};
use crate::filter::{self, Filter};
use crate::subroutines::Subroutines;
use crate::tables::{self, Table};

const UNSEEN: Descriptor<'static> = Descriptor::of(
    Severity::Warning,
    "unseen-accesses",
    "The compiler does not always know which space an address is in. The tool has no hook for such generic accesses, so it \
     misses them. Name one in hooks.generic, and call warpld::resolve there.",
);
/// For the built-in tools. With so few, every kernel can still be launched with as many threads as before.
pub const MOST_REGISTERS: u32 = 32;
const TABLES: [&str; 4] = ["sites", "kernels", "shared", "globals"];

/// What the passes for all such tools declare.
pub const fn info(name: &'static str, summary: &'static str) -> Info {
    Info::at(Stage::Loaded, name, summary)
        .and_at(Stage::Resolved)
        .and_at(Stage::Code)
        .and_at(Stage::Resources)
        .and_at(Stage::LaidOut)
        .options(&[filter::FUNCTIONS, filter::SKIP])
        .invalidates(&[Fact::SCHEDULE])
        .emits(&[filter::LEFT_OUT, filter::NO_LINES, UNSEEN])
}

pub struct Tool<'t> {
    /// The names of its tables start with this.
    pub name: &'t str,
    /// The inputs that hold its device code, as messages name them.
    pub files: Vec<String>,
    pub hooks: Vec<(Event, &'t str)>,
    pub mnemonics: Vec<WildMatch>,
    /// The hook for the start of a kernel is called in every kernel, whatever this says.
    pub filter: Filter,
}

impl Tool<'_> {
    /// At the loaded stage the caller then adds the tool's code, which refers to the tables that this has defined.
    pub fn run(&self, link: &Link<'_>) -> Result {
        match link.this_stage() {
            Stage::Loaded => {
                for table in TABLES {
                    tables::declare(link, &format!("{}_{table}", self.name));
                }
            }
            Stage::Resolved => {
                for &(_, name) in &self.hooks {
                    self.hook(link, name)?.add_root();
                }
            }
            Stage::Code => self.insert_calls(link)?,
            Stage::Resources => {
                let ((kernels, shared), (globals, pointers)) =
                    (tables::of_kernels(link), tables::of_globals(link));
                self.table(link, "kernels")?.set_data(&kernels.bytes(), &[]);
                self.table(link, "shared")?.set_data(&shared.bytes(), &[]);
                self.table(link, "globals")?.set_data(&globals.bytes(), &pointers);
            }
            // Only now is it certain where shared variables are.
            _ => {
                let (kernels, shared) = tables::of_kernels(link);
                self.table(link, "kernels")?.write_data(0, &kernels.bytes());
                self.table(link, "shared")?.write_data(0, &shared.bytes());
                self.export_variables(link)?;
            }
        }
        Ok(())
    }

    fn table<'l>(&self, link: &'l Link<'_>, table: &str) -> Result<Symbol<'l>> {
        Ok(link.symbol_named(format!("{}_{table}", self.name)).ok_or("a table is missing")?)
    }

    pub fn hook<'l>(&self, link: &'l Link<'_>, name: &str) -> Result<Symbol<'l>> {
        let hook = link.symbol_named(name).filter(|symbol| symbol.function().is_some());
        Ok(hook.ok_or_else(|| {
            format!("the runtime has no hook '{name}'; define it with a macro of warpld_tool.h")
        })?)
    }

    fn export_variables(&self, link: &Link<'_>) -> Result {
        for table in TABLES {
            self.table(link, table)?.export();
        }
        for symbol in
            link.all_symbols().filter(|&symbol| symbol.is_added() && tables::is_global_variable(symbol))
        {
            let file = symbol.file().to_string();
            // An archive's members are named after it.
            let is_of_tool =
                self.files.iter().any(|runtime| file.split(':').next() == Some(runtime) || file == *runtime);
            if is_of_tool && !symbol.is_local() && !symbol.is_managed() {
                symbol.export();
            }
        }
        Ok(())
    }

    fn insert_calls(&self, link: &Link<'_>) -> Result {
        let mut hooks = HashMap::new();
        for &(event, name) in &self.hooks {
            hooks.insert(event, self.hook(link, name)?);
        }
        let part_of_hooks = reach(hooks.values().copied());
        let kernel_rows: HashMap<_, _> =
            tables::kernels(link).into_iter().map(Function::id).zip(0..).collect();
        let (mut sites, mut unseen, subroutines) = (Table::default(), 0, Subroutines::find(link));
        let chosen: HashSet<_> = filter::chosen(link, &self.filter)?.into_iter().map(Function::id).collect();
        // A helper of the compiler's can serve both the program and a hook.
        for function in link.live_functions().filter(|function| !part_of_hooks.contains(&function.id())) {
            let is_chosen = chosen.contains(&function.id());
            if !is_chosen
                && (!function.is_kernel()
                    || !filter::is_of_program(function)
                    || function.why_immovable().is_some())
            {
                continue;
            }
            let writer = SiteWriter {
                link,
                function,
                name: link.demangle(function.name()),
                subroutines: &subroutines,
                origins: function.origins(),
                words: function.words().to_vec(),
                kernel: kernel_rows.get(&function.id()).copied().unwrap_or(abi::NONE),
            };
            let mut occurrences = events::find(link, function, &self.mnemonics);
            occurrences.retain(|occurrence| is_chosen || occurrence.event == Event::Kernel);
            for occurrence in occurrences {
                let Some(&hook) = hooks.get(&occurrence.event) else {
                    unseen += usize::from(occurrence.event == Event::Access(Space::Generic));
                    continue;
                };
                let site = Argument::Word(writer.add(&occurrence, &mut sites));
                function.insert_call(
                    occurrence.index,
                    occurrence.place,
                    hook,
                    &[&[site], &occurrence.arguments[..]].concat(),
                );
            }
        }
        if unseen != 0 && hooks.keys().any(|event| matches!(event, Event::Access(_))) {
            link.emit(UNSEEN, format!("{unseen} accesses through generic addresses have no hook"));
        }
        self.table(link, "sites")?.set_data(&sites.bytes(), &[]);
        Ok(())
    }
}

/// The functions that these can lead to.
fn reach<'l>(symbols: impl Iterator<Item = Symbol<'l>>) -> HashSet<FunctionId> {
    let (mut seen, mut pending) = (HashSet::new(), Vec::from_iter(symbols));
    while let Some(symbol) = pending.pop() {
        if let Some(function) = symbol.function()
            && seen.insert(function.id())
        {
            pending.extend(
                function.calls().filter(|&(kind, _)| kind != CallKind::AddressUse).map(|(_, callee)| callee),
            );
        }
    }
    seen
}

/// Describes the sites of one function.
struct SiteWriter<'l> {
    link: &'l Link<'l>,
    function: Function<'l>,
    name: String,
    subroutines: &'l Subroutines,
    origins: Vec<Option<u32>>,
    words: Vec<abi::Word>,
    kernel: u32,
}

impl SiteWriter<'_> {
    /// Returns the site's number.
    fn add(&self, occurrence: &Occurrence, sites: &mut Table) -> u32 {
        // Another tool's code may stand at the entry.
        let index = (occurrence.index..)
            .zip(&self.origins[occurrence.index as usize..])
            .find(|(_, origin)| origin.is_some());
        let (index, origin) = index.map_or((0, 0), |(index, origin)| (index, origin.unwrap_or(0)));
        // Users can change their own line, and not the toolkit's that it leads to.
        let frames = self.function.frames(index);
        let frame = frames.iter().find(|frame| frame.is_in_toolkit == 0).or(frames.get(0));
        let inlined = frame
            .filter(|frame| !frame.inlined.get().is_empty())
            .map(|frame| self.link.demangle(frame.inlined));
        let subroutine = self
            .subroutines
            .at(self.function, index)
            .map(|(_, name)| self.link.demangle(abi::Bytes::new(name.as_bytes())));

        let number = sites.start_row();
        sites.text(inlined.or(subroutine).as_ref().unwrap_or(&self.name));
        sites.text(&frame.map(|frame| frame.file.to_string()).unwrap_or_default());
        sites.text(&self.link.print(self.words[index as usize], origin));
        sites.number(frame.map_or(0, |frame| frame.line));
        sites.number(origin * size_of::<abi::Word>() as u32);
        sites.number(occurrence.instructions);
        sites.number(self.kernel);
        sites.number((!events::is_users(self.function, index)).into());
        number
    }
}
