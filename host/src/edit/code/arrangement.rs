//! A function's whole new order, for the edits that insertions and removals cannot express.
//!
//! An old instruction that moves stays the same instruction, so its relocations and attributes go with it.

use foldhash::HashMap;

/// What a line of the new code holds.
#[derive(Clone, Copy)]
pub enum Source {
    /// The old instruction with this index, after any replacement.
    Old(usize),
    /// The one instruction of the plan's insertion with this index.
    New(usize),
}

#[derive(Clone, Copy)]
pub struct Line {
    pub source: Source,
    /// The line that it branches to. Without one, an old instruction refers to what it did.
    pub target: Option<usize>,
}

#[derive(Clone)]
pub struct Arrangement {
    pub lines: Vec<Line>,
    /// For each old instruction, the line at which the code that stands for it starts. These never fall. Symbols and
    /// debug information follow them.
    pub starts: Vec<usize>,
    /// The line to which jump tables go in place of an old instruction.
    pub table_targets: HashMap<usize, usize>,
    /// Whether every branch, call and label keeps its offset.
    pub keeps_offsets: bool,
}

impl Arrangement {
    /// For old instructions that have only changed places within their blocks.
    pub(super) fn within_blocks(lines: Vec<Line>) -> Self {
        Self {
            starts: (0..lines.len()).collect(),
            lines,
            table_targets: HashMap::default(),
            keeps_offsets: true,
        }
    }
}
