//! Why no input defines a name: the inputs that were skipped, and what their host code has.

use foldhash::HashMap;

use crate::base::diagnostics::{Diagnostic, EXPLAINED, brief};
use crate::input::{Skip, Skipped, host_symbols};
use crate::link::Pruned;
use crate::model::{Symbol, SymbolId, SymbolKind};

const SHOWN_SKIPPED: usize = 10;

pub struct Absence<'l, 'a> {
    link: &'l Pruned<'l, 'a>,
    /// For each missing name, the first input whose host code has a symbol for it.
    host_definers: HashMap<SymbolId, String>,
    has_listed_skipped: bool,
    has_named_runtime: bool,
}

/// Whether the name is of the kind that cudadevrt defines.
fn is_of_runtime(name: &[u8]) -> bool {
    let is_api_call =
        name.strip_prefix(b"cuda").is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_uppercase));
    is_api_call || name.starts_with(b"__cudaCDP")
}

/// Without `-rdc`, the host's stand-in for a device variable is static.
fn static_name(symbol: &Symbol<'_>) -> Option<Vec<u8>> {
    (symbol.kind == SymbolKind::Variable).then(|| format!("_ZL{}{}", symbol.name.len(), symbol.text()).into())
}

fn is_about(skipped: &Skipped, file: &str) -> bool {
    match &skipped.why {
        Skip::MissingLibrary { shared } => shared.as_ref().is_some_and(|path| path.as_os_str() == file),
        _ => skipped.name == file,
    }
}

impl<'l, 'a> Absence<'l, 'a> {
    pub fn new(link: &'l Pruned<'l, 'a>, missing: &[SymbolId]) -> Self {
        let mut wanted = HashMap::default();
        for &id in missing.iter().take(EXPLAINED) {
            let symbol = &link.program.symbols[id];
            // The host has functions of the same names as the device runtime.
            if !is_of_runtime(symbol.name) {
                wanted.insert(symbol.name.to_vec(), id);
                wanted.extend(static_name(symbol).map(|name| (name, id)));
            }
        }
        let mut host_definers = HashMap::default();
        host_symbols::for_each_file(link, |file, symbols| {
            for symbol in symbols.iter().filter(|symbol| symbol.is_defined) {
                if let Some(&id) = wanted.get(symbol.name) {
                    host_definers.entry(id).or_insert_with(|| file.to_owned());
                }
            }
        });
        Self { link, host_definers, has_listed_skipped: false, has_named_runtime: false }
    }

    pub fn explain(&mut self, error: Diagnostic, id: SymbolId) -> Diagnostic {
        let (inputs, symbol) = (&self.link.inputs, &self.link.program.symbols[id]);
        let left_out = symbol.key.and_then(|key| inputs.left_out.get(&key));
        if let Some(file) = &left_out.or(self.host_definers.get(&id)).cloned() {
            let error = self.list_skipped(error, Some(file));
            return self.blame(error, file, &brief(symbol.name));
        }
        if is_of_runtime(symbol.name) && !inputs.is_runtime_offered {
            if std::mem::replace(&mut self.has_named_runtime, true) {
                return error.cure("add the device runtime, as said above");
            }
            let error = error.note("the device runtime defines it, and is not among the inputs");
            return error.cure("add -lcudadevrt, with -L for the toolkit's lib64 folder");
        }
        self.list_skipped(error, None)
    }

    /// Skipped inputs may explain any missing name, so they are listed once. `blamed` gets notes of its own.
    fn list_skipped(&mut self, error: Diagnostic, blamed: Option<&str>) -> Diagnostic {
        if std::mem::replace(&mut self.has_listed_skipped, true) {
            return error;
        }
        let skipped = self.link.inputs.skipped.iter();
        let others: Vec<_> =
            skipped.filter(|skipped| !blamed.is_some_and(|file| is_about(skipped, file))).collect();
        let mut error = error.notes(others.iter().take(SHOWN_SKIPPED).map(ToString::to_string));
        if others.len() > SHOWN_SKIPPED {
            let more = others.len() - SHOWN_SKIPPED;
            error = error.note(format!("{more} more inputs were skipped; --notes lists them"));
        }
        error
    }

    /// `file` has the name, but gave no device code for it.
    fn blame(&self, error: Diagnostic, file: &str, name: &str) -> Diagnostic {
        let Some(skipped) = self.link.inputs.skipped.iter().find(|skipped| is_about(skipped, file)) else {
            let error = error.note(format!("'{file}' defines {name} for the host only"));
            return error.cure("declare that definition __device__ too, and compile it with nvcc -rdc=true");
        };
        let error = error.note(format!("'{file}' has a definition of {name}")).note(skipped.to_string());
        match &skipped.why {
            Skip::WholeProgram => {
                error.cure(format!("compile '{file}' with -rdc=true, and the definition as __device__"))
            }
            Skip::NoCode(target) => error.cure(format!("compile '{file}' for {target} too")),
            Skip::LinkedBefore { by } => error
                .cure(format!("device-link '{file}' once, together with its users, and leave out '{by}'")),
            Skip::SharedLibrary | Skip::MissingLibrary { .. } => {
                error.cure("link the object that defines it, or a static library of it")
            }
            Skip::LinkResult | Skip::InnerArchive | Skip::Unrecognised => error,
        }
    }
}
