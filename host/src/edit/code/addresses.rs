//! Finds every offset in a function's code that its code, attributes and jump tables hold.
//!
//! Relocations and debug sections are left to `references`.

use cubin::offsets;
use sass::form::{Kind, Number};
use sass::{File, Flow, Graph, Instruction, RegisterSet, SIZE};

use super::pointers::{Landing, Pointers, is_pointer_call};
use crate::model::{Code, Role, SectionId, SymbolKind, index_at, offset_of};

/// What a number in an instruction stands for. The numbers are indices of instructions.
#[derive(Clone, Copy)]
pub enum Meaning {
    /// Where a branch lands.
    Label(usize),
    /// The start of a function or subroutine.
    Entry(usize),
    /// Where that call returns to.
    Return(usize),
    /// That instruction's own offset.
    Own(usize),
    /// What calls add their pointers to.
    PointerBase,
}

pub struct Operand {
    pub instruction: usize,
    pub number: &'static Number,
    pub meaning: Meaning,
    /// If the number is a distance, from how far past the instruction's start it counts.
    pub origin: Option<u64>,
}

/// A table of offsets in a constant bank, for jumps or for calls.
pub struct Table {
    pub section: SectionId,
    pub offset: usize,
    pub entry_size: usize,
    pub targets: Vec<u32>,
}

pub struct Addresses {
    pub operands: Vec<Operand>,
    pub tables: Vec<Table>,
    /// The pointers that have to keep their values.
    pub landings: Vec<Landing>,
}

/// An error says why some address may have been missed.
type Found<T> = Result<T, String>;

/// The number that an instruction moves into a register, if it does just that.
pub fn moved_constant(instruction: Instruction<'static>) -> Option<(&'static Number, i128)> {
    let reads_general = || instruction.registers().0.of(File::General).next().is_some();
    let number = instruction.number(Kind::Integer).filter(|number| number.field.width() >= 32)?;
    let is_move = match instruction.mnemonic() {
        "MOV" | "UMOV" => true,
        "IMAD" => !reads_general() && instruction.atoms().last()?.number.as_ref() == Some(number),
        _ => false,
    };
    is_move.then(|| (number, number.get(instruction.word)))
}

impl Code<'_, '_> {
    pub fn addresses(&self) -> Found<Addresses> {
        let (program, function) = (self.program, &self.program.functions[self.id]);
        let section = &program.sections[function.code];
        if section.contents.len() as u64 != offset_of(self.instructions.len()) {
            return Err("its size is not a whole number of instructions".into());
        }
        if let Some(record) = function.records().find(|&record| offsets::places(record).is_none()) {
            return Err(format!(
                "its attribute {} may hold offsets in a form that warpld does not know",
                record.attribute
            ));
        }
        let mut is_relocated = vec![false; self.instructions.len() + 1];
        for relocation in &section.relocations {
            relocation
                .kind
                .action()
                .ok_or_else(|| format!("it has the unknown relocation type {}", relocation.kind))?;
            is_relocated[(relocation.offset / SIZE) as usize] |= relocation.kind.instruction_bits() != 0;
        }
        let tables = offsets::jump_tables(function.records());
        let mut operands = Vec::new();
        for (index, &instruction) in
            self.instructions.iter().enumerate().filter(|&(index, _)| !is_relocated[index])
        {
            let has_table = || tables.iter().any(|&(branch, _)| u64::from(branch) == offset_of(index));
            let found = self.operands_of(index, has_table, &is_relocated);
            operands.extend(found.map_err(|why| {
                format!("at offset {:#x}, '{}' {why}", offset_of(index), instruction.text(offset_of(index)))
            })?);
        }
        let mut tables = self.find_tables(tables.into_iter().map(|(_, targets)| targets).collect())?;
        let mut landings = Vec::new();
        match self.pointers()? {
            Some(Pointers::InTable(table)) => tables.push(table),
            Some(Pointers::Anywhere(all)) => landings = all,
            None => {}
        }
        Ok(Addresses { operands, tables, landings })
    }

