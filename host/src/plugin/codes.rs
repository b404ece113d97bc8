//! The ABI's codes for the host's enums. Each is spelt out, so that no enum's order is part of the ABI.

use cubin::elf::Space;
use sass::{Class, File, Flow, memory};
use warpld_plugin::abi;

use crate::link::Stage;
use crate::link::layout::Area;
use crate::link::prune::Fate;
use crate::model::{Role, SymbolKind};

/// The sum of the flags that hold.
pub fn bits<T: std::iter::Sum>(flags: impl IntoIterator<Item = (bool, T)>) -> T {
    flags.into_iter().filter_map(|(holds, flag)| holds.then_some(flag)).sum()
}

pub fn stage(stage: Stage) -> u32 {
    match stage {
        Stage::Loaded => abi::STAGE_LOADED,
        Stage::Resolved => abi::STAGE_RESOLVED,
        Stage::Pruned => abi::STAGE_PRUNED,
        Stage::Code => abi::STAGE_CODE,
        Stage::Resources => abi::STAGE_RESOURCES,
        Stage::LaidOut => abi::STAGE_LAID_OUT,
        Stage::Relocated => abi::STAGE_RELOCATED,
        Stage::Final => abi::STAGE_FINAL,
    }
}

pub fn stage_of(code: u32) -> Option<Stage> {
    Stage::ALL.into_iter().find(|&known| stage(known) == code)
}

/// The stages whose bits are set, in their order. `None` if a bit stands for no stage.
pub fn stages_of(bits: u32) -> Option<Vec<Stage>> {
    let stages: Vec<_> = Stage::ALL.into_iter().filter(|&known| bits & 1 << stage(known) != 0).collect();
    (stages.len() == bits.count_ones() as usize).then_some(stages)
}

pub fn section_kind(role: Role<'_>) -> u32 {
    match role {
        Role::Code(_) => abi::SECTION_CODE,
        Role::Parameters(_) => abi::SECTION_PARAMETERS,
        Role::Pool(_) => abi::SECTION_POOL,
        Role::KernelShared(_) | Role::OtherShared | Role::ReservedShared => abi::SECTION_SHARED,
        Role::UserConstants => abi::SECTION_CONSTANT,
        Role::GlobalInit | Role::Global => abi::SECTION_GLOBAL,
        Role::Debug(_) => abi::SECTION_UNLOADED,
    }
}

pub fn symbol_kind(kind: SymbolKind) -> u32 {
    match kind {
        SymbolKind::Function => abi::SYMBOL_FUNCTION,
        SymbolKind::Variable => abi::SYMBOL_VARIABLE,
        SymbolKind::Image(_) => abi::SYMBOL_IMAGE,
        SymbolKind::Section => abi::SYMBOL_SECTION,
        SymbolKind::Other(_) => abi::SYMBOL_OTHER,
    }
}

pub fn space(space: Space) -> u32 {
    match space {
        Space::GLOBAL => abi::SPACE_GLOBAL,
        Space::SHARED => abi::SPACE_SHARED,
        Space::CONSTANT => abi::SPACE_CONSTANT,
        _ => abi::SPACE_NONE,
    }
}

pub fn space_of(code: u32) -> Option<Space> {
    [Space::GLOBAL, Space::SHARED, Space::CONSTANT].into_iter().find(|&known| space(known) == code)
}

pub fn fate(fate: Option<Fate>) -> u32 {
    match fate {
        None => abi::FATE_NONE,
        Some(Fate::Goes) => abi::FATE_GOES,
        Some(Fate::Stays) => abi::FATE_STAYS,
        Some(Fate::Kept) => abi::FATE_KEPT,
    }
}

pub fn area(area: Area) -> u32 {
    match area {
        Area::Data => abi::AREA_DATA,
        Area::Zeros => abi::AREA_ZEROS,
        Area::Constant => abi::AREA_CONSTANT,
        Area::Shared => abi::AREA_SHARED,
    }
}

pub fn area_of(code: u32) -> Option<Area> {
    [Area::Data, Area::Zeros, Area::Constant, Area::Shared].into_iter().find(|&known| area(known) == code)
}

pub fn image_of(code: u32) -> Option<cubin::Image> {
    match code {
        abi::IMAGE_MACHINE_CODE => Some(cubin::Image::Sass),
        abi::IMAGE_MERCURY => Some(cubin::Image::Mercury),
        _ => None,
    }
}

pub fn file(file: File) -> u32 {
    match file {
        File::General => abi::FILE_GENERAL,
        File::Uniform => abi::FILE_UNIFORM,
        File::Predicate => abi::FILE_PREDICATE,
        File::UniformPredicate => abi::FILE_UNIFORM_PREDICATE,
        File::Barrier => abi::FILE_BARRIER,
    }
}

pub fn file_of(code: u32) -> Option<File> {
    File::ALL.into_iter().find(|&known| file(known) == code)
}

pub fn memory_space(space: memory::Space) -> u32 {
    match space {
        memory::Space::Global => abi::SPACE_GLOBAL,
        memory::Space::Shared => abi::SPACE_SHARED,
        memory::Space::Local => abi::SPACE_LOCAL,
        memory::Space::Generic => abi::SPACE_GENERIC,
        memory::Space::Constant => abi::SPACE_CONSTANT,
    }
}

pub fn class(class: Class) -> u32 {
    match class {
        Class::Other => abi::CLASS_OTHER,
        Class::Integer => abi::CLASS_INTEGER,
        Class::Multiply => abi::CLASS_MULTIPLY,
        Class::Half => abi::CLASS_HALF,
        Class::Double => abi::CLASS_DOUBLE,
        Class::Transcendental => abi::CLASS_TRANSCENDENTAL,
        Class::Tensor => abi::CLASS_TENSOR,
        Class::Uniform => abi::CLASS_UNIFORM,
        Class::Shared => abi::CLASS_SHARED,
        Class::Memory => abi::CLASS_MEMORY,
        Class::Constant => abi::CLASS_CONSTANT,
        Class::Texture => abi::CLASS_TEXTURE,
        Class::Asynchronous => abi::CLASS_ASYNCHRONOUS,
        Class::Special => abi::CLASS_SPECIAL,
        Class::Synchronisation => abi::CLASS_SYNCHRONISATION,
        Class::Branch => abi::CLASS_BRANCH,
        Class::Pseudo => abi::CLASS_PSEUDO,
    }
}

pub fn flow(flow: Flow) -> u32 {
    match flow {
        Flow::Next => abi::FLOW_NEXT,
        Flow::Jump => abi::FLOW_JUMP,
        Flow::IndirectJump => abi::FLOW_INDIRECT_JUMP,
        Flow::Call => abi::FLOW_CALL,
        Flow::Return => abi::FLOW_RETURN,
        Flow::Exit => abi::FLOW_EXIT,
    }
}
