//! The link, as one list of phases and passes over one model.

mod config;
mod export;
mod inspect;
mod knob_file;
mod origin;
mod port;
mod schedule;
mod settings;
mod severities;

use std::time::Instant;

use warpld_plugin::abi;

pub use config::Request;
use origin::Located;

use crate::diagnostics::{Diagnostic, Outcome, Severity, catalogue};
use crate::link::{self, Link};
use crate::plugin::{self, FactStore, Invocation, Registry};
use crate::{input, output};

/// A step of the link itself. It reads what earlier phases left in the [`Link`] and adds its own result.
pub struct Phase {
    pub name: &'static str,
    /// The stage that it leads to.
    pub stage: u32,
    run: fn(&mut Link<'_>) -> Outcome,
}

/// `config/default.toml` says what each one does.
pub const PHASES: [Phase; 7] = [
    Phase { name: "load", stage: abi::STAGE_LOADED, run: input::load },
    Phase { name: "resolve", stage: abi::STAGE_RESOLVED, run: link::resolve::run },
    Phase { name: "prune", stage: abi::STAGE_PRUNED, run: link::prune::run },
    Phase { name: "resources", stage: abi::STAGE_RESOURCES, run: link::resources::run },
    Phase { name: "layout", stage: abi::STAGE_LAID_OUT, run: link::layout::run },
    Phase { name: "relocate", stage: abi::STAGE_RELOCATED, run: link::relocate::run },
    Phase { name: "write", stage: abi::STAGE_FINAL, run: output::write },
];

pub enum Step<'r> {
    Phase(&'static Phase),
    Pass(Invocation<'r>),
}

impl Step<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::Phase(phase) => phase.name,
            Self::Pass(invocation) => &invocation.pass.name,
        }
    }

    /// The stage that the link is at once the step is done.
    pub fn stage(&self) -> u32 {
        match self {
            Self::Phase(phase) => phase.stage,
            Self::Pass(invocation) => invocation.stage,
        }
    }
}

/// Ways to look inside a run.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Looking inside a link")]
pub struct Inspection {
    /// Print the model after this phase or pass
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    print_after: Vec<String>,
    /// Check the model after each phase and pass
    #[arg(long)]
    verify_each: bool,
    /// Print the time that each phase and pass takes
    #[arg(long)]
    time_passes: bool,
}

/// A pipeline's configuration, with its plugins loaded.
pub struct Pipeline {
    config: config::Config,
    pub registry: Registry,
}

impl Pipeline {
    pub fn open(request: Request) -> Result<Self, Diagnostic> {
        let config = config::Config::read(request)?;
        Ok(Self { registry: config.load_plugins()?, config })
    }

