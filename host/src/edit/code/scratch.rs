//! The registers that inserted code may overwrite without saving them.

use cubin::info::Attribute;
use sass::{File, RegisterSet, convention};

use super::calls;
use super::registers::{LEAST_BUDGET, RESERVED};
use crate::link::Pruned;
use crate::model::Code;

/// For each instruction, the thread's registers that are free just before it. None of them raises a kernel's count.
pub fn free_registers(link: &Pruned<'_, '_>, code: &Code<'_, '_>) -> Vec<RegisterSet> {
    let function = &link.program.functions[code.id];
    let has_budgets = function.records().get(Attribute::REG_RECONFIG).is_some();
    let count = if has_budgets { LEAST_BUDGET } else { function.registers };
    let numbers =
        (0..count.saturating_sub(RESERVED) as u8).filter(|&number| number != convention::STACK_POINTER);
    let mut usable =
        RegisterSet::numbered(File::General, numbers).union(RegisterSet::numbered(File::Predicate, 0..7));
    // A product of a warpgroup goes on using its registers after it has issued.
    for product in code.instructions.iter().filter(|instruction| instruction.mnemonic().ends_with("GMMA")) {
        let (reads, writes) = product.registers();
        usable = usable.without(reads).without(writes);
    }
    calls::liveness(link, code).into_iter().map(|live| usable.without(live)).collect()
}
