//! A function's control-flow graph, and the registers that are live in it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use crate::{Flow, Instruction, RegisterSet, SIZE};

/// Instructions that run one after another.
pub struct Block {
    /// Their indices.
    pub instructions: Range<usize>,
    /// The blocks that can come next.
    pub successors: Vec<usize>,
    /// The blocks that can come before.
    pub predecessors: Vec<usize>,
}

/// The blocks of one section of code, in its order.
///
/// A call of a subroutine in the section leads there, and a return leads to after
/// every call of its subroutine. `BSSY` starts a block at its target, but is no edge: threads get there through `BSYNC`.
pub struct Graph {
    #[allow(missing_docs)]
    pub blocks: Vec<Block>,
    /// The calls that stay within the section.
    inner_calls: HashSet<usize>,
}

/// The instruction that the one at `index` refers to, if that is in the code.
fn target(code: &[Instruction<'_>], index: usize) -> Option<usize> {
    let offset = u64::try_from(code[index].target(index as u64 * SIZE)?).ok()?;
    Some((offset / SIZE) as usize).filter(|&target| offset.is_multiple_of(SIZE) && target < code.len())
}

/// The subroutines of the section that the instruction at `index` can call. Empty if it is no call, or leaves the section.
fn subroutines(
    code: &[Instruction<'_>],
    table: impl Fn(usize) -> Option<Vec<usize>>,
    index: usize,
) -> Vec<usize> {
    if code[index].flow() != Flow::Call {
        return Vec::new();
    }
    // Through a register, the target is only the base of the address.
    let is_direct = code[index]
        .atoms()
        .iter()
        .all(|atom| atom.register(code[index].word).is_none_or(|used| used.file.is_predicate()));
    if is_direct { Vec::from_iter(target(code, index)) } else { table(index).unwrap_or_default() }
}

/// For each return, the instructions after the calls that can lead to it.
fn returns(
    code: &[Instruction<'_>],
    table: impl Fn(usize) -> Option<Vec<usize>>,
    is_jump: impl Fn(usize) -> bool,
) -> HashMap<usize, Vec<usize>> {
    let (mut sites, mut jumps) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new());
    for call in 0..code.len() {
        for entry in subroutines(code, &table, call) {
            if is_jump(call) {
                jumps.insert(call);
            } else {
                sites.entry(entry).or_default().push(call + 1);
            }
        }
    }
    let mut returns = HashMap::<_, Vec<_>>::new();
    for (entry, sites) in sites {
        let (mut pending, mut seen) = (vec![entry], HashSet::new());
        while let Some(index) = pending.pop() {
            let Some(instruction) = code.get(index).filter(|_| seen.insert(index)) else { continue };
            let is_jump = instruction.flow() == Flow::Jump || jumps.contains(&index);
            match instruction.flow() {
                Flow::Return => returns.entry(index).or_default().extend(&sites),
                Flow::IndirectJump => {
                    pending.extend(table(index).unwrap_or_else(|| (0..code.len()).collect()))
                }
                _ => pending.extend(target(code, index).filter(|_| is_jump)),
            }
            let is_certain =
                jumps.contains(&index) && instruction.guard().is_none() && !instruction.has_condition();
            pending.extend((instruction.falls_through() && !is_certain).then_some(index + 1));
        }
    }
    returns
}

impl Graph {
    /// `table` gives the instructions that an indirect jump or a call through a register can go to. If it cannot
    /// tell, a jump can go to every block, and a call leaves the section.
    /// `is_jump` says whether a call within the section is one that ptxas uses as a jump, which never returns.
    pub fn new(
        code: &[Instruction<'_>],
        table: impl Fn(usize) -> Option<Vec<usize>>,
        is_jump: impl Fn(usize) -> bool,
    ) -> Self {
        let returns = returns(code, &table, is_jump);
        let destinations = |index: usize| match code[index].flow() {
            Flow::Next | Flow::Exit => Some(Vec::new()),
            Flow::Jump => Some(target(code, index).into_iter().collect()),
            Flow::IndirectJump => table(index),
            Flow::Call => Some(subroutines(code, &table, index)),
            Flow::Return if code[index].has(".ABS") => Some(Vec::new()),
            Flow::Return => Some(returns.get(&index).cloned().unwrap_or_default()),
        };
        let mut starts = vec![0, code.len()];
        for (index, instruction) in code.iter().enumerate() {
            starts.extend(target(code, index));
            if instruction.flow() != Flow::Next {
                starts.extend(
                    destinations(index)
                        .unwrap_or_else(|| (0..code.len()).collect())
                        .into_iter()
                        .chain([index + 1]),
                );
            }
        }
        starts.retain(|&start| start <= code.len());
        starts.sort_unstable();
        starts.dedup();

        let count = starts.len() - 1;
        let block = |&[start, end]: &[usize; 2]| {
            // What follows the call of a subroutine is reached through its return.
            let is_detour = !subroutines(code, &table, end - 1).is_empty()
                && code[end - 1].guard().is_none()
                && !code[end - 1].has_condition();
            let next = (code[end - 1].falls_through() && !is_detour).then_some(end);
            let mut successors: Vec<_> = match destinations(end - 1) {
                Some(others) => next
                    .into_iter()
                    .chain(others)
                    .filter_map(|index| starts[..count].binary_search(&index).ok())
                    .collect(),
                None => (0..count).collect(),
            };
            successors.sort_unstable();
            successors.dedup();
            Block { instructions: start..end, successors, predecessors: Vec::new() }
        };
        let mut blocks: Vec<_> = starts.array_windows().map(block).collect();
        for from in 0..count {
            for place in 0..blocks[from].successors.len() {
                let to = blocks[from].successors[place];
                blocks[to].predecessors.push(from);
            }
        }
        let inner_calls =
            (0..code.len()).filter(|&index| !subroutines(code, &table, index).is_empty()).collect();
        Self { blocks, inner_calls }
    }

    /// For each instruction, the registers whose values may still be needed when it starts.
    ///
    /// Which registers another function reads is not in this code, so at a call of one and at a return to one
    /// all of `outside` count as needed.
    pub fn liveness(&self, code: &[Instruction<'_>], outside: RegisterSet) -> Vec<RegisterSet> {
        let effect = |index: usize| {
            let instruction = code[index];
            let (reads, writes) = instruction.registers();
            let leaves = match instruction.flow() {
                Flow::Call => !self.inner_calls.contains(&index),
                Flow::Return => instruction.has(".ABS"),
                _ => false,
            };
            let is_certain = instruction.guard().is_none();
            (
                if leaves { reads.union(outside) } else { reads },
                if is_certain { writes } else { RegisterSet::default() },
            )
        };
        let effects: Vec<_> = (0..code.len()).map(effect).collect();
        let mut live = vec![RegisterSet::default(); code.len()];
        let (mut pending, mut is_pending): (Vec<_>, _) =
            ((0..self.blocks.len()).collect(), vec![true; self.blocks.len()]);
        while let Some(id) = pending.pop() {
            is_pending[id] = false;
            let block = &self.blocks[id];
            let at_start = |live: &[RegisterSet], id: usize| live[self.blocks[id].instructions.start];
            let before = at_start(&live, id);
            let mut needed = block
                .successors
                .iter()
                .fold(RegisterSet::default(), |needed, &next| needed.union(at_start(&live, next)));
            for index in block.instructions.clone().rev() {
                needed = needed.without(effects[index].1).union(effects[index].0);
                live[index] = needed;
            }
            if needed != before {
                pending.extend(
                    block
                        .predecessors
                        .iter()
                        .filter(|&&from| !std::mem::replace(&mut is_pending[from], true)),
                );
            }
        }
        live
    }
}
