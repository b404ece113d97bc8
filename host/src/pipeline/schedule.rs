//! Gives each pass its stage, and checks that the order is possible.

use warpld_plugin::abi;

use super::config::Config;
use super::origin::{Located, Origin};
use super::{PHASES, Phase, Step};
use crate::diagnostics::Diagnostic;
use crate::plugin::{Fact, Invocation, Pass, Registry, STAGES};

pub(super) const VERIFY: &str = "verify";
pub(super) const SCHEDULERS: [&str; 4] = ["scoreboard", "wars", "opex", "wars"];
const AFTER_EDITS: [&str; 6] = ["post-fix", "expand", "scoreboard", "wars", "opex", "conservative"];

/// A point in the link: a stage, and whether it is the stage itself or the phase that leads to it.
type Position = (u32, bool);

#[derive(Clone, Copy)]
enum Entry<'r> {
    Phase(&'static Phase),
    Pass(&'r Pass),
}

impl<'r> Entry<'r> {
    fn find(name: &Located<String>, registry: &'r Registry) -> Result<Self, Diagnostic> {
        let known =
            PHASES.iter().map(|phase| phase.name).chain(registry.passes.iter().map(|pass| &*pass.name));
        let phase = PHASES.iter().find(|phase| phase.name == name.value).map(Self::Phase);
        phase
            .or_else(|| registry.find(&name.value).map(Self::Pass))
            .ok_or_else(|| name.origin.unknown("pass", &name.value, known))
    }

    /// In rising order.
    fn positions(self) -> Vec<Position> {
        match self {
            Self::Phase(phase) => vec![(phase.stage, false)],
            Self::Pass(pass) => pass.allowed_stages().map(|stage| (stage, true)).collect(),
        }
    }

    fn preferred(self) -> Position {
        match self {
            Self::Phase(phase) => (phase.stage, false),
            Self::Pass(pass) => (pass.default_stage, true),
        }
    }

    fn explain(self) -> String {
        match self {
            Self::Phase(phase) => format!(
                "'{}' is the phase that leads to the {} stage",
                phase.name, STAGES[phase.stage as usize]
            ),
            Self::Pass(pass) => {
                let stages: Vec<_> = pass.allowed_stages().map(|stage| STAGES[stage as usize]).collect();
                format!("'{}' runs at the {} stage", pass.name, stages.join(" or "))
            }
        }
    }
}

pub fn order<'r>(config: &Config, registry: &'r Registry) -> Result<Vec<Step<'r>>, Diagnostic> {
    let is_among = |names: &[Located<String>], name: &Located<String>| {
        names.iter().any(|other| other.value == name.value)
    };
    for name in config.disable.iter().filter(|name| name.value != VERIFY) {
        if matches!(Entry::find(name, registry)?, Entry::Phase(_)) || !is_among(&config.defaults, name) {
            return Err(name
                .origin
                .error(format!("'{}' is not a default pass, so it cannot be disabled", name.value)));
        }
    }
    let mut placed = Vec::new();
    for name in config
        .defaults
        .iter()
        .filter(|name| !is_among(&config.passes, name) && !is_among(&config.disable, name))
    {
        let entry = Entry::find(name, registry)?;
        placed.push((entry.preferred(), entry, &name.origin));
    }
    placed.extend(place_listed(&config.passes, registry)?);
    for name in config.added.iter().filter(|name| {
        !is_among(&config.defaults, name) || PHASES.iter().any(|phase| phase.name == name.value)
    }) {
        let entry = Entry::find(name, registry)?;
        // An edit belongs before the passes that schedule it.
        let schedules = |(_, other, _): &(_, Entry<'_>, _)| matches!(other, Entry::Pass(pass) if AFTER_EDITS.contains(&&*pass.name));
        let is_late = [VERIFY, "encode"].iter().chain(&AFTER_EDITS).any(|late| *late == name.value);
        let place = placed
            .iter()
            .position(schedules)
            .filter(|_| !is_late && entry.preferred() == (abi::STAGE_CODE, true));
        placed.insert(place.unwrap_or(placed.len()), (entry.preferred(), entry, &name.origin));
    }
    let repeats = |&((first, _), entry, origin): &(Position, Entry<'r>, _)| {
        let stages = if let Entry::Pass(pass) = entry { pass.repeats } else { 0 };
        (first + 1..STAGES.len() as u32)
            .filter(move |stage| stages >> stage & 1 != 0)
            .map(move |stage| ((stage, true), entry, origin))
    };
    placed.splice(..0, placed.iter().flat_map(repeats).collect::<Vec<_>>());
    placed.sort_by_key(|&(position, ..)| position);

    let mut steps: Vec<Step<'r>> = Vec::new();
    for ((stage, _), entry, origin) in placed {
        steps.push(match entry {
            Entry::Phase(phase) if steps.last().is_some_and(|step| step.name() == phase.name) => {
                return Err(origin.error(format!("the link phase '{}' cannot run twice", phase.name)));
            }
            Entry::Phase(phase) => Step::Phase(phase),
            Entry::Pass(pass) => {
                pass.required.iter().try_for_each(|fact| check_fact(pass, fact, &steps, registry, origin))?;
                Step::Pass(Invocation::new(pass, stage, false))
            }
        });
    }
    follow_up(&mut steps, registry, config.disable.iter().all(|name| name.value != VERIFY));
    Ok(steps)
}

