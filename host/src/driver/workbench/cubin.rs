//! A finished cubin that stays open while it is edited.

use super::{Backlog, Done, Refusal, Workbench};
use crate::base::diagnostics::{Outcome, catalogue};
use crate::edit::{Editor, Ledger};
use crate::input::Loaded;
use crate::link::prune::Live;
use crate::link::resolve::Resolution;
use crate::link::{
    Decisions, LaidOut, Linked, Pruned, Resolved, Results, Stage, layout, prune, relocate, resolve, resources,
};
use crate::output;
use crate::plugin::Memory;

pub struct OpenCubin<'a> {
    loaded: Loaded<'a>,
    resolution: Resolution,
    live: Live,
    decisions: Decisions,
    ledger: Ledger,
    memory: Memory,
    backlog: Backlog,
}

impl<'a> OpenCubin<'a> {
    pub fn new(mut loaded: Loaded<'a>) -> Outcome<Self> {
        let decisions = Decisions::default();
        let resolution = resolve::run(&mut loaded, &decisions.resolve)?;
        let live = prune::run(&Resolved { loaded: &loaded, resolution: &resolution }, &decisions.prune);
        let (ledger, memory, backlog) = Default::default();
        Ok(Self { loaded, resolution, live, decisions, ledger, memory, backlog })
    }

    pub fn workbench(&mut self) -> Workbench<'_, 'a> {
        let Self { loaded, resolution, live, decisions, ledger, memory, backlog } = self;
        let results = Results { resolution: Some(resolution), live: Some(live), ..Results::default() };
        Workbench {
            editor: Editor { stage: Stage::Code, loaded, results, decisions, ledger },
            memory,
            backlog,
        }
    }

    /// The cubin with all edits, scheduled and checked.
    pub fn write(&mut self, checks_hazards: bool) -> Done<Vec<u8>> {
        self.workbench().finish(checks_hazards)?;
        self.image()
    }

    /// The cubin as it is now, for [`Self::take_over`]. It may not be fit to run.
    pub fn snapshot(&mut self) -> Done<Vec<u8>> {
        // Writing adds this stack to the frames, and the other cubin is going to do that itself.
        let functions = self.loaded.program.functions.iter_mut();
        let reserved: Vec<_> =
            functions.map(|function| std::mem::take(&mut function.reserved_stack)).collect();
        let image = self.image();
        for (function, reserved) in self.loaded.program.functions.iter_mut().zip(reserved) {
            function.reserved_stack = reserved;
        }
        image
    }

    fn image(&self) -> Done<Vec<u8>> {
        let pruned = Pruned::new(&self.loaded, &self.resolution, &self.live);
        let (resources, layout) = (resources::run(&pruned), layout::run(&pruned, &self.decisions.layout));
        let laid_out = LaidOut { pruned, layout: &layout };
        let fixups = relocate::run(&laid_out);
        let link = Linked { laid_out, resources: &resources, fixups: &fixups };
        link.diagnostics.stop_at(crate::Severity::Error)?;
        let module = &link.program.modules[0];
        let image = output::write_finished(&link, self.ledger.may_raise_needs).map_err(|why| {
            Refusal(vec![catalogue::BAD_INPUT.with(format!("Could not rewrite '{}': {why}", module.name))])
        })?;
        link.diagnostics.stop_at(crate::Severity::DeferredError)?;
        Ok(image.unwrap_or_else(|| module.image.data.to_vec()))
    }

    /// Goes on from where `other` is. This cubin must be its snapshot.
    pub fn take_over(&mut self, other: &OpenCubin<'_>) {
        self.backlog = Backlog { due: other.backlog.due.clone(), is_spoilt: other.backlog.is_spoilt };
        self.ledger = other.ledger.clone();
        for (function, old) in self.loaded.program.functions.iter_mut().zip(&other.loaded.program.functions) {
            function.reserved_stack = old.reserved_stack;
        }
    }
}
