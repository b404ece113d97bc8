//! Variables and sections that a pass adds. Each gets a module of its own, after the inputs.

use cubin::arch::BANK_SIZE;
use cubin::elf::{Binding, Home, Relocation, Space, SymbolFlags, names};
use cubin::info::Records;
use cubin::note::CudaNote;
use cubin::reloc::RelocationType;
use warpld_plugin::abi;

use super::{Applied, symbol_id};
use crate::diagnostics::text;
use crate::input::Bytes;
use crate::link::Link;
use crate::model::{Module, ModuleId, Program, Role, Section, SectionId, Symbol, SymbolId, SymbolKind, Twin};

const ADDED: &str = "<added by a pass>";
const POINTER_SIZE: u64 = 8;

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
    symbol.into_iter().for_each(|symbol| module.add_symbol(symbol));
    module.modules.push(Module {
        name: ADDED.into(),
        image: Bytes::default(),
        size: 0,
        is_linked: false,
        has_fixed_offsets: false,
        symbols: SymbolId::new(0)..module.symbols.next_idx(),
        note: CudaNote { virtual_arch: link.options.arch.number as u16, release: link.format.release },
        arch_number: link.options.arch.number,
        mercury: None,
        prototypes: Vec::new(),
        tool_notes: &[],
        attributes: Records::default(),
        compat: Records::default(),
    });
    link.program.append(vec![module], link.workers);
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
        abi::SPACE_GLOBAL if contents.is_empty() => (Role::Global, Space::GLOBAL, cubin::limits::SIZE),
        abi::SPACE_GLOBAL => (Role::GlobalInit, Space::GLOBAL, u32::MAX.into()),
        abi::SPACE_CONSTANT => (Role::UserConstants, Space::CONSTANT, BANK_SIZE),
        _ => return Err(format!("'{}' must be in the global or the constant space", text(name))),
    };
    if !(contents.len().max(1) as u64..=limit).contains(&size)
        || !align.is_power_of_two()
        || align > cubin::limits::ALIGN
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

pub fn set_data(link: &mut Link<'_>, symbol: u32, contents: Vec<u8>, pointers: &[abi::Pointer]) -> Applied {
    let (id, size) = (link.resolution.of(symbol_id(link, symbol)?), contents.len() as u64);
    let (program, name) = (&link.program, link.program.symbols[id].text().into_owned());
    let is_added = program.role_of(id) == Some(Role::GlobalInit) && program.file_of(id) == ADDED;
    let (Home::Section(section), true, 1..=0xffff_ffff) = (program.symbols[id].home, is_added, size) else {
        return Err(format!(
            "'{name}' is not a global variable that a pass added with contents, or cannot have {size} bytes"
        ));
    };
    let check = |pointer: &abi::Pointer| {
        let target = link.resolution.of(symbol_id(link, pointer.symbol)?);
        let fits = pointer.offset.is_multiple_of(POINTER_SIZE)
            && pointer.offset < size / POINTER_SIZE * POINTER_SIZE;
        let is_global = program.symbols[target].kind == SymbolKind::Variable
            && matches!(program.role_of(target), Some(Role::Global | Role::GlobalInit));
        if fits && is_global && program.sections[section].align >= POINTER_SIZE {
            Ok((pointer.offset, target))
        } else {
            Err(format!(
                "'{name}' cannot have a pointer to '{}' at {:#x}",
                program.symbols[target].text(),
                pointer.offset
            ))
        }
    };
    let pointers = pointers.iter().map(check).collect::<Applied<Vec<_>>>()?;
    let relocations = |kind| {
        pointers
            .iter()
            .map(|&(offset, symbol)| Relocation { offset, kind, symbol, addend: Some(0) })
            .collect()
    };
    let (contents, section) = (link.storage.keep(contents).data, &mut link.program.sections[section]);
    (section.size, section.contents, section.relocations) =
        (size, contents, relocations(RelocationType::G64));
    section.twin = Some(Box::new(Twin { contents, relocations: relocations(RelocationType::MERCURY_G64) }));
    link.program.symbols[id].size = size;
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
