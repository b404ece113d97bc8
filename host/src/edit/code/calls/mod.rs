//! Calls that passes insert.
//!
//! The callee is called a *hook*. A call must be invisible to the code around it, so the host saves what is needed
//! afterwards and what the hook can change. `hooks` finds out the latter, and `sequence` writes the instructions.
//!
//! Uniform registers and convergence barriers belong to the warp, and not to a thread. While one path of a divergent
//! warp is in a hook, another may run. Two things keep that safe:
//!
//! - A hook is given such registers that the program does not use, so it cannot harm a waiting path.
//! - A hook that can let another path run is followed by a `WARPSYNC` of the threads that called it. Then the uniform
//!   registers that the other path may have changed are restored.

mod hooks;
mod sequence;

use std::collections::BTreeMap;

use foldhash::HashMap;
use sass::memory::Address;
use sass::{File, Flow, Instruction, Isa, RegisterSet, Registers, convention};

pub use hooks::{Hook, Hooks};
use sequence::Site;

use super::{Insertion, InsertionPoint, Plan, differs_beyond_control, stack};
use crate::edit::Applied;
use crate::link::Pruned;
use crate::model::{Code, FunctionId, SymbolId, offset_of};

#[derive(Clone, Copy)]
pub enum Argument {
    Word(u32),
    Long(u64),
    /// A predicate gives 0 or 1.
    Register(File, u8),
    /// Two general or uniform registers.
    Pair(File, u8),
    /// 1 if the instruction runs, and otherwise 0.
    Guard,
    /// The address of one of the instruction's memory accesses.
    Address(usize),
}

#[derive(Clone)]
pub struct Call {
    pub hook: SymbolId,
    pub arguments: Vec<Argument>,
}

impl Argument {
    fn is_wide(self) -> bool {
        matches!(self, Self::Long(_) | Self::Pair(..) | Self::Address(_))
    }

    fn address(instruction: Instruction<'_>, access: usize) -> Applied<(Address, bool)> {
        let found = instruction
            .memory_accesses()
            .get(access)
            .and_then(|access| Some((access.address?, access.space.is_wide())));
        found.ok_or_else(|| format!("it has no memory access {access} whose address can be passed"))
    }

    /// The registers that its value comes from.
    fn sources(self, instruction: Instruction<'_>) -> Applied<RegisterSet> {
        let mut sources = Vec::new();
        match self {
            Self::Word(_) | Self::Long(_) => {}
            Self::Register(File::Barrier, _) => return Err("a convergence barrier cannot be passed".into()),
            Self::Register(file, first) => sources.push(Registers { file, first, count: 1 }),
            Self::Pair(file @ (File::General | File::Uniform), first) => {
                sources.push(Registers { file, first, count: 2 })
            }
            Self::Pair(..) => return Err("only general and uniform registers come in pairs".into()),
            Self::Guard => sources.extend(instruction.guard().map(|(file, first, _)| Registers {
                file,
                first,
                count: 1,
            })),
            Self::Address(access) => {
                let (address, _) = Self::address(instruction, access)?;
                for (file, term) in [(File::General, address.general), (File::Uniform, address.uniform)] {
                    sources.extend(term.map(|term| Registers {
                        file,
                        first: term.first,
                        count: 1 + u8::from(term.is_pair),
                    }));
                }
            }
        }
        Ok(sources.into_iter().collect())
    }
}

/// For each instruction, the registers whose values may still be needed when it starts.
pub fn liveness(link: &Pruned<'_, '_>, code: &Code<'_, '_>) -> Vec<RegisterSet> {
    let prototype = link.program.function_symbol(code.id).prototype.map(|name| link.names.text(name));
    let has_calls = code.instructions.iter().any(|instruction| instruction.flow() == Flow::Call);
    // The letter after the `#` is the result: none, 32 bits or 64 bits.
    let passed = match prototype.and_then(|prototype| prototype.get(1)).filter(|_| !has_calls) {
        Some(b'v') => 0,
        Some(b'i') => 1,
        Some(b'l') => 2,
        _ => convention::ARGUMENTS.len() as u8,
    };
    let mut outside = convention::needed_outside(passed);
    if link.program.functions[code.id].stands_in_for_driver {
        outside = outside.union(RegisterSet::numbered(File::General, convention::ARGUMENTS.end..u8::MAX));
    }
    code.graph().liveness(&code.instructions, outside)
}

