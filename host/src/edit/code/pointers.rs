//! Calls through pointers in a whole program.
//!
//! Such a kernel has a copy of each function whose address is taken, as a subroutine in its own section. It calls one by
//! adding a register to a *base*, which is the start of the section.
//!
//! If several kernels share the functions, a pointer selects an entry of a table at the start of the kernel's pool. The
//! table has 64-bit entries: 1 for the null pointer, and then the offsets of the subroutines. Nothing marks it, so it counts
//! as proved only if each such call loads from the pool, and the rest of the pool holds no subroutine's offset.
//!
//! ```text
//! LDC.64 R6, c[0x2][R2]        pool:  1, 0x3b0, 0x3e0
//! CALL.REL.NOINC R6, kernel
//! ```
//!
//! Otherwise a pointer is the offset itself, and may lie in any constant or variable. Such pointers keep their values. The
//! moved code gets a *landing strip* at its end, with a branch for each subroutine at the old distances, and the base
//! moves there.
//!
//! ```text
//! CALL.REL.NOINC R6, strip - 0x3b0
//! ...
//!          BRA .            marks the strip
//! strip:   BRA first        for the pointer 0x3b0
//!          NOP; NOP
//!          BRA second       for the pointer 0x3e0
//! ```

use sass::convention::RETURN_ADDRESS;
use sass::{File, Flow, Instruction, RegisterSet, SIZE};

use super::addresses::{Table, moved_constant};
use crate::model::{Code, SymbolKind, index_at, offset_of};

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

/// Where a pointer leads. Both are counted in instructions.
#[derive(Clone, Copy)]
pub struct Landing {
    pub pointer: usize,
    pub index: usize,
}

pub enum Pointers {
    InTable(Table),
    /// By rising pointer. There is at least one.
    Anywhere(Vec<Landing>),
}

impl Pointers {
    /// The instructions that a call through a pointer can lead to.
    pub fn targets(&self) -> Vec<usize> {
        match self {
            Self::InTable(table) => table.targets.iter().copied().map(index_at).collect(),
            Self::Anywhere(landings) => landings.iter().map(|landing| landing.index).collect(),
        }
    }
}

impl Code<'_, '_> {
    fn target_of(&self, index: usize) -> Option<usize> {
        u64::try_from(self.instructions[index].target(offset_of(index))?).ok().map(index_at)
    }

    /// `None` if the function makes no such call.
    pub(super) fn pointers(&self) -> Result<Option<Pointers>, String> {
        let calls: Vec<_> =
            (0..self.instructions.len()).filter(|&index| is_pointer_call(self.instructions[index])).collect();
        let Some(&first) = calls.first() else { return Ok(None) };
        let base = self
            .target_of(first)
            .filter(|&base| calls.iter().all(|&call| self.target_of(call) == Some(base)));
        let landings = match base {
            Some(0) => match self.pointer_table(&calls) {
                Some(table) => return Ok(Some(Pointers::InTable(table))),
                None => self.callable_subroutines(),
            },
            Some(base) => self.landing_strip(base),
            None => Vec::new(),
        };
        if landings.is_empty() {
            return Err("it calls through pointers, and nothing says where these lead".into());
        }
        Ok(Some(Pointers::Anywhere(landings)))
    }

    fn pointer_table(&self, calls: &[usize]) -> Option<Table> {
        let section = self.program.functions[self.id].pool?;
        let (entries, _) = self.program.sections[section].contents.as_chunks::<ENTRY_SIZE>();
        let mut entries = entries.iter().map(|&bytes| u64::from_le_bytes(bytes)).peekable();
        if entries.next() != Some(NULL_ENTRY) || !calls.iter().all(|&call| self.loads_address_from_pool(call))
        {
            return None;
        }
        let (starts, mut targets) = (self.subroutine_starts(), Vec::new());
        while let Some(entry) = entries.next_if(|entry| starts.contains(entry)) {
            targets.push(entry as u32);
        }
        let is_proved = !targets.is_empty() && !entries.any(|entry| starts.contains(&entry));
        is_proved.then_some(Table { section, offset: ENTRY_SIZE, entry_size: ENTRY_SIZE, targets })
    }

    /// All but those that are called with the return address in a register of their own, which a pointer call cannot know.
    fn callable_subroutines(&self) -> Vec<Landing> {
        let mut starts: Vec<_> = self.subroutine_starts().into_iter().map(index_at).collect();
        for call in (0..self.instructions.len()).filter(|&call| self.instructions[call].flow() == Flow::Call)
        {
            let gives_return = |instruction: &Instruction<'static>| {
                moved_constant(*instruction).is_some_and(|(_, value)| value == offset_of(call + 1).into())
            };
            let moves: Vec<_> =
                self.before(call).map(|index| self.instructions[index]).filter(gives_return).collect();
            if !moves.is_empty()
                && moves.iter().all(|one| !one.registers().1.contains(File::General, RETURN_ADDRESS))
            {
                starts.retain(|&start| Some(start) != self.target_of(call));
            }
        }
        starts.sort_unstable();
        starts.dedup();
        starts.into_iter().map(|start| Landing { pointer: start, index: start }).collect()
    }

    /// The branches of the strip that an earlier move has left. Empty if the code does not end with one.
    fn landing_strip(&self, base: usize) -> Vec<Landing> {
        let mut landings = Vec::new();
        for (index, instruction) in self.instructions.iter().enumerate().rev() {
            match instruction.mnemonic() {
                "NOP" => {}
                "BRA" if self.target_of(index) == Some(index) => return landings.into_iter().rev().collect(),
                "BRA" if index > base => landings.push(Landing { pointer: index - base, index }),
                _ => break,
            }
        }
        Vec::new()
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
