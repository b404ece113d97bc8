//! The phases of a link, and the stages between them at which passes run.

use std::fmt;

/// A step of the link itself. `config/default.toml` says what each one does.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Phase {
    Load,
    Resolve,
    Prune,
    Resources,
    Layout,
    Relocate,
    Write,
}

/// How far a link has come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Stage {
    Loaded,
    Resolved,
    Pruned,
    Code,
    Resources,
    LaidOut,
    Relocated,
    Final,
}

impl Phase {
    pub const ALL: [Self; 7] =
        [Self::Load, Self::Resolve, Self::Prune, Self::Resources, Self::Layout, Self::Relocate, Self::Write];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|phase| phase.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Resolve => "resolve",
            Self::Prune => "prune",
            Self::Resources => "resources",
            Self::Layout => "layout",
            Self::Relocate => "relocate",
            Self::Write => "write",
        }
    }

    pub fn leads_to(self) -> Stage {
        match self {
            Self::Load => Stage::Loaded,
            Self::Resolve => Stage::Resolved,
            Self::Prune => Stage::Pruned,
            Self::Resources => Stage::Resources,
            Self::Layout => Stage::LaidOut,
            Self::Relocate => Stage::Relocated,
            Self::Write => Stage::Final,
        }
    }

    /// The stage at which a pass can make this phase's decision. `None` if the phase is only mechanism.
    pub fn decided_at(self) -> Option<Stage> {
        match self {
            Self::Resolve => Some(Stage::Loaded),
            Self::Prune => Some(Stage::Resolved),
            Self::Layout => Some(Stage::Resources),
            Self::Load | Self::Resources | Self::Relocate | Self::Write => None,
        }
    }
}

impl Stage {
    pub const ALL: [Self; 8] = [
        Self::Loaded,
        Self::Resolved,
        Self::Pruned,
        Self::Code,
        Self::Resources,
        Self::LaidOut,
        Self::Relocated,
        Self::Final,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Loaded => "loaded",
            Self::Resolved => "resolved",
            Self::Pruned => "pruned",
            Self::Code => "code",
            Self::Resources => "resources",
            Self::LaidOut => "laid-out",
            Self::Relocated => "relocated",
            Self::Final => "final",
        }
    }

    /// The names of `stages`, with `separator` between them.
    pub fn list(stages: impl IntoIterator<Item = Self>, separator: &str) -> String {
        stages.into_iter().map(Self::name).collect::<Vec<_>>().join(separator)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
