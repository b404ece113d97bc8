//! Inserts the instructions that count threads.
//!
//! Each kernel puts the address of the counters and a 64-bit 1 into uniform registers that nothing else uses. A count
//! then takes two instructions, in registers that are free at its place:
//!
//! ```text
//! IMAD.WIDE.U32 R2, RZ, RZ, UR38
//! REDG.E.ADD.64.STRONG.GPU [RZ.U32+UR36+0x18], R2
//! ```

use std::collections::HashMap;
use std::fmt::Write;

use warpld_plugin::abi::{Instruction, NewInstruction, Registers};
use warpld_plugin::{File, Function, Link, Place, Result, Rows, Symbol};

use super::lines::Point;

pub const SIZE: u64 = 8;
/// The offset in an address has 24 bits, and a sign.
const MOST_COUNTERS: u32 = (1 << 23) / SIZE as u32;
/// These are spilled where there are no free registers. Every function has them.
const SPILLED: u32 = 4;

pub struct Counters<'l> {
    link: &'l Link<'l>,
    array: Symbol<'l>,
    /// The first of four uniform registers, if the program leaves so many.
    uniform: Option<u32>,
    /// The target's name for an atomic addition without a result.
    reduction: &'static str,
    count: u32,
}

/// Adds counters to one function, and reuses those that it has.
pub struct Inserter<'i, 'l> {
    counters: &'i mut Counters<'l>,
    function: Function<'l>,
    code: Rows<'l, Instruction<'l>>,
    free: Rows<'l, Registers>,
    origins: Vec<Option<u32>>,
    /// The first block, unless a branch leads back to it.
    entry_block: Option<u32>,
    known: HashMap<Point, u32>,
}

impl<'l> Counters<'l> {
    pub fn new(link: &'l Link<'l>, array: Symbol<'l>) -> Result<Self> {
        let kernels: Vec<_> = link
            .live_functions()
            .filter(|function| function.is_kernel() && !function.symbol().is_left_out())
            .collect();
        let can_set_up = kernels.iter().all(|kernel| kernel.why_immovable().is_none());
        let uniform = link.spare_registers().find_group(File::Uniform, 4).filter(|_| can_set_up);
        if let Some(first) = uniform {
            let moves: Vec<_> = [0, 0, 1, 0]
                .iter()
                .zip(first..)
                .map(|(value, number)| format!("UMOV UR{number}, {value:#x}"))
                .collect();
            let mut code = link.assemble_lines(&moves.join("\n"))?;
            (code[0], code[1]) = (code[0].with_low_address(array, 0), code[1].with_high_address(array, 0));
            for kernel in kernels {
                kernel.insert(0, Place::Entry, &code);
            }
        }
        let has_newer_name = link.assemble("REDG.E.ADD.STRONG.GPU [RZ.U32+UR4], R0", 0).is_ok();
        Ok(Self { link, array, uniform, reduction: if has_newer_name { "REDG" } else { "RED" }, count: 0 })
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn within(&mut self, function: Function<'l>) -> Inserter<'_, 'l> {
        let (code, origins) = (function.instructions(), function.origins());
        let first = origins.iter().position(Option::is_some).map(|index| index as u32);
        let entry_block = first.filter(|&first| code.iter().all(|instruction| instruction.target > first));
        Inserter {
            counters: self,
            function,
            code,
            free: function.free_registers(),
            origins,
            entry_block,
            known: HashMap::new(),
        }
    }

    /// The code that adds 1 to a counter in each thread for which `guard` holds.
    fn addition(&self, counter: u32, guard: &str, free: Registers) -> Result<Vec<NewInstruction>> {
        let (offset, needed) = (u64::from(counter) * SIZE, if self.uniform.is_some() { 2 } else { 4 });
        let found = free.find_group(File::General, needed);
        let (one, spilled) = (found.unwrap_or(SPILLED), if found.is_some() { 0 } else { needed });
        let mut text = String::new();
        for slot in 0..spilled {
            writeln!(text, "SPILL {slot:#x}, R{}", one + slot)?;
        }
        let addition = format!("{guard} {}.E.ADD.64.STRONG.GPU", self.reduction);
        if let Some(first) = self.uniform {
            writeln!(text, "IMAD.WIDE.U32 R{one}, RZ, RZ, UR{}", first + 2)?;
            writeln!(text, "{addition} [RZ.U32+UR{first}+{offset:#x}], R{one}")?;
        } else {
            writeln!(text, "ADDRESS R{}, 0x0\nMOV64 R{one}, 0x1", one + 2)?;
            writeln!(text, "{addition} [R{}.64+URZ], R{one}", one + 2)?;
        }
        for slot in 0..spilled {
            writeln!(text, "RESTORE R{}, {slot:#x}", one + slot)?;
        }
        let mut code = self.link.assemble_lines(&text)?;
        if self.uniform.is_none() {
            code[spilled as usize] = code[spilled as usize].with_low_address(self.array, offset as i64);
        }
        Ok(code)
    }
}

impl Inserter<'_, '_> {
    /// An instruction's guard, if a thread's own instructions can have that one.
    fn guard(&self, index: u32) -> Option<String> {
        let text = self.counters.link.print(self.code[index].word, index);
        text.split(' ').next().filter(|word| word.starts_with('@') && !word.contains('U')).map(String::from)
    }

    /// The first instruction of the block from which on the same threads pass the same guard.
    fn first_alike(&self, block: u32, index: u32, guard: &str) -> u32 {
        let predicate = guard.trim_start_matches(['@', '!', 'P']).parse().unwrap_or(u32::MAX);
        let mut first = index;
        for earlier in (block..index).rev() {
            if self.code[earlier].writes.has(File::Predicate, predicate) {
                break;
            }
            if self.guard(earlier).as_deref() == Some(guard) && self.origins[earlier as usize].is_some() {
                first = earlier;
            }
        }
        first
    }

    /// Nothing may stand between a collective instruction and the `WARPSYNC` that has gathered its threads.
    fn outside_collective(&self, index: u32) -> u32 {
        let follows_gathering = |before: &Instruction<'_>| before.modifiers.get().starts_with(b".COLLECTIVE");
        index.checked_sub(1).filter(|&before| follows_gathering(&self.code[before])).unwrap_or(index)
    }

    pub fn counter_at(&mut self, mut point: Point) -> Result<u32> {
        let mut guard = String::new();
        if let Point::Guarded { block, index } = point {
            guard = self.guard(index).unwrap_or_default();
            point = if guard.is_empty() {
                Point::Block(block)
            } else {
                Point::Guarded { block, index: self.first_alike(block, index, &guard) }
            };
        }
        if point == Point::Entry
            && let Some(first) = self.entry_block
        {
            point = Point::Block(first);
        }
        if let Some(&counter) = self.known.get(&point) {
            return Ok(counter);
        }
        let counter = self.counters.count;
        if counter == MOST_COUNTERS {
            return Err(
                "the program needs too many counters; choose a part of it with the option 'functions'".into(),
            );
        }
        let (index, place) = match point {
            Point::Entry => (0, Place::Entry),
            Point::Block(index) | Point::Guarded { index, .. } => {
                (self.outside_collective(index), Place::Before)
            }
        };
        self.function.insert(index, place, &self.counters.addition(counter, &guard, self.free[index])?);
        self.known.insert(point, counter);
        self.counters.count += 1;
        Ok(counter)
    }
}
