//! Raises a function's register count to cover the instructions that a pass gave it.

use cubin::info::{self, Attribute, Records};
use sass::{File, Isa};

use super::Code;
use crate::link::Link;
use crate::model::FunctionId;

/// The hardware takes this many registers above the highest that the code names.
const RESERVED: u32 = 2;
const MOST: u32 = 255;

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
    let (symbol, count) = (function.symbol, function.registers);
    let module = &mut program.modules[program.symbols[symbol].module];
    let mut bytes = Vec::new();
    for record in module.attributes {
        match record
            .subject()
            .filter(|&index| record.attribute == Attribute::REGCOUNT && module.symbol(index) == symbol)
        {
            Some(index) => info::write_words(&mut bytes, Attribute::REGCOUNT, &[index, count]),
            None => record.write(&mut bytes),
        }
    }
    module.attributes = Records::parse(link.storage.keep(bytes).data).map_err(|error| error.to_string())?;
    Ok(())
}
