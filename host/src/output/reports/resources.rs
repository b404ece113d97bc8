//! `--resource-report`. `docs/reports.md` lists the fields, which may only be added to.

use cubin::elf::{Bank, SymbolType};
use cubin::info::UNKNOWN_STACK;
use serde_json::{Value, json};

use super::occupancy;
use crate::base::diagnostics::readable;
use crate::link::Linked;
use crate::link::resources::Needs;
use crate::model::{FunctionId, Role};

pub fn json(link: &Linked<'_, '_>) -> String {
    let size = |role| link.layout.size(role).unwrap_or(0);
    let kernels =
        link.live.kernels.iter().zip(&link.resources.kernels).map(|(&id, needs)| kernel(link, id, needs));
    let others = link.live.functions.iter().filter(|&&id| !link.program.is_kernel(id));
    let report = json!({
        "format": 1,
        "arch": link.options.arch.to_string(),
        "global": size(Role::Global) + size(Role::GlobalInit),
        "constant": { Bank::USER.0.to_string(): size(Role::UserConstants) },
        "kernels": kernels.collect::<Value>(),
        "functions": others.map(|&id| function(link, id)).collect::<Value>(),
    });
    format!("{report:#}\n")
}

fn function(link: &Linked<'_, '_>, id: FunctionId) -> Value {
    let (program, symbol) = (&link.program, link.program.function_symbol(id));
    json!({
        "name": symbol.text(),
        "demangled": readable(symbol.name),
        "file": program.modules[symbol.module].name,
        "code": program.sections[program.functions[id].code].size,
        "registers": program.functions[id].registers,
        "barriers": link.resources.barriers(link, id),
        "frame": program.functions[id].stack_size(),
    })
}

fn kernel(link: &Linked<'_, '_>, id: FunctionId, needs: &Needs) -> Value {
    let (program, layout) = (&link.program, &link.layout);
    let size = |role| layout.size(role).unwrap_or(0);
    let setter = |function: Option<FunctionId>, amount: u32| {
        function.filter(|_| amount != 0).map(|function| program.function_symbol(function).text())
    };
    let images = |kind| if layout.has_slots(id) { layout.image_count(program, kind) } else { 0 };
    let reserved = if link.format.is_relocatable { 0 } else { link.options.arch.reserved_shared() };
    let shared = size(Role::KernelShared(id));
    let own_sets_registers = needs.registers == program.functions[id].registers;
    let totals = json!({
        "registers": needs.registers,
        "registers_set_by": setter(if own_sets_registers { Some(id) } else { needs.registers_set_by }, needs.registers),
        "barriers_set_by": setter(needs.barriers_set_by, needs.barriers),
        "stack": (needs.stack != UNKNOWN_STACK).then_some(needs.stack),
        "stack_set_by": setter(needs.stack_set_by, needs.stack),
        "shared": shared.saturating_sub(reserved),
        "shared_reserved": shared.min(reserved),
        "constant": {
            Bank::PARAMETERS.0.to_string(): size(Role::Parameters(id)),
            Bank::POOL.0.to_string(): size(Role::Pool(id)),
            Bank::USER.0.to_string(): size(Role::UserConstants),
        },
        // Relocatable code keeps all of its local memory on the stack.
        "local": 0,
        "textures": images(SymbolType::TEXTURE),
        "surfaces": images(SymbolType::SURFACE),
        "samplers": images(SymbolType::SAMPLER),
        "launch_bounds": occupancy::launch_bounds(link, id),
        "occupancy": occupancy::occupancy(link, id, needs),
    });
    [function(link, id), totals].iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
}