/// What is known of the function that gets the calls.
struct Caller<'c, 'a> {
    code: &'c Code<'c, 'a>,
    live: Vec<RegisterSet>,
    /// What a path that waits at the start of some block still needs.
    needed_by_waiting: RegisterSet,
    /// What another path may overwrite while this one is in a hook.
    changed_by_others: RegisterSet,
    /// In a kernel, the instruction that first sets the stack pointer.
    stack_setter: Option<usize>,
}

impl<'c, 'a> Caller<'c, 'a> {
    fn new(link: &Pruned<'_, 'a>, code: &'c Code<'c, 'a>) -> Applied<Self> {
        let (live, blocks) = (liveness(link, code), code.graph().blocks);
        let is_kernel = link.program.is_kernel(code.id);
        let (mut used, mut needed_by_waiting) = (RegisterSet::default(), RegisterSet::default());
        let mut changed_by_others = if is_kernel { RegisterSet::default() } else { convention::may_change() };
        for (number, block) in blocks.iter().enumerate() {
            needed_by_waiting = needed_by_waiting.union(live[block.instructions.start]);
            // A warp starts as one path.
            let is_converged = is_kernel && number == 0 && block.predecessors.is_empty();
            for instruction in &code.instructions[block.instructions.clone()] {
                let (reads, writes) = instruction.registers();
                used = used.union(reads).union(writes);
                if !is_converged {
                    changed_by_others = changed_by_others.union(writes);
                }
                if instruction.flow() == Flow::Call {
                    changed_by_others = changed_by_others.union(convention::may_change());
                }
            }
        }
        let mut stack_setter = None;
        if is_kernel {
            let sets_stack = |instruction: &Instruction<'_>| {
                instruction.registers().1.contains(File::General, convention::STACK_POINTER)
            };
            stack_setter = code.instructions.iter().position(sets_stack);
            if stack_setter
                .is_none_or(|index| code.instructions[index].registers().0 != RegisterSet::default())
            {
                return Err("it does not set up a stack".into());
            }
            let overwrites = |instruction: &Instruction<'_>| {
                sets_stack(instruction)
                    && !instruction.registers().0.contains(File::General, convention::STACK_POINTER)
                    && stack_setter.is_some_and(|at| {
                        differs_beyond_control(code.instructions[at].word, instruction.word)
                    })
            };
            if link.program.functions[code.id].frame_size == 0 && code.instructions.iter().any(overwrites) {
                return Err("it keeps other values in the stack pointer".into());
            }
        }
        Ok(Self {
            code,
            live,
            needed_by_waiting: needed_by_waiting.intersection(used),
            changed_by_others,
            stack_setter,
        })
    }

    /// Threads that execute a collective instruction together may come from different places, so nothing may lie
    /// between it and the `WARPSYNC` that has gathered them. Such a call goes before the one or after the other.
    fn outside_collective(&self, index: usize, point: InsertionPoint) -> (usize, InsertionPoint) {
        let instructions = &self.code.instructions;
        let is_end = |instruction: &Instruction<'_>| instruction.mnemonic() == "ENDCOLLECTIVE";
        let is_start = |instruction: &Instruction<'_>| {
            instruction.mnemonic() == "WARPSYNC" && instruction.has(".COLLECTIVE")
        };
        let before = &instructions[..index + usize::from(point == InsertionPoint::After)];
        let nearby = before.len().saturating_sub(LONGEST_COLLECTIVE);
        let start = (nearby..before.len()).rfind(|&at| is_start(&before[at]) || is_end(&before[at]));
        let Some(start) = start.filter(|&at| is_start(&before[at])) else { return (index, point) };
        match (point, instructions[index..].iter().position(is_end)) {
            (InsertionPoint::After, Some(distance)) => (index + distance, InsertionPoint::After),
            _ => (start, InsertionPoint::Before),
        }
    }

    /// The registers to save around a call at this place.
    fn to_save(
        &self,
        hook: &Hook,
        index: usize,
        point: InsertionPoint,
        sources: RegisterSet,
        changed: RegisterSet,
    ) -> RegisterSet {
        let next = index + usize::from(point == InsertionPoint::After);
        let live = self.live.get(next).copied().unwrap_or_default();
        let of_thread = RegisterSet::all().without(hooks::of_warp());
        let mut saved = live.union(sources).intersection(changed).intersection(of_thread);
        saved = saved.union(live.union(self.needed_by_waiting).intersection(changed).without(of_thread));
        if hook.may_diverge {
            let uniform = hooks::of_warp().without(RegisterSet::numbered(File::Barrier, 0..u8::MAX));
            saved = saved.union(live.intersection(self.changed_by_others).intersection(uniform));
        }
        saved
    }
}

