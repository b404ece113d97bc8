//! What a pass is, and what it declares about itself.

use crate::abi::{self, Array, Bytes, Descriptor, Fact, Setting};
use crate::{Link, SettingType, Severity, Stage};

/// An error fails the link, and is shown after the pass's name.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A step of the link.
pub trait Pass {
    const INFO: Info;

    /// Does the work. A panic is caught and reported as this pass's error.
    fn run(link: &Link<'_>) -> Result;
}

/// A pass's name, stages, settings and facts.
#[derive(Clone, Copy)]
pub struct Info(pub(crate) abi::Pass<'static>);

impl Info {
    /// A pass that runs once, at `stage`.
    pub const fn at(stage: Stage, name: &'static str, summary: &'static str) -> Self {
        Self::new(name, summary, stage.code())
    }

    /// The same with a `STAGE_` code.
    pub const fn new(name: &'static str, summary: &'static str, stage: u32) -> Self {
        Self(abi::Pass {
            name: Bytes::new(name.as_bytes()),
            summary: Bytes::new(summary.as_bytes()),
            run: None,
            stage,
            other_stages: 0,
            scope: abi::SCOPE_LINK,
            options: Array::EMPTY,
            knobs: Array::EMPTY,
            required: Array::EMPTY,
            provided: Array::EMPTY,
            invalidated: Array::EMPTY,
            descriptors: Array::EMPTY,
            consulted: Array::EMPTY,
            assumed: Array::EMPTY,
            repeats: 0,
            flags: 0,
        })
    }

    /// A pass that runs for each live function at the code stage, on several threads.
    pub const fn for_each_function(name: &'static str, summary: &'static str) -> Self {
        let mut info = Self::new(name, summary, abi::STAGE_CODE);
        info.0.scope = abi::SCOPE_FUNCTION;
        info
    }

    /// Lets a pipeline put it at `stage` too.
    pub const fn or_at(self, stage: Stage) -> Self {
        self.also_at(stage.code())
    }

    /// The same with a `STAGE_` code.
    pub const fn also_at(mut self, stage: u32) -> Self {
        self.0.other_stages |= 1 << stage;
        self
    }

    /// Has it run again at a later stage. [`Link::this_stage`] tells the runs apart.
    pub const fn and_at(self, stage: Stage) -> Self {
        self.again_at(stage.code())
    }

    /// The same with a `STAGE_` code.
    pub const fn again_at(mut self, stage: u32) -> Self {
        self.0.repeats |= 1 << stage;
        self
    }

    /// Says that it has no meaning for a finished cubin. The host then tells the user so, and does not run it.
    pub const fn needing_link(mut self) -> Self {
        self.0.flags |= abi::PASS_NEEDS_LINK;
        self
    }

    pub const fn options(mut self, options: &'static [Setting<'static>]) -> Self {
        self.0.options = Array::new(options);
        self
    }

    pub const fn knobs(mut self, knobs: &'static [Setting<'static>]) -> Self {
        self.0.knobs = Array::new(knobs);
        self
    }

    /// The kinds of message that it can [emit](Link::emit).
    pub const fn emits(mut self, descriptors: &'static [Descriptor<'static>]) -> Self {
        self.0.descriptors = Array::new(descriptors);
        self
    }

    pub const fn requires(mut self, facts: &'static [Fact<'static>]) -> Self {
        self.0.required = Array::new(facts);
        self
    }

    pub const fn provides(mut self, facts: &'static [Fact<'static>]) -> Self {
        self.0.provided = Array::new(facts);
        self
    }

    /// Facts that it reads if they are there.
    pub const fn consults(mut self, facts: &'static [Fact<'static>]) -> Self {
        self.0.consulted = Array::new(facts);
        self
    }

    /// Facts that it provides, and that hold for a function until an edit changes its instructions.
    pub const fn assumes(mut self, facts: &'static [Fact<'static>]) -> Self {
        self.0.assumed = Array::new(facts);
        self
    }

    pub const fn invalidates(mut self, facts: &'static [Fact<'static>]) -> Self {
        self.0.invalidated = Array::new(facts);
        self
    }
}

impl Setting<'static> {
    /// A setting that is unset unless the user gives it.
    pub const fn of(kind: SettingType, name: &'static str, help: &'static str) -> Self {
        Self::new(name, kind.code(), help)
    }

    /// The same with a `TYPE_` code.
    pub const fn new(name: &'static str, kind: u32, help: &'static str) -> Self {
        Self {
            name: Bytes::new(name.as_bytes()),
            help: Bytes::new(help.as_bytes()),
            kind,
            fallback: Bytes::EMPTY,
        }
    }

    /// Gives it a default, written as on the command line.
    pub const fn or(mut self, fallback: &'static str) -> Self {
        self.fallback = Bytes::new(fallback.as_bytes());
        self
    }
}

impl Fact<'static> {
    /// The code is ready to run. It stands for the five facts below, all of which hold until a pass invalidates them.
    /// The host restores any that are missing, in the changed functions, before a pass that requires or consults them
    /// and at the end of the code stage.
    ///
    /// A pass that edits code invalidates this. A pass that provides it sets every control field, and gets code that
    /// is padded and expanded.
    pub const SCHEDULE: Self = Self::new("schedule", 1);
    /// Each function ends with the padding that the target wants.
    pub const PADDED: Self = Self::new("schedule.padded", 1);
    /// There is no pseudo-instruction.
    pub const EXPANDED: Self = Self::new("schedule.expanded", 1);
    /// Each result of varying latency is waited for before it is used or overwritten.
    pub const RESULT_WAITS: Self = Self::new("schedule.result-waits", 1);
    /// No register is overwritten while an earlier instruction has yet to read it.
    pub const SOURCE_WAITS: Self = Self::new("schedule.source-waits", 1);
    /// The stalls cover each result of fixed latency.
    pub const STALLS: Self = Self::new("schedule.stalls", 1);

    pub const fn new(name: &'static str, version: u32) -> Self {
        Self { name: Bytes::new(name.as_bytes()), version }
    }
}

impl Descriptor<'static> {
    /// A kind of message. Users name it by the pass's name, a dot and `code`.
    pub const fn of(severity: Severity, code: &'static str, explanation: &'static str) -> Self {
        Self::new(code, severity.code(), explanation)
    }

    /// The same with a `SEVERITY_` code.
    pub const fn new(code: &'static str, severity: u32, explanation: &'static str) -> Self {
        Self { code: Bytes::new(code.as_bytes()), severity, explanation: Bytes::new(explanation.as_bytes()) }
    }
}
