//! The result of the `load` phase.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cubin::host::ReferenceList;
use cubin::reloc::RelocationType;
use cubin::{Format, Release};
use foldhash::{HashMap, HashSet};

use super::{Compiled, Skipped, earlier_links};
use crate::base::Context;
use crate::base::diagnostics::catalogue;
use crate::base::options::BinaryKind;
use crate::model::{FunctionId, ModuleId, Names, Program, SectionId, SymbolId, SymbolKind};

/// Fewer symbols are not worth a second thread.
const PARALLEL_SYMBOLS: usize = 4096;

/// The program, with what its inputs say about it. This is the only result that changes after its phase:
/// `resolve` merges what the mentions of a name say, and edits change the rest.
pub struct Loaded<'a> {
    pub context: Context<'a>,
    pub format: Format,
    pub names: Names<'a>,
    pub program: Program<'a>,
    pub inputs: Inputs<'a>,
    /// Set if the program is one finished cubin.
    pub finished: Option<Finished>,
}

/// Where the parts of a finished cubin lie in its file. They stay there, and its symbols keep their indices.
pub struct Finished {
    /// The model's section for each of the file's. Tables and the Mercury image have none.
    pub sections: Vec<Option<SectionId>>,
    /// The banks that are not the user's, such as the one with a whole program's addresses. Nothing is added to them.
    pub other_banks: Vec<SectionId>,
    /// The relocations that its code came with. They are all the driver's to apply.
    pub left_to_driver: HashSet<(RelocationType, SymbolId)>,
}

/// What the inputs say beyond their device code.
#[derive(Default)]
pub struct Inputs<'a> {
    /// The inputs that the caller holds, by the names that stand for them.
    pub(super) in_memory: HashMap<&'a Path, &'a [u8]>,
    /// Set once a choice among a fatbin's entries has depended on it.
    pub(super) toolkit_release: OnceLock<Release>,
    /// The ids under which host code registers the modules, in link order.
    pub module_ids: Vec<String>,
    /// Glob patterns for the kernels and variables that host code names. `None` if some input might name any.
    pub references: Option<Vec<(ReferenceList, Vec<u8>)>>,
    /// The inputs that might.
    pub(super) without_lists: Vec<String>,
    /// The output, if LTO has made it and left nothing to link.
    pub lto_output: Option<Vec<u8>>,
    pub skipped: Vec<Skipped>,
    pub left_out: earlier_links::LeftOut,
    /// Whether cudadevrt is on the command line.
    pub is_runtime_offered: bool,
    /// cudadevrt, if it was offered and not needed.
    pub dropped_runtime: Option<PathBuf>,
    /// The files that passes have added.
    pub added: Vec<PathBuf>,
    /// Once a pass adds a file: the lowest cap on any kernel's registers. Any kernel may come to call the new code, so
    /// its PTX is compiled to fit.
    pub(super) lowest_cap: Option<u32>,
    /// The modules from this one on come from passes.
    pub(super) first_added: Option<ModuleId>,
    /// What passes add to the host program, and the variables that it may name.
    pub host_code: Vec<HostCode>,
    pub exported: Vec<SymbolId>,
    /// Whether any pass is at work.
    pub(super) has_passes: bool,
    /// Set if other cubins get the same PTX from passes.
    pub compiled: Option<&'a Compiled>,
    /// Whether an input has whole-program code that passes have changed.
    pub has_edited_whole_programs: bool,
}

impl Inputs<'_> {
    /// Why [`Inputs::references`] is `None`.
    pub fn why_no_references(&self) -> String {
        match &self.without_lists[..] {
            [] => "no input's host code names a kernel".into(),
            [only] => format!("'{only}' does not say what host code names"),
            [first, others @ ..] => {
                format!("'{first}' and {} more of the inputs do not say what host code names", others.len())
            }
        }
    }
}

/// C++ that is compiled into the host program, as part of the registration file.
#[derive(Clone)]
pub struct HostCode {
    /// What the compiler's messages call it.
    pub name: String,
    pub text: Vec<u8>,
}

impl<'a> Deref for Loaded<'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        &self.context
    }
}

impl<'a> Loaded<'a> {
    pub(super) fn empty(context: Context<'a>) -> Self {
        let options = context.options;
        let format = Format {
            arch: options.arch,
            release: Release::REFERENCE,
            has_capsule: options.arch.is_mercury() && options.binary_kind != Some(BinaryKind::Sass),
            is_relocatable: options.relocatable,
        };
        let (names, program, inputs) = Default::default();
        Self { context, format, names, program, inputs, finished: None }
    }

    /// Runs both, at once if the program is large enough to pay for a thread.
    pub fn join<A, B: Send>(&self, first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
        self.workers.join(self.program.symbols.len() >= PARALLEL_SYMBOLS, first, second)
    }

    /// Whether a pass has brought this module into the link.
    pub fn is_added_module(&self, module: ModuleId) -> bool {
        self.inputs.first_added.is_some_and(|first| module >= first)
    }

    pub fn is_added(&self, function: FunctionId) -> bool {
        self.is_added_module(self.program.function_symbol(function).module)
    }

    /// Whether it is the finished cubin, of which all stays where it is.
    pub fn is_fixed(&self, module: ModuleId) -> bool {
        self.finished.is_some() && !self.is_added_module(module)
    }

    /// Whether it names a function that a whole-program compiler has made a part of a kernel.
    pub fn is_subroutine(&self, id: SymbolId) -> bool {
        let symbol = &self.program.symbols[id];
        self.is_fixed(symbol.module) && symbol.kind == SymbolKind::Function && symbol.value != 0
    }

    /// The name of a variable that each finished cubin with the tools of this link has, and no other.
    pub fn host_mark(&self) -> String {
        let mut hasher = DefaultHasher::new();
        for code in &self.inputs.host_code {
            hasher.write(&code.text);
        }
        format!("{}{:016x}", cubin::stamp::HOST_MARK, hasher.finish())
    }

    /// Whether all code stays, used or not.
    pub fn keeps_dead_code(&self) -> bool {
        self.options.is_inspectable() || self.format.is_relocatable
    }

    /// Leaves the Mercury image out. `cause` completes "due to". This must come before `layout`.
    pub fn drop_capsule(&mut self, cause: &str) {
        if !std::mem::take(&mut self.format.has_capsule) {
            return;
        }
        if self.options.binary_kind.is_some() {
            let text = format!("Cannot write --binary-kind=capmerc due to {cause}");
            self.diagnostics.emit(catalogue::CAPSULE_REQUIRED.with(text));
            return;
        }
        let text =
            format!("Output is limited to run on SM Arch '{}' only due to {cause}", self.options.arch.number);
        let cure = "it has no Mercury capsule; pass --binary-kind=sass to ask for that";
        self.diagnostics.emit(catalogue::NO_CAPSULE.with(text).cure(cure));
    }
}
