//! What only a finished cubin needs of the reader.

use cubin::elf::{SectionHeader, SectionType, flags, names};
use cubin::{Image, Result};

use super::{Reader, is_code};
use crate::model::Role;

impl<'a> Reader<'_, 'a> {
    /// A link gives all code and data the same few section types, so only names and flags tell them apart.
    /// `None` for code, which is read already, and for tables.
    pub(super) fn role_by_name(&self, header: &SectionHeader) -> Result<Option<Role<'a>>> {
        if is_code(header) || header.image() == Image::Mercury {
            return Ok(None);
        }
        let name = self.file.name(header)?;
        if header.flags & flags::ALLOC == 0 {
            let is_plain = header.flags == 0 && header.kind == SectionType::PROGBITS;
            return Ok(is_plain.then(|| Role::Debug(self.keep(name))));
        }
        let is_named = |prefix: &str| name.starts_with(prefix.as_bytes());
        if let Ok(owner) = self.owner(header) {
            if is_named(names::POOL) {
                return Ok(Some(Role::Pool(owner)));
            } else if is_named(names::PARAMETERS) {
                return Ok(Some(Role::Parameters(owner)));
            } else if is_named(names::KERNEL_SHARED) {
                return Ok(Some(Role::KernelShared(owner)));
            }
        }
        Ok(Some(if header.flags & flags::WRITE == 0 {
            Role::UserConstants
        } else if !header.is_zero_filled() {
            Role::GlobalInit
        } else if is_named(names::GLOBAL) {
            Role::Global
        } else {
            Role::OtherShared
        }))
    }

    /// Without a call graph, each kernel has to count as calling every function.
    pub(super) fn complete_call_graph(&mut self) {
        if self.file.sections().any(|header| header.kind == SectionType::CALLGRAPH) {
            return;
        }
        let program = &mut self.program;
        let (kernels, others): (Vec<_>, Vec<_>) =
            program.functions.indices().partition(|&id| program.is_kernel(id));
        let callees: Vec<_> = others.into_iter().map(|id| program.functions[id].symbol).collect();
        for kernel in kernels {
            program.functions[kernel].calls.extend(&callees);
        }
    }
}
