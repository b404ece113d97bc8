//! What one pass wants to change in one function.

use std::sync::Arc;

use cubin::elf::Relocation;
use cubin::reloc::{CONTROL_BITS, RelocationType};

use super::arrangement::Arrangement;
use super::calls::Call;
use crate::model::SymbolId;

/// Where inserted code runs, in the order in which it lies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InsertionPoint {
    /// When the function is called.
    Entry,
    /// Whenever the instruction is about to run. Branches to it land here.
    Before,
    /// When execution goes on from the instruction to the next.
    After,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Inserted {
    pub word: u128,
    /// The old instruction that it is to branch to.
    pub target: Option<usize>,
    pub relocation: Option<InsertedRelocation>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum InsertedRelocation {
    Symbol(Relocation<SymbolId>),
    /// Half of the address to which the next inserted call returns.
    ReturnAddress(RelocationType),
}

impl Inserted {
    pub fn plain(word: u128) -> Self {
        Self { word, target: None, relocation: None }
    }
}

#[derive(Clone)]
pub struct Insertion {
    pub index: usize,
    pub point: InsertionPoint,
    /// Passes often put the same code at every site, and it is then stored and checked once.
    pub instructions: Arc<[Inserted]>,
    /// If it is a call, the host writes the instructions.
    pub call: Option<Box<Call>>,
}

pub struct Replacement {
    pub index: usize,
    pub word: u128,
}

/// The bits of a word that schedule it: its control field and its reuse flags.
#[derive(Clone, Copy)]
pub struct ControlBits(u32);

/// All indices are those from before the pass.
pub enum Change {
    Replace(Replacement),
    Insert(Insertion),
    /// Several that were asked for in a row.
    InsertAll(Vec<Insertion>),
    Remove(usize),
    /// One for each instruction.
    SetControls(Vec<ControlBits>),
    /// So many more bytes.
    ReserveStack(u32),
    /// The old index of each instruction.
    Reorder(Vec<usize>),
    /// All of the function's changes at once.
    Whole(Box<Plan>),
}

/// Replacements apply first, then control fields, and then either a new order or insertions and removals.
#[derive(Default)]
pub struct Plan {
    pub replacements: Vec<Replacement>,
    pub controls: Option<Vec<ControlBits>>,
    pub insertions: Vec<Insertion>,
    pub removed: Vec<usize>,
    pub stack_sizes: Vec<u32>,
    /// It is checked against the dependences.
    pub order: Option<Vec<usize>>,
    /// Where the old and the inserted instructions go, if that is not up to the insertions' points.
    pub arrangement: Option<Arrangement>,
    /// Whether the replacements do what the old words did, on another GPU or in other registers. They may then have
    /// relocations, and refer to what the old ones did.
    pub is_translation: bool,
}

impl ControlBits {
    const START: u32 = CONTROL_BITS.trailing_zeros();

    pub fn of(word: u128) -> Self {
        Self((word >> Self::START) as u32)
    }

    pub fn apply(self, word: u128) -> u128 {
        let bits = sass::Control::MASK | sass::Control::REUSE;
        word & !bits | u128::from(self.0) << Self::START & bits
    }
}

impl Change {
    /// Its name in the ABI.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Replace(_) => "replace_word",
            Self::Insert(Insertion { call: Some(_), .. }) => "insert_call",
            Self::Insert(_) | Self::InsertAll(_) => "insert",
            Self::Remove(_) => "remove",
            Self::SetControls(_) => "set_controls",
            Self::ReserveStack(_) => "reserve_stack",
            Self::Reorder(_) => "reorder",
            Self::Whole(_) => "assemble",
        }
    }

    /// Takes in the next change to the same function if both insert plain code, and otherwise gives it back.
    pub fn absorb(&mut self, next: Self) -> Option<Self> {
        let Self::Insert(mut insertion @ Insertion { call: None, .. }) = next else { return Some(next) };
        if let Self::Insert(first @ Insertion { call: None, .. }) = self {
            *self = Self::InsertAll(vec![first.clone()]);
        }
        let Self::InsertAll(all) = self else { return Some(Self::Insert(insertion)) };
        if let Some(last) = all.last().filter(|last| last.instructions == insertion.instructions) {
            insertion.instructions = Arc::clone(&last.instructions);
        }
        all.push(insertion);
        None
    }
}

impl Plan {
    pub fn add(&mut self, change: Change) {
        match change {
            Change::Replace(replacement) => self.replacements.push(replacement),
            Change::Insert(insertion) => self.insertions.push(insertion),
            Change::InsertAll(all) if self.insertions.is_empty() => self.insertions = all,
            Change::InsertAll(all) => self.insertions.extend(all),
            Change::Remove(index) => self.removed.push(index),
            Change::SetControls(controls) => self.controls = Some(controls),
            Change::ReserveStack(size) => self.stack_sizes.push(size),
            Change::Reorder(order) => self.order = Some(order),
            Change::Whole(plan) => *self = *plan,
        }
    }

    /// Whether instructions get other offsets.
    pub fn moves_code(&self) -> bool {
        !self.insertions.is_empty() || !self.removed.is_empty() || self.arrangement.is_some()
    }

    /// Every index of an old instruction that it names.
    pub fn indices(&self) -> impl Iterator<Item = usize> {
        let replaced = self.replacements.iter().map(|replacement| replacement.index);
        let points = self.insertions.iter().map(|insertion| insertion.index);
        let targets = self.inserted().filter_map(|inserted| inserted.target);
        replaced.chain(points).chain(targets).chain(self.removed.iter().copied())
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.insertions.iter().filter_map(|insertion| insertion.call.as_deref())
    }

    pub fn inserted(&self) -> impl Iterator<Item = &Inserted> {
        self.insertions.iter().flat_map(|insertion| &*insertion.instructions)
    }
}
