//! A finished cubin, with the changes that passes made to its code.

use std::borrow::Cow;

use cubin::elf::{self, CodeInfo, Relocation, SectionHeader, SectionType, replace};
use cubin::info::Records;
use cubin::{Image, Result, compat};

use crate::input::standalone::Standalone;
use crate::model::{ModuleId, Role};

/// `None` if nothing has changed. Otherwise the cubin has no capsule.
pub fn image(cubin: &Standalone<'_>, must_drop_capsule: bool) -> Result<Option<Vec<u8>>> {
    let original = cubin.program.modules[ModuleId::new(0)].image.data;
    let file = elf::File::parse(original)?;
    let (mut sections, mut has_changed) = (Vec::new(), must_drop_capsule);
    for (index, mut header) in (0..).zip(file.sections()) {
        let old = if index == 0 { &[] } else { file.contents(&header)? };
        let new = contents(cubin, &file, index, &header, old)?;
        has_changed |= *new != *old;
        if let Some(Role::Code(function)) = cubin.section(index).map(|id| cubin.program.sections[id].role) {
            header.info = CodeInfo {
                registers: cubin.program.functions[function].header_registers,
                ..CodeInfo::unpack(header.info)
            }
            .pack();
        }
        sections.push((header, new));
    }
    if !has_changed {
        return Ok(None);
    }
    for (_, contents) in
        sections.iter_mut().filter(|(header, _)| header.kind == SectionType::COMPAT && file.has_capsule())
    {
        *contents = compat::without_fast_path(Records::parse(contents)?).into();
    }
    replace::sections(original, sections).map(Some)
}

fn contents<'a>(
    cubin: &Standalone<'a>,
    file: &elf::File<'a>,
    index: u32,
    header: &SectionHeader,
    old: &'a [u8],
) -> Result<Cow<'a, [u8]>> {
    let program = &cubin.program;
    Ok(match (header.kind, cubin.section(index), cubin.section(header.info)) {
        (_, Some(own), _) => program.sections[own].contents.into(),
        _ if header.image() == Image::Mercury => old.into(),
        (SectionType::INFO, ..) => match cubin.function(header) {
            Some(function) => program.functions[function].records().bytes().into(),
            None => program.modules[ModuleId::new(0)].attributes.bytes().into(),
        },
        (SectionType::REL | SectionType::RELA, _, Some(target)) => {
            let is_own = |relocation: &&Relocation<_>| {
                relocation.addend.is_some() == (header.kind == SectionType::RELA)
            };
            let mut bytes = Vec::new();
            for relocation in program.sections[target].relocations.iter().filter(is_own) {
                elf::write::relocation(&mut bytes, &relocation.against(relocation.symbol.raw()));
            }
            bytes.into()
        }
        (SectionType::SYMTAB, ..) => {
            let mut bytes = old.to_vec();
            program.symbols.iter().enumerate().for_each(|(index, symbol)| {
                replace::set_extent(&mut bytes, index, symbol.value, symbol.size)
            });
            bytes.into()
        }
        (SectionType::RESOLVED_RELA, ..) if !old.is_empty() => {
            cubin::malformed!("{} would go stale; link without --preserve-relocs", file.describe(header))
        }
        _ => old.into(),
    })
}
