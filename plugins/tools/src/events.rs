//! The things that a tool can ask to be told of, and where in the code they happen.

use std::collections::HashSet;

use warpld_plugin::abi::{self, Instruction, MemoryAccess, Operand};
use warpld_plugin::{Argument, File, Flow, Function, Link, Place, Space, Symbol};
use wildmatch::WildMatch;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Event {
    /// A thread starts.
    Kernel,
    Entry,
    Exit,
    /// A thread ends, in whichever function.
    ThreadExit,
    Block,
    Access(Space),
    Atomic,
    Barrier,
    /// The user's code calls the toolkit's, as it does for each atomic under `-G`.
    LibraryCall,
    Mnemonic,
}

/// A place at which an event happens.
pub struct Occurrence {
    pub event: Event,
    pub index: u32,
    pub place: Place,
    /// Those that follow the site's number.
    pub arguments: Vec<Argument>,
    /// Of a block, how many instructions it has as compiled.
    pub instructions: u32,
}

// These are the values of `warpld::Barrier`, and the fields of `warpld::Access`.
const BLOCK_BARRIER: Argument = Argument::Word(0);
const WARP_BARRIER: Argument = Argument::Word(1);
const OTHER_BARRIER: Argument = Argument::Word(2);
const FLAGS_SHIFT: u32 = 8;
const SPACE_SHIFT: u32 = 16;
const LANES_SHIFT: u32 = 24;

const ALWAYS: Argument = Argument::Word(1);
const NO_OPERAND: Argument = Argument::Word(0);

fn packed(access: &MemoryAccess) -> Argument {
    Argument::Word(
        access.size | access.flags << FLAGS_SHIFT | access.space << SPACE_SHIFT | access.lanes << LANES_SHIFT,
    )
}

fn has(instruction: &Instruction<'_>, modifier: &str) -> bool {
    instruction.modifiers.get().split(|&byte| byte == b'.').any(|present| present == modifier.as_bytes())
}

/// The numbers and general registers among an instruction's operands.
fn values(link: &Link<'_>, instruction: &Instruction<'_>) -> Vec<Argument> {
    let value = |operand: &Operand<'_>| match (operand.kind, File::from_code(operand.file)) {
        (abi::OPERAND_INTEGER, _) => Some(Argument::Word(operand.value as u32)),
        (abi::OPERAND_REGISTER, Some(File::General)) if operand.flags & abi::OPERAND_IS_CONSTANT != 0 => {
            Some(NO_OPERAND)
        }
        (abi::OPERAND_REGISTER, Some(File::General)) => {
            Some(Argument::Register(File::General, operand.value as u8))
        }
        _ => None,
    };
    link.operands(instruction.word).iter().filter_map(value).collect()
}

/// The kind of barrier and its operand. Where ptxas knows that a warp is converged, all that is left of `__syncwarp` is
/// a `NOP` that `is_listed` in an attribute.
fn barrier(link: &Link<'_>, instruction: &Instruction<'_>, is_listed: bool) -> Option<[Argument; 2]> {
    match instruction.mnemonic.get() {
        b"NOP" if is_listed => Some([WARP_BARRIER, NO_OPERAND]),
        b"WARPSYNC" => {
            let is_negated = link.operands(instruction.word).iter().any(|operand| {
                operand.flags & (abi::OPERAND_IS_NEGATED | abi::OPERAND_IS_GUARD) == abi::OPERAND_IS_NEGATED
            });
            match values(link, instruction)[..] {
                [] => Some([WARP_BARRIER, Argument::Word(u32::MAX)]),
                [mask] if !is_negated => Some([WARP_BARRIER, mask]),
                _ => Some([OTHER_BARRIER, NO_OPERAND]),
            }
        }
        b"BAR" if has(instruction, "SYNC") || has(instruction, "RED") => {
            match values(link, instruction).get(1).copied().unwrap_or(NO_OPERAND) {
                threads @ Argument::Word(_) => Some([BLOCK_BARRIER, threads]),
                // A register has the barrier's number beside that of the threads.
                _ => Some([OTHER_BARRIER, NO_OPERAND]),
            }
        }
        b"BAR" | b"UCGABAR_ARV" | b"ARRIVES" => Some([OTHER_BARRIER, NO_OPERAND]),
        b"SYNCS" if !has(instruction, "CCTL") => Some([OTHER_BARRIER, NO_OPERAND]),
        b"ATOMS" if has(instruction, "ARRIVE") => Some([OTHER_BARRIER, NO_OPERAND]),
        _ => None,
    }
}

fn listed_as_cooperative(function: Function<'_>) -> HashSet<u32> {
    let mut indices = HashSet::new();
    for record in function
        .attributes()
        .iter()
        .filter(|record| record.attribute == abi::ATTRIBUTE_COOP_GROUP_INSTR_OFFSETS)
    {
        let offsets = record.payload.get().as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
        indices.extend(offsets.map(|offset| offset / size_of::<abi::Word>() as u32));
    }
    indices
}

