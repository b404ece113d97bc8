//! Follows the facts through the placed steps. It refuses an order that cannot work, and adds the passes of
//! `config/follow-up.toml` where edits call for them.
//!
//! ```text
//! asked for   dce, encode            dce invalidates `schedule`, and encode consults it
//! runs        dce, post-fix, expand, scoreboard, wars, opex, wars, encode, verify
//! ```

use super::Step;
use super::config::Config;
use super::order::{Entry, Placed};
use super::origin::{Located, Origin};
use super::readiness::{self, Effects, Parts};
use crate::base::diagnostics::Diagnostic;
use crate::link::Stage;
use crate::plugin::{Fact, Invocation, Pass, Registry};

pub struct FollowUp<'c, 'r> {
    config: &'c Config,
    registry: &'r Registry,
    steps: Vec<Step<'r>>,
    /// The facts about the code that do not hold after `steps`.
    missing: Parts,
    /// The pipeline's own passes among `steps`.
    asked_for: Vec<(&'r Pass, &'c Origin)>,
}

impl<'c, 'r> FollowUp<'c, 'r> {
    pub fn new(config: &'c Config, registry: &'r Registry) -> Self {
        Self { config, registry, steps: Vec::new(), missing: Parts::NONE, asked_for: Vec::new() }
    }

    pub fn complete(mut self, placed: Vec<Placed<'c, 'r>>) -> Result<Vec<Step<'r>>, Diagnostic> {
        check_stages_in_order(&placed)?;
        for Placed { position, entry, origin } in placed {
            if position.stage > Stage::Code
                && self.steps.last().is_some_and(|last| last.stage() == Stage::Code)
            {
                self.end_code_stage()?;
            }
            match entry {
                Entry::Phase(phase) => self.steps.push(Step::Phase(phase)),
                Entry::Pass(pass) => {
                    if position.stage == Stage::Code {
                        self.restore(Effects::of(pass).needs)?;
                    }
                    self.push(Invocation::new(pass, position.stage), origin)?;
                    self.asked_for.push((pass, origin));
                }
            }
        }
        Ok(self.steps)
    }

    pub fn rescheduling(&self) -> Vec<Invocation<'r>> {
        let (mut invocations, mut missing) = (Vec::new(), Parts::CONTROLS);
        for (pass, _) in self.find(&self.config.repairs) {
            if Effects::of(pass).provides.meets(missing) {
                missing = Effects::of(pass).apply(missing);
                invocations.push(Invocation::following_up(pass));
            }
        }
        invocations.extend(self.find(&self.config.checks).map(|(pass, _)| Invocation::following_up(pass)));
        invocations
    }

    fn find(
        &self,
        names: &'c [Located<String>],
    ) -> impl Iterator<Item = (&'r Pass, &'c Origin)> + use<'c, 'r> {
        let registry = self.registry;
        names.iter().map(move |name| {
            (registry.find(&name.value).expect("the follow-up names built-in passes"), &name.origin)
        })
    }

    fn push(&mut self, invocation: Invocation<'r>, origin: &Origin) -> Result<(), Diagnostic> {
        let pass = invocation.pass;
        for fact in pass.required.iter().filter(|fact| !readiness::is_restored(fact)) {
            self.check_provided(pass, fact, origin)?;
        }
        self.missing = Effects::of(pass).apply(self.missing);
        self.steps.push(Step::Pass(invocation));
        Ok(())
    }

    /// Adds passes until the `wanted` facts hold.
    fn restore(&mut self, wanted: Parts) -> Result<(), Diagnostic> {
        for (repair, origin) in self.find(&self.config.repairs) {
            let lacking = Effects::of(repair).provides & self.missing;
            if !self.missing.meets(wanted) || lacking.is_empty() {
                continue;
            }
            // The pipeline has its own way to provide it, which must not redo what still holds.
            let is_substitute = |(pass, _): &&(&Pass, _)| {
                let Effects { needs, provides, .. } = Effects::of(pass);
                provides.meets(lacking) && (provides - self.missing).is_empty() && !needs.meets(self.missing)
            };
            let (pass, origin) =
                self.asked_for.iter().rfind(is_substitute).copied().unwrap_or((repair, origin));
            self.push(Invocation::following_up(pass), origin)?;
        }
        if self.missing.meets(wanted) {
            let origin = self.config.replace.first().map_or(&Origin::Flag("--pass"), |name| &name.origin);
            return Err(origin
                .error("the passes that follow edits no longer provide every part of the fact 'schedule'"));
        }
        Ok(())
    }

    fn end_code_stage(&mut self) -> Result<(), Diagnostic> {
        self.restore(Parts::ALL)?;
        for (check, origin) in self.find(&self.config.checks) {
            let has_just_run = self.steps.last().is_some_and(|last| last.name() == check.name);
            if !has_just_run && !self.config.is_disabled(&check.name) {
                self.push(Invocation::following_up(check), origin)?;
            }
        }
        Ok(())
    }

    fn check_provided(&self, pass: &Pass, fact: &Fact, origin: &Origin) -> Result<(), Diagnostic> {
        let mut earlier = self.steps.iter().filter_map(Step::invocation).map(|invocation| invocation.pass);
        let why = match earlier.rfind(|pass| pass.provided.contains(fact) || pass.invalidated.contains(fact))
        {
            Some(last) if last.provided.contains(fact) => return Ok(()),
            Some(last) => format!("'{}' invalidates", last.name),
            None => "no earlier pass provides".into(),
        };
        let mut problem = origin.error(format!("'{}' needs the fact {fact}, which {why}", pass.name));
        for provider in &self.registry.passes {
            for provided in provider.provided.iter().filter(|provided| provided.name == fact.name) {
                problem = problem.note(format!("'{}' provides {provided}", provider.name));
            }
        }
        Err(problem)
    }
}

/// Refuses a stage of scheduling that comes before one which it builds on, and whose work is therefore lost.
fn check_stages_in_order(placed: &[Placed<'_, '_>]) -> Result<(), Diagnostic> {
    let mut passes = Vec::new();
    for Placed { entry, origin, .. } in placed {
        if let Entry::Pass(pass) = entry {
            passes.push((*pass, Effects::of(pass), *origin));
        }
    }
    for (at, &(later, effects, origin)) in passes.iter().enumerate() {
        let mut lost = effects.invalidates - effects.provides;
        for (_, following, _) in &passes[at + 1..] {
            lost = lost - following.provides;
        }
        let builds_on_it = |earlier: &Effects| earlier.needs.meets(effects.provides & Parts::CONTROLS);
        let undone =
            passes[..at].iter().find(|(_, earlier, _)| earlier.provides.meets(lost) && builds_on_it(earlier));
        if let Some((earlier, ..)) = undone {
            let (later, earlier) = (&later.name, &earlier.name);
            let problem =
                origin.error(format!("'{later}' undoes the work of '{earlier}', which builds on it"));
            return Err(problem.cure(format!("put '{later}' before '{earlier}'")));
        }
    }
    Ok(())
}