/// Ends the code stage with what its edits call for: a new schedule if they spoil the old one, and a check.
fn follow_up<'r>(steps: &mut Vec<Step<'r>>, registry: &'r Registry, verifies: bool) {
    let end = steps.partition_point(|step| step.stage() <= abi::STAGE_CODE);
    let passes =
        || steps[..end].iter().filter_map(|step| if let Step::Pass(run) = step { Some(run) } else { None });
    let Some(last) = passes().rfind(|run| run.stage == abi::STAGE_CODE) else { return };
    let fact = Fact::from(abi::Fact::SCHEDULE);
    let concerned =
        passes().rfind(|run| run.pass.provided.contains(&fact) || run.pass.invalidated.contains(&fact));
    let is_spoilt = concerned.is_some_and(|run| !run.pass.provided.contains(&fact));
    let checks = verifies && (is_spoilt || last.pass.name != VERIFY);
    let names = SCHEDULERS.into_iter().filter(|_| is_spoilt).chain(checks.then_some(VERIFY));
    let added = names.filter_map(|name| registry.find(name));
    steps.splice(end..end, added.map(|pass| Step::Pass(Invocation::new(pass, abi::STAGE_CODE, true))));
}

/// Each listed pass runs as near to its default stage as the order of the list allows.
fn place_listed<'c, 'r>(
    names: &'c [Located<String>],
    registry: &'r Registry,
) -> Result<Vec<(Position, Entry<'r>, &'c Origin)>, Diagnostic> {
    let mut earliest: Vec<(Position, Entry<'r>, &Origin)> = Vec::new();
    for name in names {
        let entry = Entry::find(name, registry)?;
        let previous = earliest.last();
        let Some(position) = entry
            .positions()
            .into_iter()
            .find(|position| previous.is_none_or(|(floor, ..)| position >= floor))
        else {
            let problem = name.origin.error(format!(
                "'{}' cannot run after '{}'",
                name.value,
                names[earliest.len() - 1].value
            ));
            let explanations =
                previous.map(|(_, previous, _)| previous.explain()).into_iter().chain([entry.explain()]);
            return Err(problem.notes(explanations).note(format!("the stages are: {}", STAGES.join(", "))));
        };
        earliest.push((position, entry, &name.origin));
    }
    // From the end, move each entry as late as it wants to be and its successor permits.
    let mut ceiling = (u32::MAX, true);
    for (position, entry, _) in earliest.iter_mut().rev() {
        let limit = ceiling.min(entry.preferred());
        *position = entry
            .positions()
            .into_iter()
            .rfind(|&later| later <= limit)
            .map_or(*position, |later| later.max(*position));
        ceiling = *position;
    }
    Ok(earliest)
}

fn check_fact(
    pass: &Pass,
    fact: &Fact,
    earlier: &[Step<'_>],
    registry: &Registry,
    origin: &Origin,
) -> Result<(), Diagnostic> {
    let mut passes = earlier
        .iter()
        .filter_map(|step| if let Step::Pass(invocation) = step { Some(invocation.pass) } else { None });
    let why = match passes.rfind(|pass| pass.provided.contains(fact) || pass.invalidated.contains(fact)) {
        Some(last) if last.provided.contains(fact) => return Ok(()),
        Some(last) => format!("'{}' invalidates", last.name),
        None => "no earlier pass provides".into(),
    };
    let providers =
        registry.passes.iter().flat_map(|pass| pass.provided.iter().map(move |provided| (pass, provided)));
    let hints = providers
        .filter(|(_, provided)| provided.name == fact.name)
        .map(|(pass, provided)| format!("'{}' provides {provided}", pass.name));
    Err(origin.error(format!("'{}' needs the fact {fact}, which {why}", pass.name)).notes(hints))
}
