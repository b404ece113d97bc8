//! A kernel's launch bounds and theoretical occupancy, for the resource report.

use cubin::info::Attribute;
use serde_json::{Map, Value, json};

use crate::link::Linked;
use crate::link::occupancy::{Demand, Multiprocessor, Resource};
use crate::link::resources::Needs;
use crate::model::{FunctionId, Role};

/// Each has the three extents of a block.
const MAX_THREADS: Attribute = Attribute(0x05);
const REQUIRED_THREADS: Attribute = Attribute(0x10);
/// A kernel that is compiled without a cap records this one.
const NO_REGISTER_CAP: u32 = 255;

fn extents(link: &Linked<'_, '_>, kernel: FunctionId, attribute: Attribute) -> Option<Vec<u32>> {
    Some(link.program.functions[kernel].records().get(attribute)?.words().collect())
}

pub fn launch_bounds(link: &Linked<'_, '_>, kernel: FunctionId) -> Value {
    let cap =
        link.program.functions[kernel].records().get(Attribute::MAXREG_COUNT).map(|record| record.number());
    json!({
        "max_threads": extents(link, kernel, MAX_THREADS),
        "required_threads": extents(link, kernel, REQUIRED_THREADS),
        "max_registers": cap.filter(|&cap| cap < NO_REGISTER_CAP),
    })
}

fn name(resource: Resource) -> &'static str {
    match resource {
        Resource::Registers => "registers",
        Resource::SharedMemory => "shared",
        Resource::Barriers => "barriers",
        Resource::VirtualResources => "virtual_resources",
        Resource::Blocks => "blocks",
        Resource::Warps => "warps",
    }
}

/// Null for a partial link, whose kernels may yet come to need more, and for a GPU that is not known.
pub fn occupancy(link: &Linked<'_, '_>, kernel: FunctionId, needs: &Needs) -> Value {
    let arch = link.options.arch;
    let Some(chip) = Multiprocessor::of(arch.number).filter(|_| !link.format.is_relocatable) else {
        return Value::Null;
    };
    let shared =
        link.layout.size(Role::KernelShared(kernel)).unwrap_or(0).saturating_sub(arch.reserved_shared());
    let Needs { registers, barriers, virtual_resources, .. } = *needs;
    let demand = Demand { registers, shared, barriers, virtual_resources };
    let occupancy = match extents(link, kernel, REQUIRED_THREADS).or(extents(link, kernel, MAX_THREADS)) {
        Some(block) => chip.occupancy(demand, block.into_iter().fold(1, u32::saturating_mul)),
        None => chip.best_occupancy(demand),
    };
    let set_by = match occupancy.limited_by() {
        Resource::Registers if registers == link.program.functions[kernel].registers => Some(kernel),
        Resource::Registers => needs.registers_set_by,
        Resource::SharedMemory => user_of_most_shared(link, kernel),
        Resource::Barriers => needs.barriers_set_by,
        Resource::VirtualResources => link.live.graph.reach(kernel).into_iter().find(|&id| {
            let count = link.program.functions[id].records().get(Attribute::VRC_CTA_INIT_COUNT);
            count.is_some_and(|count| count.number() == virtual_resources)
        }),
        Resource::Blocks | Resource::Warps => None,
    };
    let limits: Map<_, _> =
        occupancy.limits.iter().map(|&(resource, blocks)| (name(resource).into(), blocks.into())).collect();
    json!({
        "block_threads": occupancy.block_threads,
        "blocks": occupancy.blocks,
        "warps": occupancy.warps,
        "fraction": f64::from(occupancy.warps) / f64::from(occupancy.most_warps),
        "limited_by": name(occupancy.limited_by()),
        "set_by": set_by.map(|function| link.program.function_symbol(function).text()),
        "limits": limits,
    })
}

/// Among all that the kernel can call, the nearest function that uses the largest shared variable.
fn user_of_most_shared(link: &Linked<'_, '_>, kernel: FunctionId) -> Option<FunctionId> {
    let (program, mut largest) = (&link.program, None);
    for function in link.live.graph.reach(kernel) {
        for relocation in &program.code_of(function).relocations {
            let id = link.resolution.of(relocation.symbol);
            let size = program.symbols[id].size;
            if program.role_of(id).is_some_and(Role::is_shared) && largest.is_none_or(|(most, _)| size > most)
            {
                largest = Some((size, function));
            }
        }
    }
    largest.map(|(_, function)| function)
}