    fn operands_of(
        &self,
        index: usize,
        has_table: impl Fn() -> bool,
        is_relocated: &[bool],
    ) -> Found<Vec<Operand>> {
        let instruction = self.instructions[index];
        let relative =
            |number, meaning, origin| Operand { instruction: index, number, meaning, origin: Some(origin) };
        let Some(number) = instruction.number(Kind::Target) else {
            return match (instruction.mnemonic(), instruction.number(Kind::Integer)) {
                ("", _) => Err("is unknown".into()),
                // Its table's entries count from the start of the section.
                ("BRX" | "BRXU", Some(base))
                    if has_table() && base.get(instruction.word) == -i128::from(offset_of(index + 1)) =>
                {
                    Ok(vec![relative(base, Meaning::Entry(0), SIZE)])
                }
                ("BRX" | "BRXU" | "JMP" | "JMX" | "JMXU", _) | ("RPCMOV", Some(_)) => {
                    Err("goes to an address that no table or relocation gives".into())
                }
                ("LEPC" | "ULEPC", _) if self.is_argument(index, is_relocated) => Ok(Vec::new()),
                ("LEPC" | "ULEPC", _) => self.computed_return(index, is_relocated),
                _ => Ok(Vec::new()),
            };
        };
        let offset = u64::try_from(instruction.target(offset_of(index)).unwrap_or(-1)).ok();
        let target = offset
            .filter(|&offset| offset.is_multiple_of(SIZE) && offset <= offset_of(self.instructions.len()));
        let target = (target.ok_or("refers to a place outside the function")? / SIZE) as usize;
        match instruction.flow() {
            Flow::Call if is_pointer_call(instruction) || self.is_entry(target) => {
                let meaning =
                    if is_pointer_call(instruction) { Meaning::PointerBase } else { Meaning::Entry(target) };
                let mut operands = vec![relative(number, meaning, 0)];
                operands.extend(self.return_address(index, is_relocated)?);
                Ok(operands)
            }
            // ptxas also uses a call for a plain jump.
            Flow::Call if !self.moves(self.before(index), index + 1, is_relocated).is_empty() => {
                Err("calls code that has no symbol".into())
            }
            Flow::Return if target == 0 => Ok(vec![relative(number, Meaning::Entry(0), 0)]),
            Flow::Return => Err("does not count from the start of its section".into()),
            _ if instruction.mnemonic().ends_with("LEPC") => {
                match target.checked_sub(1).filter(|&call| self.instructions[call].flow() == Flow::Call) {
                    Some(call) => Ok(vec![relative(number, Meaning::Return(call), 0)]),
                    None if self.is_argument(index, is_relocated) => {
                        Ok(vec![relative(number, Meaning::Own(target.min(self.instructions.len() - 1)), 0)])
                    }
                    None => Err("takes an address that is not a return address".into()),
                }
            }
            _ => Ok(vec![relative(number, Meaning::Label(target), 0)]),
        }
    }

    /// Whether a call goes to no subroutine's symbol, and nothing gives it a return address.
    fn is_jump(&self, call: usize) -> bool {
        let target = self.instructions[call].target(offset_of(call)).unwrap_or_default() as u64 / SIZE;
        let returns = |index| {
            moved_constant(self.instructions[index])
                .is_some_and(|(_, value)| value == offset_of(call + 1).into())
        };
        !is_pointer_call(self.instructions[call])
            && !self.before(call).any(returns)
            && !self.is_entry(target as usize)
    }

    fn is_entry(&self, index: usize) -> bool {
        let program = self.program;
        let mut symbols = program.modules[program.function_symbol(self.id).module].symbol_ids();
        symbols.any(|id| {
            let symbol = &program.symbols[id];
            symbol.value == offset_of(index)
                && symbol.kind == SymbolKind::Function
                && program.function_of(id) == Some(self.id)
        })
    }

    fn is_inserted(&self, index: usize) -> bool {
        self.program.functions[self.id].is_inserted.get(index) == Some(&true)
    }