/// ptxas puts one instruction between `WARPSYNC.COLLECTIVE` and `ENDCOLLECTIVE`, and a scheduler may add `NOP`s.
const LONGEST_COLLECTIVE: usize = 16;

/// Gives each call among the plan's insertions its instructions, and reserves the stack that they use.
pub fn write_out<'a>(
    link: &Pruned<'_, 'a>,
    code: &Code<'_, 'a>,
    isa: &'static Isa,
    hooks: &Hooks,
    plan: &mut Plan,
    reserved_stack: &mut u32,
) -> Applied {
    if plan.calls().next().is_none() {
        return Ok(());
    }
    let name = link.program.function_symbol(code.id).text();
    let caller = Caller::new(link, code).map_err(|why| format!("'{name}' cannot make a call: {why}"))?;
    let (mut words, mut most_saved) = (HashMap::default(), 0);
    for Insertion { index, point, instructions, call } in &mut plan.insertions {
        let Some(call) = call else { continue };
        let (subject, offset) = (*index, offset_of(*index));
        let (hook, instruction) = (hooks.get(call.hook), code.instructions[subject]);
        let refuse = |why: String| {
            let hook = link.program.symbols[hook.symbol].text();
            format!(
                "'{hook}' cannot be called at '{}', offset {offset:#x} of '{name}': {why}",
                instruction.text(offset)
            )
        };
        hook.check_call(link, code.id, &call.arguments).map_err(refuse)?;

        let asked_point = *point;
        (*index, *point) = caller.outside_collective(subject, asked_point);
        let passed_over = match asked_point {
            InsertionPoint::After => subject..*index + 1,
            _ => *index..subject,
        };
        let mut sources = RegisterSet::default();
        for argument in &call.arguments {
            let wanted = argument.sources(instruction).map_err(refuse)?;
            let is_of_instruction = matches!(argument, Argument::Guard | Argument::Address(_));
            let is_lost = |between: &Instruction<'_>| {
                between.registers().1.intersection(wanted) != RegisterSet::default()
            };
            if (is_of_instruction || asked_point != InsertionPoint::After)
                && code.instructions[passed_over.clone()].iter().any(is_lost)
            {
                return Err(refuse("a register that an argument comes from has another value there".into()));
            }
            sources = sources.union(wanted);
        }

        let registers = sequence::argument_registers(&call.arguments).map_err(refuse)?;
        let changed = hook.changes.union(sequence::changes(&call.arguments, &registers, instruction));
        let is_stack_unset =
            |&setter: &usize| *index < setter || *index == setter && *point != InsertionPoint::After;
        let site = Site {
            link,
            code,
            isa,
            subject,
            hook,
            saved: caller.to_save(hook, *index, *point, sources, changed),
            stack_in_use: *reserved_stack,
            stack_setter: caller
                .stack_setter
                .filter(is_stack_unset)
                .map(|setter| code.instructions[setter].word),
        };
        let written = site.write(&call.arguments, &registers, &mut words).map_err(refuse)?;
        (*instructions, most_saved) = (written.instructions.into(), most_saved.max(written.stack));
    }
    *reserved_stack = stack::reserve(*reserved_stack, &[most_saved])?;
    Ok(())
}

/// The hooks that each function is to call.
pub fn edges(plans: &BTreeMap<FunctionId, Plan>) -> Vec<(FunctionId, SymbolId)> {
    let mut edges = Vec::new();
    for (&caller, plan) in plans {
        edges.extend(plan.calls().map(|call| (caller, call.hook)));
    }
    edges.sort_unstable();
    edges.dedup();
    edges
}
