//! Calls through pointers in a whole program.
//!
//! Such a kernel has a copy of each function whose address is taken, as a subroutine in its own section. A pointer is an
//! offset into a table at the start of the kernel's pool. The table has 64-bit entries: 1 for the null pointer, and then
//! the offsets of the subroutines.
//!
//! ```text
//! LDC.64 R6, c[0x2][R2]        pool:  1, 0x3b0, 0x3e0, 0x2e0
//! CALL.REL.NOINC R6, kernel
//! ```
//!
//! Nothing marks that table. It is taken as proved if each such call loads its address from the pool in this way, and
//! if the rest of the pool holds no subroutine's offset.

use sass::{File, Flow, Instruction, RegisterSet, SIZE};

use super::addresses::Table;
use crate::model::{Code, SymbolKind, offset_of};

const ENTRY_SIZE: usize = size_of::<u64>();
const NULL_ENTRY: u64 = 1;

/// Whether it calls an offset in its own section that a register gives.
pub fn is_pointer_call(instruction: Instruction<'_>) -> bool {
    instruction.flow() == Flow::Call && instruction.has(".REL") && address_registers(instruction).is_some()
}

fn address_registers(call: Instruction<'_>) -> Option<RegisterSet> {
    let mut registers = call.atoms().iter().filter_map(|atom| atom.register(call.word));
    let address = registers.find(|used| !used.file.is_predicate())?;
    Some(RegisterSet::numbered(address.file, [address.first]))
}

impl Code<'_, '_> {
    /// The table of the subroutines that pointers lead to. `None` if the function makes no such call.
    pub(super) fn pointer_table(&self) -> Result<Option<Table>, String> {
        let mut has_calls = false;
        for (index, &instruction) in self.instructions.iter().enumerate() {
            if !is_pointer_call(instruction) {
                continue;
            }
            if instruction.target(offset_of(index)) != Some(0) || !self.loads_address_from_pool(index) {
                let offset = offset_of(index);
                return Err(format!(
                    "at offset {offset:#x} it calls an address that does not come from its table"
                ));
            }
            has_calls = true;
        }
        if !has_calls {
            return Ok(None);
        }

        let unproved = || "its table of function pointers cannot be told from other constants".to_owned();
        let section = self.program.functions[self.id].pool.ok_or_else(unproved)?;
        let (entries, _) = self.program.sections[section].contents.as_chunks::<ENTRY_SIZE>();
        let mut entries = entries.iter().map(|&bytes| u64::from_le_bytes(bytes)).peekable();
        if entries.next() != Some(NULL_ENTRY) {
            return Err(unproved());
        }
        let (starts, mut targets) = (self.subroutine_starts(), Vec::new());
        while let Some(entry) = entries.next_if(|entry| starts.contains(entry)) {
            targets.push(entry as u32);
        }
        if targets.is_empty() || entries.any(|entry| starts.contains(&entry)) {
            return Err(unproved());
        }
        Ok(Some(Table { section, offset: ENTRY_SIZE, entry_size: ENTRY_SIZE, targets }))
    }

    fn subroutine_starts(&self) -> Vec<u64> {
        let (program, mut starts) = (self.program, Vec::new());
        for id in program.modules[program.function_symbol(self.id).module].symbol_ids() {
            let symbol = &program.symbols[id];
            let is_within = symbol.value.is_multiple_of(SIZE)
                && (SIZE..offset_of(self.instructions.len())).contains(&symbol.value);
            if symbol.kind == SymbolKind::Function && program.function_of(id) == Some(self.id) && is_within {
                starts.push(symbol.value);
            }
        }
        starts
    }

    /// Follows the address back through the straight run of code before the call, and through copies.
    fn loads_address_from_pool(&self, call: usize) -> bool {
        let Some(mut wanted) = address_registers(self.instructions[call]) else { return false };
        for instruction in self.before(call).map(|index| self.instructions[index]) {
            let (reads, writes) = instruction.registers();
            if writes.intersection(wanted) == RegisterSet::default() {
                continue;
            }
            let text = instruction.text(0);
            if ["LDC", "ULDC", "LDCU"].contains(&instruction.mnemonic()) {
                return instruction.has(".64") && text.contains("c[0x2][");
            }
            let is_copy = instruction.mnemonic() == "MOV" || text.starts_with("IMAD.MOV");
            let sources = reads.of(File::General).count() + reads.of(File::Uniform).count();
            if !is_copy || sources != 1 || instruction.guard().is_some() {
                return false;
            }
            wanted = reads;
        }
        false
    }
}