    fn ends_run(&self, index: usize) -> bool {
        self.instructions[index].flow() == Flow::Call || !self.instructions[index].falls_through()
    }

    /// The compiler's instructions before `call` in its straight run of code, the nearest first. What passes have inserted
    /// leaves the values in use as they are, so it is passed over.
    pub(super) fn before(&self, call: usize) -> impl Iterator<Item = usize> + Clone {
        (0..call).rev().filter(|&index| !self.is_inserted(index)).take_while(|&index| !self.ends_run(index))
    }

    /// The compiler's instructions from `start` on.
    fn from(&self, start: usize) -> impl Iterator<Item = usize> {
        (start..self.instructions.len()).filter(|&index| !self.is_inserted(index))
    }

    /// Those among `candidates` that move the offset of instruction `target` into a register.
    fn moves(
        &self,
        candidates: impl Iterator<Item = usize>,
        target: usize,
        is_relocated: &[bool],
    ) -> Vec<(usize, &'static Number)> {
        let mut found = Vec::new();
        for index in candidates.filter(|&index| !is_relocated[index]) {
            if let Some((number, value)) = moved_constant(self.instructions[index])
                && value == offset_of(target).into()
            {
                found.push((index, number));
            }
        }
        found
    }

    /// Those that give `call` its return address. A constant that happens to be equal is told apart by being used before.
    fn return_moves(
        &self,
        run: impl Iterator<Item = usize> + Clone,
        call: usize,
        is_relocated: &[bool],
    ) -> Vec<(usize, &'static Number)> {
        let mut found = self.moves(run.clone(), call + 1, is_relocated);
        found.retain(|&(index, _)| {
            let (register, mut touched) = (self.instructions[index].registers().1, RegisterSet::default());
            for later in run.clone().take_while(|&later| later > index) {
                let (reads, writes) = self.instructions[later].registers();
                touched = touched.union(reads).union(writes);
            }
            register.without(touched) == register
        });
        found
    }

    /// The move that gives a call its return address. `None` if a relocation or `LEPC` does.
    fn return_address(&self, call: usize, is_relocated: &[bool]) -> Found<Option<Operand>> {
        let section = &self.program.sections[self.program.functions[self.id].code];
        let after = offset_of(call + 1) as i64;
        let by_relocation = section.relocations.iter().any(|relocation| {
            let place = relocation
                .addend
                .map(|addend| addend.wrapping_add_unsigned(self.program.symbols[relocation.symbol].value));
            place == Some(after) && self.program.function_of(relocation.symbol) == Some(self.id)
        });
        let by_lepc = |index: usize| {
            self.instructions[index].mnemonic() == "LEPC"
                && self.instructions[index].target(offset_of(index)) == Some(after)
        };
        if by_relocation || self.before(call).any(by_lepc) {
            return Ok(None);
        }
        let mut moves = self.return_moves(self.before(call), call, is_relocated);
        if moves.is_empty() {
            // A pass may have taken the move out and put it back elsewhere.
            let whole_run = (0..call).rev().take_while(|&index| !self.ends_run(index));
            moves = self.return_moves(whole_run, call, is_relocated);
        }
        match moves[..] {
            [(instruction, number)] => {
                Ok(Some(Operand { instruction, number, meaning: Meaning::Return(call), origin: None }))
            }
            _ => Err("has no return address that can be told from other constants".into()),
        }
    }

