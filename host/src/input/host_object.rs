//! Host objects and shared libraries: their fatbins, and the ids under which these are registered.

use cubin::elf::{self, Binding, FileType};
use cubin::host::{self, DeviceParts};
use foldhash::HashSet;

use super::skipped::Skip;
use super::source::Source;
use super::unit::{Code, Piece, Reader, Unit, host_lto};
use crate::base::diagnostics::{Diagnostic, text};
use crate::model::{NameId, Program, Symbol, SymbolKind};

impl<'a> Reader<'_, 'a> {
    pub(super) fn host_file(
        &self,
        source: &Source<'_>,
        file: &elf::File<'_>,
        unit: &mut Unit<'a>,
    ) -> Result<(), Diagnostic> {
        if source.has_extension("cubin") {
            return Err(source.bad("it is a host ELF file, not a cubin"));
        }
        let parts = DeviceParts::read(file).map_err(|error| source.bad(error))?;
        unit.linked_ids = parts.linked_ids.iter().map(|id| text(id).into_owned()).collect();
        if file.file_type() != FileType::RELOCATABLE {
            unit.skipped = Some(Skip::SharedLibrary);
            return Ok(());
        }
        if parts.has_code_in_bytecode {
            return Err(host_lto(source));
        }
        unit.is_host_object = true;
        if self.loaded.inputs.has_passes && unit.linked_ids.is_empty() {
            let summary = super::whole_programs::summarise(&parts.finished_fatbins, self.loaded.options.arch);
            unit.whole_programs = summary.map_err(|error| source.bad(error))?;
        }
        unit.may_use_any_kernel = !parts.lists_kernels;
        unit.references = parts.references.iter().map(|&(list, pattern)| (list, pattern.to_vec())).collect();
        if parts.fatbins.is_empty() {
            if !unit.linked_ids.is_empty() {
                unit.skipped = Some(Skip::LinkResult);
            } else if !parts.finished_fatbins.is_empty() {
                unit.skipped = Some(Skip::WholeProgram);
            }
            return Ok(());
        }

        for section in &parts.fatbins {
            self.fatbins(source, section, unit)?;
        }
        let ids = registered_ids(source, parts.module_ids, unit.pieces.len())?;
        if ids.len() == unit.pieces.len() {
            for (piece, id) in unit.pieces.iter_mut().zip(ids) {
                piece.id = Some(id);
            }
            drop_partly_linked(unit);
        } else {
            unit.pieces.extend(ids.into_iter().map(|id| Piece { id: Some(id), ..Piece::default() }));
        }
        Ok(())
    }
}

fn registered_ids(
    source: &Source<'_>,
    mut ids: Vec<&[u8]>,
    fatbin_count: usize,
) -> Result<Vec<String>, Diagnostic> {
    // `ld -r` also brings in the ids of files that were compiled without -rdc.
    if ids.len() > fatbin_count {
        let symbols = host::symbols(source.bytes.data).map_err(|error| source.bad(error))?;
        let prefix = host::REGISTER_MODULE.as_bytes();
        let called: HashSet<_> =
            symbols.iter().filter_map(|symbol| symbol.name.strip_prefix(prefix)).collect();
        ids.retain(|id| called.contains(id));
    }
    // Ids are pasted into C source.
    if let Some(id) =
        ids.iter().find(|id| !id.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_'))
    {
        return Err(source.bad(format!("its module id '{}' is not an identifier", text(id))));
    }
    Ok(ids.into_iter().map(|id| text(id).into_owned()).collect())
}

/// An object from `nvcc -r` holds the partly linked code, and after it the fatbins that went into that.
/// These are still registered, but not linked again. `ld -r` may have added others, which are.
fn drop_partly_linked(unit: &mut Unit<'_>) {
    let mut partly_linked: Option<HashSet<NameId>> = None;
    let mut has_dropped_unfit = false;
    for piece in &mut unit.pieces {
        let is_included = partly_linked.as_ref().is_some_and(|names| match &piece.code {
            Code::Module(module) => definitions(module).all(|name| names.contains(&name)),
            _ => true,
        });
        if is_included {
            has_dropped_unfit |= matches!(piece.code, Code::None | Code::Unfit(_));
            *piece = Piece { id: piece.id.take(), is_included: true, ..Piece::default() };
        } else if let Code::Module(module) = &piece.code
            && piece.id.as_deref().is_some_and(host::is_partial_link)
        {
            partly_linked.get_or_insert_default().extend(definitions(module));
        }
    }
    if has_dropped_unfit {
        unit.skipped = None;
    }
}

/// The global names that a module defines, less those of inline functions, which LTO may have dissolved.
fn definitions(module: &Program<'_>) -> impl Iterator<Item = NameId> {
    let is_inline = |symbol: &Symbol<'_>| {
        symbol.binding == Binding::WEAK && symbol.kind == SymbolKind::Function && !symbol.flags.is_kernel()
    };
    let defined = module.symbols.iter().filter(move |symbol| symbol.is_defined() && !is_inline(symbol));
    defined.filter_map(|symbol| symbol.key)
}
