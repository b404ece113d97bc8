//! What a cubin declares of each kernel.

use std::collections::HashMap;

use cubin::Arch;
use cubin::elf::{CodeInfo, Home, SectionType, flags, names};
use cubin::info::{Attribute, Record, Records, UNKNOWN_STACK};
use sass::SIZE;

use super::code::{Code, Section};
use super::{Tables, bad_cubin, readable};
use crate::Fault;

// Attributes that only a loader needs.
const MAX_THREADS: Attribute = Attribute(0x05);
const REQUIRED_THREADS: Attribute = Attribute(0x10);
const BLOCKS_PER_CLUSTER: Attribute = Attribute(0x3d);
/// It takes the place of `KPARAM_INFO` where the parameters are larger than 4 KiB.
const LARGE_PARAMETER: Attribute = Attribute(0x45);

/// Where a parameter lies among a kernel's parameters.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Parameter {
    /// From the first one.
    pub offset: u32,
    /// In bytes.
    pub size: u32,
}

/// A kernel of a [`Module`](crate::Module). Sizes are in bytes.
#[derive(Clone, Default, Debug)]
pub struct Kernel {
    /// Mangled.
    pub name: Vec<u8>,
    /// In the order of the source.
    pub parameters: Vec<Parameter>,
    /// For each thread.
    pub registers: u32,
    /// Its static shared memory, without what the system reserves.
    pub shared: u32,
    /// For each thread. If it has no bound, the least that is needed.
    pub stack: u32,
    /// From `__launch_bounds__`.
    pub most_threads: Option<u32>,
    /// The only block size that it may be launched with.
    pub required_block: Option<[u32; 3]>,
    pub(crate) has_stack_bound: bool,
    pub(crate) barriers: u32,
    pub(crate) blocks_per_cluster: u64,
    pub(crate) uses_reserved_shared: bool,
    /// Where the parameters start in constant bank 0.
    pub(crate) parameter_offset: u32,
    pub(crate) section: u32,
    pub(crate) entry: u32,
}

impl Kernel {
    /// Its name as the source spells it.
    pub(crate) fn readable_name(&self) -> String {
        readable(&self.name)
    }

    /// The same with its parameters.
    pub fn signature(&self) -> String {
        super::demangled(&self.name, cpp_demangle::DemangleOptions::new())
    }

    fn take_in(&mut self, record: Record<'_>, parameters: &mut Vec<(u32, Parameter)>) {
        let mut words = record.words();
        let words = [(); 3].map(|()| words.next().unwrap_or(1));
        let volume = words.iter().fold(1_u64, |volume, &size| volume.saturating_mul(size.into()));
        match record.attribute {
            Attribute::REGCOUNT => self.registers = record.number(),
            Attribute::NUM_BARRIERS => self.barriers = record.number(),
            Attribute::RESERVED_SMEM_USED => self.uses_reserved_shared = true,
            Attribute::PARAM_CBANK => self.parameter_offset = words[1] & 0xffff,
            Attribute::MIN_STACK_SIZE | Attribute::CRS_STACK_SIZE if record.number() == UNKNOWN_STACK => {
                self.has_stack_bound = false;
            }
            Attribute::MIN_STACK_SIZE => self.stack = record.number(),
            Attribute::KPARAM_INFO | LARGE_PARAMETER => {
                let size =
                    if record.attribute == LARGE_PARAMETER { words[2] & 0xffff } else { words[2] >> 18 };
                parameters.push((words[1] & 0xffff, Parameter { offset: words[1] >> 16, size }));
            }
            MAX_THREADS => self.most_threads = Some(volume.min(u32::MAX.into()) as u32),
            REQUIRED_THREADS => self.required_block = Some(words),
            BLOCKS_PER_CLUSTER => self.blocks_per_cluster = volume,
            _ => {}
        }
    }
}

pub fn kernels(tables: &Tables<'_>, arch: Arch, code: &Code) -> Result<Vec<Kernel>, Fault> {
    let mut records_by_symbol: HashMap<u32, Vec<Record<'_>>> = HashMap::new();
    let mut records_by_section: HashMap<u32, Vec<Record<'_>>> = HashMap::new();
    let mut shared_sizes = HashMap::new();
    for (_, section) in tables.sections() {
        if section.kind == SectionType::INFO {
            for record in Records::parse(tables.file.contents(section)?)? {
                match record.subject() {
                    Some(symbol) if section.info == 0 => {
                        records_by_symbol.entry(symbol).or_default().push(record)
                    }
                    _ => records_by_section.entry(section.info).or_default().push(record),
                }
            }
        } else if tables.file.name_starts_with(section, names::KERNEL_SHARED.as_bytes()) {
            shared_sizes.insert(section.info, section.size);
        }
    }

    let mut kernels = Vec::new();
    for (index, &(name, symbol)) in (0..).zip(&tables.symbols) {
        let Home::Section(number) = symbol.home else { continue };
        let Some(section) = code.section(number).filter(|_| symbol.flags.is_kernel()) else { continue };
        let header = tables.sections[number as usize];
        let shared = shared_sizes.get(&number).map_or(0, |size| size.saturating_sub(arch.reserved_shared()));
        let mut kernel = Kernel {
            name: name.to_vec(),
            registers: CodeInfo::unpack(header.info).registers.into(),
            shared: shared.try_into().unwrap_or(u32::MAX),
            has_stack_bound: !has_recursion(code, section),
            barriers: flags::barriers(header.flags).into(),
            section: number,
            entry: section.range.start,
            ..Kernel::default()
        };
        let mut parameters = Vec::new();
        for records in [records_by_symbol.get(&index), records_by_section.get(&number)].into_iter().flatten()
        {
            for &record in records {
                kernel.take_in(record, &mut parameters);
            }
        }
        parameters.sort_by_key(|&(ordinal, _)| ordinal);
        kernel.parameters = parameters.into_iter().map(|(_, parameter)| parameter).collect();
        if kernel.registers > u8::MAX.into() {
            return Err(bad_cubin(format!("'{}' declares {} registers", readable(name), kernel.registers)));
        }
        kernels.push(kernel);
    }
    Ok(kernels)
}

/// Whether a function within a kernel's section can call itself. ptxas then declares a stack that is no bound.
fn has_recursion(code: &Code, section: &Section) -> bool {
    let count = section.functions.len();
    if count < 2 {
        return false;
    }
    let mut callees = vec![Vec::new(); count];
    for index in section.functions[1].0..section.range.end {
        let instruction = code.instruction(index);
        if instruction.mnemonic() != "CALL" || !instruction.has(".REL") {
            continue;
        }
        let caller = section.functions.partition_point(|&(start, _)| start <= index) - 1;
        let target = instruction.target(u64::from(index) * SIZE).unwrap_or(0) / SIZE as i64;
        match section.functions.iter().position(|&(start, _)| i64::from(start) == target) {
            // A call through a pointer is relative to the kernel, and may reach any function.
            Some(0) => return true,
            callee => callees[caller].extend(callee),
        }
    }
    // Functions whose callees all end are known to end too. What is left over is in a cycle.
    let mut ends = vec![false; count];
    while let Some(function) =
        (0..count).find(|&function| !ends[function] && callees[function].iter().all(|&callee| ends[callee]))
    {
        ends[function] = true;
    }
    ends.contains(&false)
}
