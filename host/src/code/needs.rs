//! Raises a function's registers and stack to cover the instructions that a pass gave it.

use cubin::info::{self, Attribute, Records};
use sass::{File, Isa};

use super::Code;
use crate::link::Link;
use crate::model::FunctionId;

/// The hardware takes this many registers above the highest that the code names.
const RESERVED: u32 = 2;
const MOST: u32 = 255;
const STACK_ALIGN: u32 = 8;
const MOST_STACK: u32 = 512 << 10;

pub fn cover(
    link: &mut Link<'_>,
    isa: &'static Isa,
    id: FunctionId,
    words: impl Iterator<Item = u128>,
) -> Result<(), String> {
    let known = words.map(|word| isa.decode(word)).filter(|instruction| instruction.form.is_some());
    let highest = known
        .map(|instruction| instruction.registers())
        .filter_map(|(reads, writes)| reads.union(writes).highest(File::General))
        .max();
    let needed = highest.map_or(0, |highest| u32::from(highest) + 1 + RESERVED);
    if needed <= link.program.functions[id].registers {
        return Ok(());
    }
    raise(link, id, needed)?;
    // A link adds callees' needs to their kernels afterwards, but a finished cubin has that behind it.
    if link.is_rewrite && !link.program.is_kernel(id) {
        for kernel in link.live.kernels.clone() {
            if Code::new(&link.program, kernel, isa).calls_others() {
                raise(link, kernel, needed)?;
            }
        }
    }
    Ok(())
}

fn raise(link: &mut Link<'_>, id: FunctionId, needed: u32) -> Result<(), String> {
    let program = &mut link.program;
    let cap = program.functions[id].records().get(Attribute::MAXREG_COUNT).filter(|_| program.is_kernel(id));
    let limit = cap.map_or(MOST, |record| record.number().min(MOST));
    if needed > limit {
        return Err(format!(
            "'{}' would need {needed} registers, and may use {limit}",
            program.function_symbol(id).text()
        ));
    }
    let function = &mut program.functions[id];
    function.registers = function.registers.max(needed);
    if function.header_registers != 0 {
        function.header_registers = function.registers as u8;
    }
    let count = function.registers;
    change(link, id, Attribute::REGCOUNT, |_| count)
}

pub fn reserve_stack(link: &mut Link<'_>, id: FunctionId, size: u32) -> Result<(), String> {
    let size = size.checked_next_multiple_of(STACK_ALIGN).filter(|&size| size <= MOST_STACK);
    let size = size.ok_or("it asks for more stack than a thread can have")?;
    link.program.functions[id].frame_size = link.program.functions[id].frame_size.saturating_add(size);
    let grow = |old: u32| old.saturating_add(size);
    change(link, id, Attribute::FRAME_SIZE, grow)?;
    if link.is_rewrite {
        let isa = super::isa(link.options.arch.number)?;
        for kernel in link.live.kernels.clone() {
            if kernel == id
                || !link.program.is_kernel(id) && Code::new(&link.program, kernel, isa).calls_others()
            {
                change(link, kernel, Attribute::MIN_STACK_SIZE, grow)?;
            }
        }
    }
    Ok(())
}

/// Changes a number that the module's attributes give for a function.
fn change(
    link: &mut Link<'_>,
    id: FunctionId,
    attribute: Attribute,
    new: impl Fn(u32) -> u32,
) -> Result<(), String> {
    let symbol = link.program.functions[id].symbol;
    let module = &mut link.program.modules[link.program.symbols[symbol].module];
    let mut bytes = Vec::new();
    for record in module.attributes {
        match record
            .subject()
            .filter(|&index| record.attribute == attribute && module.symbol(index) == symbol)
        {
            Some(index) => info::write_words(&mut bytes, attribute, &[index, new(record.number())]),
            None => record.write(&mut bytes),
        }
    }
    module.attributes = Records::parse(link.storage.keep(bytes).data).map_err(|error| error.to_string())?;
    Ok(())
}
