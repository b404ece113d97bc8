//! Gives each phase and pass of a pipeline its place.

use super::config::Config;
use super::origin::{Located, Origin};
use super::readiness::Effects;
use crate::base::diagnostics::Diagnostic;
use crate::link::{Phase, Stage};
use crate::plugin::{Pass, Registry};

/// A point in the link.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub stage: Stage,
    slot: Slot,
}

/// The parts of a stage, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    /// The phase that leads to the stage.
    Phase,
    Passes,
    /// The pass that makes the decision of the next phase.
    Replacement,
}

#[derive(Clone, Copy)]
pub enum Entry<'r> {
    Phase(Phase),
    Pass(&'r Pass),
}

#[derive(Clone, Copy)]
pub struct Placed<'c, 'r> {
    pub position: Position,
    pub entry: Entry<'r>,
    pub origin: &'c Origin,
}

impl Position {
    fn among_passes(stage: Stage) -> Self {
        Self { stage, slot: Slot::Passes }
    }
}

impl<'r> Entry<'r> {
    fn find(name: &Located<String>, registry: &'r Registry) -> Result<Self, Diagnostic> {
        if let Some(phase) = Phase::named(&name.value) {
            return Ok(Self::Phase(phase));
        }
        if let Some(pass) = registry.find(&name.value) {
            return Ok(Self::Pass(pass));
        }
        let passes = registry.passes.iter().map(|pass| &*pass.name);
        Err(name.origin.unknown("pass", &name.value, Phase::ALL.map(Phase::name).into_iter().chain(passes)))
    }

    /// In rising order.
    fn positions(self) -> Vec<Position> {
        match self {
            Self::Phase(_) => vec![self.preferred()],
            Self::Pass(pass) => pass.stages.iter().copied().map(Position::among_passes).collect(),
        }
    }

    fn preferred(self) -> Position {
        match self {
            Self::Phase(phase) => Position { stage: phase.leads_to(), slot: Slot::Phase },
            Self::Pass(pass) => Position::among_passes(pass.default_stage),
        }
    }

    fn comes_after_edits(self) -> bool {
        matches!(self, Self::Pass(pass) if Effects::of(pass).comes_after_edits())
    }

    fn explain(self) -> String {
        match self {
            Self::Phase(phase) => {
                format!("'{}' is the phase that leads to the {} stage", phase.name(), phase.leads_to())
            }
            Self::Pass(pass) => {
                format!(
                    "'{}' runs at the {} stage",
                    pass.name,
                    Stage::list(pass.stages.iter().copied(), " or ")
                )
            }
        }
    }
}

impl<'c, 'r> Placed<'c, 'r> {
    fn by_default(name: &'c Located<String>, registry: &'r Registry) -> Result<Self, Diagnostic> {
        let entry = Entry::find(name, registry)?;
        Ok(Self { position: entry.preferred(), entry, origin: &name.origin })
    }
}

/// All that the pipeline asks for, in order.
pub fn place<'c, 'r>(config: &'c Config, registry: &'r Registry) -> Result<Vec<Placed<'c, 'r>>, Diagnostic> {
    check_disabled(config, registry)?;
    let mut placed = Vec::new();
    for name in &config.defaults {
        let is_listed = config.passes.iter().any(|listed| listed.value == name.value);
        if !is_listed && !config.is_disabled(&name.value) {
            placed.push(Placed::by_default(name, registry)?);
        }
    }
    placed.extend(place_listed(&config.passes, registry)?);
    for name in &config.added {
        let added = Placed::by_default(name, registry)?;
        let is_there_already = matches!(added.entry, Entry::Pass(_)) && config.is_default(&name.value);
        if !is_there_already {
            insert_added(&mut placed, added);
        }
    }
    for name in &config.replace {
        if let Some(stage) = Phase::named(&name.value).and_then(Phase::decided_at)
            && let Some(pass) = registry.find(&name.value)
        {
            let position = Position { stage, slot: Slot::Replacement };
            if placed.iter().all(|other| other.position != position) {
                placed.push(Placed { position, entry: Entry::Pass(pass), origin: &name.origin });
            }
        }
    }

    // The sort is stable, so a pass that runs again does so before the other passes of that stage.
    let mut all = repeats(&placed);
    all.extend(placed);
    all.sort_by_key(|placed| placed.position);
    for pair in all.windows(2) {
        if let Entry::Phase(phase) = pair[1].entry
            && pair[0].position == pair[1].position
        {
            return Err(pair[1].origin.error(format!("the link phase '{}' cannot run twice", phase.name())));
        }
    }
    Ok(all)
}

fn check_disabled(config: &Config, registry: &Registry) -> Result<(), Diagnostic> {
    for name in &config.disable {
        let is_pass = matches!(Entry::find(name, registry)?, Entry::Pass(_));
        let is_check = config.checks.iter().any(|check| check.value == name.value);
        if !is_pass || !(config.is_default(&name.value) || is_check) {
            return Err(name
                .origin
                .error(format!("'{}' is not a default pass, so it cannot be disabled", name.value)));
        }
    }
    Ok(())
}

/// A pass from `--pass` goes after the others of its stage, but one that may edit code goes before those that schedule it.
fn insert_added<'c, 'r>(placed: &mut Vec<Placed<'c, 'r>>, added: Placed<'c, 'r>) {
    let schedules = |other: &Placed<'_, '_>| matches!(other.entry, Entry::Pass(pass) if !Effects::of(pass).provides.is_empty());
    let mut place = placed.len();
    if added.position.stage == Stage::Code && !added.entry.comes_after_edits() {
        place = placed.iter().position(schedules).unwrap_or(place);
    }
    placed.insert(place, added);
}

/// The later runs that passes ask for.
fn repeats<'c, 'r>(placed: &[Placed<'c, 'r>]) -> Vec<Placed<'c, 'r>> {
    let mut repeats = Vec::new();
    for first in placed {
        let Entry::Pass(pass) = first.entry else { continue };
        for &stage in pass.repeats.iter().filter(|&&stage| stage > first.position.stage) {
            repeats.push(Placed { position: Position::among_passes(stage), ..*first });
        }
    }
    repeats
}

/// Each listed pass runs as near to its default stage as the order of the list allows.
fn place_listed<'c, 'r>(
    names: &'c [Located<String>],
    registry: &'r Registry,
) -> Result<Vec<Placed<'c, 'r>>, Diagnostic> {
    // First, each entry goes as early as it can.
    let mut placed: Vec<Placed<'c, 'r>> = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let (entry, previous) = (Entry::find(name, registry)?, placed.last());
        let mut positions = entry.positions().into_iter();
        let Some(position) =
            positions.find(|&position| previous.is_none_or(|previous| position >= previous.position))
        else {
            let problem =
                name.origin.error(format!("'{}' cannot run after '{}'", name.value, names[index - 1].value));
            return Err(problem
                .notes(previous.map(|previous| previous.entry.explain()))
                .note(entry.explain())
                .note(format!("the stages are: {}", Stage::list(Stage::ALL, ", "))));
        };
        placed.push(Placed { position, entry, origin: &name.origin });
    }
    // Then, from the end, each moves as late as it wants to be and its successor permits.
    let mut ceiling = Position::among_passes(Stage::Final);
    for Placed { position, entry, .. } in placed.iter_mut().rev() {
        let limit = ceiling.min(entry.preferred());
        if let Some(latest) = entry.positions().into_iter().rfind(|&later| later <= limit) {
            *position = latest.max(*position);
        }
        ceiling = *position;
    }
    Ok(placed)
}
