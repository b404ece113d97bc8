//! Variables and sections that a pass adds. Each gets a module of its own, after the inputs.

use cubin::arch::BANK_SIZE;
use cubin::elf::{Binding, Home, Space, SymbolFlags, names};
use cubin::info::Records;
use cubin::note::CudaNote;
use warpld_plugin::abi;

use super::Applied;
use crate::diagnostics::text;
use crate::input::{Bytes, MAX_ALIGN, MAX_SIZE};
use crate::link::Link;
use crate::model::{Module, ModuleId, Program, Role, Section, SectionId, Symbol, SymbolId, SymbolKind, Twin};

fn check_name(name: &[u8]) -> Applied {
    if name.is_empty() || name.contains(&0) {
        Err(format!("'{}' cannot be a name", text(name)))
    } else {
        Ok(())
    }
}

fn add_module<'a>(
    link: &mut Link<'a>,
    role: Role<'a>,
    size: u64,
    align: u64,
    contents: Vec<u8>,
    symbol: Option<Symbol<'a>>,
) {
    let mut module = Program::default();
    let contents = link.storage.keep(contents).data;
    module.sections.push(Section {
        module: ModuleId::new(0),
        role,
        align,
        size,
        contents,
        relocations: Vec::new(),
        twin: matches!(role, Role::GlobalInit | Role::UserConstants)
            .then(|| Box::new(Twin { contents, relocations: Vec::new() })),
    });
    module.symbols.extend(symbol);
    module.modules.push(Module {
        name: "<added by a pass>".into(),
        image: Bytes::default(),
        symbols: SymbolId::new(0)..module.symbols.next_idx(),
        note: CudaNote { virtual_arch: link.options.arch.number as u16, release: link.format.release },
        arch_number: link.options.arch.number,
        mercury: None,
        prototypes: Vec::new(),
        tool_notes: &[],
        attributes: Records::default(),
        compat: Records::default(),
    });
    link.program.append(module);
}

pub fn data(
    link: &mut Link<'_>,
    name: &[u8],
    space: u32,
    size: u64,
    align: u64,
    mut contents: Vec<u8>,
) -> Applied {
    check_name(name)?;
    let (role, space, limit) = match space {
        abi::SPACE_GLOBAL if contents.is_empty() => (Role::Global, Space::GLOBAL, MAX_SIZE),
        abi::SPACE_GLOBAL => (Role::GlobalInit, Space::GLOBAL, u32::MAX.into()),
        abi::SPACE_CONSTANT => (Role::UserConstants, Space::CONSTANT, BANK_SIZE),
        _ => return Err(format!("'{}' must be in the global or the constant space", text(name))),
    };
    if !(contents.len().max(1) as u64..=limit).contains(&size)
        || !align.is_power_of_two()
        || align > MAX_ALIGN
    {
        return Err(format!(
            "'{}' cannot have size {size}, alignment {align} and {} bytes of contents",
            text(name),
            contents.len()
        ));
    }
    if role != Role::Global {
        contents.resize(size as usize, 0);
    }
    let key = link.names.intern(name, &link.storage.arena());
    let symbol = Symbol {
        name: link.names.text(key),
        key: Some(key),
        module: ModuleId::new(0),
        kind: SymbolKind::Variable,
        binding: Binding::GLOBAL,
        flags: SymbolFlags(space.0),
        home: Home::Section(SectionId::new(0)),
        value: 0,
        size,
        prototype: None,
        address_taken_as: None,
    };
    add_module(link, role, size, align, contents, Some(symbol));
    Ok(())
}

pub fn section(link: &mut Link<'_>, name: Vec<u8>, contents: Vec<u8>) -> Applied {
    check_name(&name)?;
    if names::RESERVED.iter().any(|prefix| name.starts_with(prefix.as_bytes())) {
        return Err(format!("the section name '{}' means something to the driver", text(&name)));
    }
    let role = Role::Debug(link.storage.keep(name).data);
    add_module(link, role, contents.len() as u64, 1, contents, None);
    Ok(())
}