    /// Whether the address that an `LEPC` takes goes unchanged to a call whose return address needs no change, as
    /// a sanitizer's hooks get theirs.
    fn is_argument(&self, lepc: usize, is_relocated: &[bool]) -> bool {
        let address = self.instructions[lepc].registers().1;
        let computes = |later: &Instruction<'_>| {
            address.without(later.registers().0) != address
                && !later.text(0).split(' ').take(2).any(|word| word == "MOV" || word.starts_with("IMAD.MOV"))
        };
        let call = self.from(lepc).find(|&index| self.instructions[index].flow() == Flow::Call);
        call.is_some_and(|call| {
            let mut between = self.from(lepc + 1).take_while(|&index| index < call);
            !between.any(|index| computes(&self.instructions[index]))
                && matches!(self.return_address(call, is_relocated), Ok(None))
        })
    }

    /// Before sm_90, a return address is that of an `LEPC` plus the difference of two offsets.
    fn computed_return(&self, lepc: usize, is_relocated: &[bool]) -> Found<Vec<Operand>> {
        let call = self.from(lepc).find(|&index| self.instructions[index].flow() != Flow::Next);
        let call = call
            .filter(|&call| self.instructions[call].flow() == Flow::Call)
            .ok_or("takes an address that is not for a call")?;
        let only = |target, meaning| match self.moves(self.before(call), target, is_relocated)[..] {
            [(instruction, number)] => Ok(Operand { instruction, number, meaning, origin: None }),
            _ => Err("has no return address that can be told from other constants".to_owned()),
        };
        Ok(vec![only(lepc, Meaning::Own(lepc))?, only(call + 1, Meaning::Return(call))?])
    }

    /// Nothing marks a table, but the attributes list its entries.
    fn find_tables(&self, lists: Vec<Vec<u32>>) -> Found<Vec<Table>> {
        if lists.is_empty() {
            return Ok(Vec::new());
        }
        let program = self.program;
        let module = program.function_symbol(self.id).module;
        // A link copies a function's pool into the banks of its kernels.
        let is_pool = |&id: &SectionId| matches!(program.sections[id].role, Role::Pool(_));
        let own_pool = program.functions[self.id].pool;
        let pools: Vec<SectionId> = match own_pool {
            Some(pool) => vec![pool],
            None => program.sections_of(module).filter(is_pool).collect(),
        };
        let mut tables: Vec<Table> = Vec::new();
        for (place, targets) in
            lists.iter().enumerate().filter(|&(place, targets)| !lists[..place].contains(targets))
        {
            let bytes: Vec<u8> = targets.iter().flat_map(|target| target.to_le_bytes()).collect();
            let (before, users) =
                (tables.len(), lists[place..].iter().filter(|other| *other == targets).count());
            for &section in &pools {
                let found: Vec<_> = memchr::memmem::find_iter(program.sections[section].contents, &bytes)
                    .filter(|offset| offset % 4 == 0)
                    .collect();
                if found.len() > users {
                    return Err("one of its jump tables cannot be told from other constants".into());
                }
                tables.extend(found.into_iter().map(|offset| Table {
                    section,
                    offset,
                    entry_size: size_of::<u32>(),
                    targets: targets.clone(),
                }));
            }
            let has_twin = || {
                let others = program
                    .functions
                    .iter_enumerated()
                    .filter(|&(id, other)| id != self.id && program.sections[other.code].module == module);
                others
                    .flat_map(|(_, other)| offsets::jump_tables(other.records()))
                    .any(|(_, other)| other.windows(targets.len().max(1)).any(|part| part == targets))
            };
            if tables.len() == before {
                return Err("one of its jump tables is not in its constant bank".into());
            } else if program.modules[module].is_linked
                && has_twin()
                && (own_pool.is_none() || self.calls_others())
            {
                return Err("one of its jump tables cannot be told from another function's".into());
            }
        }
        Ok(tables)
    }

    /// Whether it calls code outside its section.
    fn calls_others(&self) -> bool {
        self.instructions
            .iter()
            .any(|instruction| instruction.flow() == Flow::Call && instruction.has(".ABS"))
    }

    /// Its control flow, with the targets of its tables.
    pub fn graph(&self) -> Graph {
        let tables = offsets::jump_tables(self.program.functions[self.id].records());
        let pointers = self.pointers().ok().flatten();
        let targets = |branch: usize| {
            if is_pointer_call(self.instructions[branch]) {
                return pointers.as_ref().map(Pointers::targets);
            }
            let (_, targets) = tables.iter().find(|&&(offset, _)| index_at(offset) == branch)?;
            Some(targets.iter().copied().map(index_at).collect())
        };
        Graph::new(&self.instructions, targets, |call| self.is_jump(call))
    }
}