/// Whether an instruction comes from a line that is not in the toolkit's headers.
pub fn is_users(function: Function<'_>, index: u32) -> bool {
    function.frames(index).iter().any(|frame| frame.is_in_toolkit == 0)
}

/// The instructions that name a function which has no line of the user's.
fn references_to_libraries(function: Function<'_>) -> HashSet<u32> {
    let is_library = |symbol: Symbol<'_>| {
        symbol.definition().and_then(Symbol::function).is_some_and(|callee| !is_users(callee, 0))
    };
    function.references().filter(|&(_, symbol)| is_library(symbol)).map(|(index, _)| index).collect()
}

/// The blocks as the compiler made them, without the padding that nothing reaches. Each is its instructions' indices.
pub fn original_blocks(function: Function<'_>) -> Vec<Vec<u32>> {
    let (origins, blocks) = (function.origins(), function.blocks());
    let (mut is_reached, mut pending) = (vec![false; blocks.len()], vec![0]);
    while let Some(number) = pending.pop() {
        if let Some(block) = blocks.get(number)
            && !std::mem::replace(&mut is_reached[number], true)
        {
            pending.extend(block.successors.iter().map(|&next| next as usize));
        }
    }
    let (code, mut found) = (function.instructions(), Vec::<Vec<u32>>::new());
    let mut goes_on = false;
    for (block, _) in blocks.iter().zip(is_reached).filter(|&(_, is_reached)| is_reached) {
        // Another tool's call ends a block, and the program's code goes on behind it.
        if !goes_on || block.predecessors.len() != 1 {
            found.push(Vec::new());
        }
        if let Some(last) = found.last_mut() {
            last.extend(block.instructions.clone().filter(|&index| origins[index as usize].is_some()));
        }
        let end = block.instructions.end - 1;
        goes_on = origins[end as usize].is_none() && code[end].flow() == Flow::Call;
    }
    found.retain(|block| !block.is_empty());
    found
}

/// Every event in a function's own instructions, in the order in which hooks are to be called.
pub fn find(link: &Link<'_>, function: Function<'_>, mnemonics: &[WildMatch]) -> Vec<Occurrence> {
    let (code, listed) = (function.instructions(), listed_as_cooperative(function));
    let (mut found, to_libraries) = (Vec::new(), references_to_libraries(function));
    let relocated: HashSet<_> = function.references().map(|(index, _)| index).collect();
    let is_fixed = function.symbol().is_fixed();
    let at_entry =
        |event| Occurrence { event, index: 0, place: Place::Entry, arguments: vec![ALWAYS], instructions: 0 };
    if function.is_kernel() {
        found.push(at_entry(Event::Kernel));
    }
    found.push(at_entry(Event::Entry));

    for block in original_blocks(function) {
        let instructions = block.len() as u32;
        found.push(Occurrence {
            index: block[0],
            place: Place::Before,
            instructions,
            ..at_entry(Event::Block)
        });
        for index in block {
            let instruction = &code[index];
            let mut add = |event, more: &[Argument]| {
                let arguments = [&[Argument::Guard], more].concat();
                found.push(Occurrence { event, index, place: Place::Before, arguments, instructions: 0 });
            };
            if mnemonics.iter().any(|pattern| pattern.matches(&instruction.mnemonic.to_string())) {
                add(Event::Mnemonic, &[]);
            }
            for (number, access) in link.memory_accesses(instruction.word).with_ids() {
                if access.has(abi::MEMORY_HAS_ADDRESS) {
                    let arguments = [Argument::Address(number), packed(access)];
                    add(Event::Access(access.space()), &arguments);
                    if access.has(abi::MEMORY_IS_ATOMIC) {
                        add(Event::Atomic, &arguments);
                    }
                }
            }
            if let Some(arguments) = barrier(link, instruction, listed.contains(&index)) {
                add(Event::Barrier, &arguments);
            }
            // A whole program calls the driver's functions through a table, with no relocation at the call.
            let may_call_library = || {
                to_libraries.contains(&index)
                    || is_fixed && has(instruction, "ABS") && !relocated.contains(&index)
            };
            if instruction.flow() == Flow::Call && may_call_library() && is_users(function, index) {
                add(Event::LibraryCall, &[]);
            }
            // A relative return is that of a subroutine within the function.
            if instruction.flow() == Flow::Exit
                || instruction.flow() == Flow::Return && has(instruction, "ABS")
            {
                add(Event::Exit, &[]);
            }
            if instruction.mnemonic.get() == b"EXIT" {
                add(Event::ThreadExit, &[]);
            }
        }
    }
    found
}
