//! Borrowed views of the results of a link.
//!
//! Each view adds a phase's result to the view before it, and dereferences to that one. So a function says by its
//! parameter which results it may read, and one that takes [`Resolved`] cannot read the layout by mistake.
//!
//! ```text
//! Context <- Loaded <- Resolved <- Pruned <- LaidOut <- Linked
//! options    program   resolution  live      layout     resources, fixups
//! ```

use std::ops::Deref;

use super::layout::Layout;
use super::prune::Live;
use super::relocate::AllFixups;
use super::resolve::Resolution;
use super::resources::Resources;
use crate::input::Loaded;
use crate::model::SymbolId;

#[derive(Clone, Copy)]
pub struct Resolved<'l, 'a> {
    pub loaded: &'l Loaded<'a>,
    pub resolution: &'l Resolution,
}

#[derive(Clone, Copy)]
pub struct Pruned<'l, 'a> {
    pub resolved: Resolved<'l, 'a>,
    pub live: &'l Live,
}

#[derive(Clone, Copy)]
pub struct LaidOut<'l, 'a> {
    pub pruned: Pruned<'l, 'a>,
    pub layout: &'l Layout<'a>,
}

/// All that is needed to write the output.
#[derive(Clone, Copy)]
pub struct Linked<'l, 'a> {
    pub laid_out: LaidOut<'l, 'a>,
    pub resources: &'l Resources,
    pub fixups: &'l AllFixups<'a>,
}

/// The results so far, for passes, whose stage is only known at run time.
#[derive(Clone, Copy, Default)]
pub struct Results<'l, 'a> {
    pub resolution: Option<&'l Resolution>,
    pub live: Option<&'l Live>,
    pub resources: Option<&'l Resources>,
    pub layout: Option<&'l Layout<'a>>,
}

impl<'l, 'a> Results<'l, 'a> {
    pub fn resolved(self, loaded: &'l Loaded<'a>) -> Option<Resolved<'l, 'a>> {
        Some(Resolved { loaded, resolution: self.resolution? })
    }

    pub fn pruned(self, loaded: &'l Loaded<'a>) -> Option<Pruned<'l, 'a>> {
        Some(Pruned { resolved: self.resolved(loaded)?, live: self.live? })
    }
}

impl<'l, 'a> Pruned<'l, 'a> {
    pub fn new(loaded: &'l Loaded<'a>, resolution: &'l Resolution, live: &'l Live) -> Self {
        Self { resolved: Resolved { loaded, resolution }, live }
    }

    /// Whether a second name of a live function stays.
    pub fn keeps_alias(&self, alias: SymbolId) -> bool {
        self.live.needed[alias] || self.keeps_dead_code()
    }
}

impl<'a> Deref for Resolved<'_, 'a> {
    type Target = Loaded<'a>;

    fn deref(&self) -> &Self::Target {
        self.loaded
    }
}

impl<'l, 'a> Deref for Pruned<'l, 'a> {
    type Target = Resolved<'l, 'a>;

    fn deref(&self) -> &Self::Target {
        &self.resolved
    }
}

impl<'l, 'a> Deref for LaidOut<'l, 'a> {
    type Target = Pruned<'l, 'a>;

    fn deref(&self) -> &Self::Target {
        &self.pruned
    }
}

impl<'l, 'a> Deref for Linked<'l, 'a> {
    type Target = LaidOut<'l, 'a>;

    fn deref(&self) -> &Self::Target {
        &self.laid_out
    }
}