    /// Every step, in order. All that can be wrong with a pipeline is found here, before any work.
    pub fn steps(&self) -> Result<Vec<Step<'_>>, Diagnostic> {
        let mut steps = schedule::order(&self.config, &self.registry)?;
        settings::assign(&self.config, &self.registry, &mut steps)?;
        Ok(steps)
    }

    /// Whether any pass is at work. A default pass changes nothing until it is given an option.
    pub fn has_work(&self, steps: &[Step<'_>]) -> bool {
        let is_idle = |run: &Invocation<'_>| {
            run.pass.file.is_none()
                && run.options.iter().all(Option::is_none)
                && self.config.defaults.iter().any(|name| name.value == run.pass.name)
        };
        steps.iter().any(|step| matches!(step, Step::Pass(run) if !is_idle(run)))
    }

    pub fn run(&self, link: &mut Link<'_>, inspection: &Inspection) -> Outcome {
        let steps = self.steps().map_err(|problem| link.diagnostics.fatal(problem))?;
        self.run_steps(link, steps, inspection)
    }

    /// Runs the code passes on a program that is loaded already.
    pub fn rewrite(&self, link: &mut Link<'_>, inspection: &Inspection) -> Outcome {
        let mut steps = self.steps().map_err(|problem| link.diagnostics.fatal(problem))?;
        for step in steps.extract_if(.., |step| match step {
            Step::Phase(phase) => !(abi::STAGE_RESOLVED..=abi::STAGE_PRUNED).contains(&phase.stage),
            Step::Pass(run) => run.stage != abi::STAGE_CODE,
        }) {
            if let Some(named) = self
                .config
                .passes
                .iter()
                .chain(&self.config.added)
                .find(|named| matches!(step, Step::Pass(_)) && named.value == step.name())
            {
                let text = format!(
                    "'{}' runs at the {} stage, and a rewrite has only the code stage",
                    step.name(),
                    plugin::STAGES[step.stage() as usize]
                );
                return Err(link.diagnostics.fatal(named.origin.error(text)));
            }
        }
        let runs = |name: &&Located<String>| steps.iter().any(|step| step.name() == name.value);
        if let Some(name) =
            self.config.assignments.iter().filter_map(|given| given.pass.as_ref()).find(|name| !runs(name))
        {
            return Err(link
                .diagnostics
                .fatal(name.origin.error(format!("'{}' needs a link, and this is a rewrite", name.value))));
        }
        self.run_steps(link, steps, inspection)
    }

    fn run_steps(&self, link: &mut Link<'_>, steps: Vec<Step<'_>>, inspection: &Inspection) -> Outcome {
        let diagnostics = link.diagnostics;
        diagnostics.emit_all(self.idle_requests(&steps, inspection))?;
        link.outputs.keep_in_memory |= steps.last().is_some_and(|step| matches!(step, Step::Pass(_)));

        link.requests.has_passes = self.has_work(&steps);

        let mut facts = FactStore::new();
        let last_of_code = steps.iter().rposition(|step| step.stage() == abi::STAGE_CODE);
        for (place, step) in steps.iter().enumerate() {
            let _span = tracing::error_span!("pass", name = step.name()).entered();
            let start = Instant::now();
            diagnostics.progress.begin(step.name());
            match step {
                Step::Phase(phase) => (phase.run)(link)?,
                // Phases go on after an error to find more, but passes may trust the model.
                Step::Pass(_) if diagnostics.has_errors() => continue,
                Step::Pass(invocation) => plugin::run(link, invocation, &mut facts)?,
            }
            if matches!(step, Step::Phase(phase) if phase.stage == abi::STAGE_PRUNED) {
                port::run(link, &self.registry)?;
            }
            if last_of_code == Some(place) && !diagnostics.has_errors() {
                crate::code::refuse_pseudo_instructions(link)
                    .map_err(|problem| diagnostics.fatal(problem))?;
            }
            diagnostics.stop_at(Severity::Fatal)?;
            if inspection.time_passes {
                let text = format!("{:9.3} ms  {}", start.elapsed().as_secs_f64() * 1e3, step.name());
                diagnostics.emit(catalogue::PASS_TIME.with(text));
            }
            if inspection.print_after.iter().any(|name| name == step.name()) {
                inspect::print(link, step);
            }
            if inspection.verify_each {
                inspect::verify(link, step).map_err(|problem| diagnostics.fatal(problem))?;
            }
        }
        Ok(())
    }

    /// What the user asked for that would have no effect.
    fn idle_requests(&self, steps: &[Step<'_>], inspection: &Inspection) -> Vec<Diagnostic> {
        let names = || steps.iter().map(Step::name);
        let absent = inspection.print_after.iter().filter(|name| !names().any(|step| step == *name));
        let mut problems: Vec<_> =
            absent.map(|name| origin::Origin::Flag("--print-after").unknown("step", name, names())).collect();
        for plugin in &self.config.plugins {
            let offered: Vec<_> = self
                .registry
                .passes
                .iter()
                .filter(|pass| pass.file.as_ref() == Some(&plugin.value))
                .map(|pass| &*pass.name)
                .collect();
            if !offered.is_empty() && !names().any(|name| offered.contains(&name)) {
                let warning = catalogue::UNUSED_PLUGIN
                    .with(format!("No pass of plugin '{}' is in the pipeline", plugin.value.display()));
                problems.push(warning.cure(format!("add one with --pass: it offers {}", offered.join(", "))));
            }
        }
        problems
    }
}
