//! From a pipeline file and the command line to one checked list of phases and passes.

mod config;
mod export;
mod file;
mod follow_up;
mod knob_file;
mod mending;
mod order;
mod origin;
mod plugins;
mod readiness;
mod settings;
mod severities;

use config::Config;
pub use config::Request;
use follow_up::FollowUp;
pub use mending::Menders;
pub use origin::Origin;

use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::link::{Phase, Stage};
use crate::plugin::{Invocation, Registry};

pub enum Step<'r> {
    Phase(Phase),
    Pass(Invocation<'r>),
}

impl<'r> Step<'r> {
    pub fn name(&self) -> &str {
        match self {
            Self::Phase(phase) => phase.name(),
            Self::Pass(invocation) => &invocation.pass.name,
        }
    }

    /// The stage that the link is at once the step is done.
    pub fn stage(&self) -> Stage {
        match self {
            Self::Phase(phase) => phase.leads_to(),
            Self::Pass(invocation) => invocation.stage,
        }
    }

    pub fn invocation(&self) -> Option<&Invocation<'r>> {
        match self {
            Self::Phase(_) => None,
            Self::Pass(invocation) => Some(invocation),
        }
    }
}

/// A pipeline's configuration, with its plugins loaded.
pub struct Pipeline {
    config: Config,
    pub registry: Registry,
}

impl Pipeline {
    pub fn open(mut request: Request) -> Result<Self, Diagnostic> {
        let scripts = std::mem::take(&mut request.scripts);
        let mut config = Config::read(request)?;
        let mut registry = plugins::load(&config)?;
        plugins::add_scripts(&scripts, &mut config, &mut registry)?;
        Ok(Self { config, registry })
    }

    /// Every step, in order. All that can be wrong with a pipeline is found here, before any work.
    pub fn steps(&self) -> Result<Vec<Step<'_>>, Diagnostic> {
        let placed = order::place(&self.config, &self.registry)?;
        let mut steps = FollowUp::new(&self.config, &self.registry).complete(placed)?;
        settings::assign(&self.config, &self.registry, &mut steps)?;
        Ok(steps)
    }

    /// The steps that a finished cubin goes through. An error names a pass that needs a link, or a fault of the pipeline.
    pub fn steps_of_rewrite(&self) -> Result<Vec<Step<'_>>, Diagnostic> {
        let mut steps = self.steps()?;
        steps.retain(|step| !step.invocation().is_some_and(|invocation| self.is_idle(invocation)));
        for invocation in steps.iter().filter_map(Step::invocation) {
            if invocation.pass.needs_link || invocation.replaces().is_some() {
                let text = format!("'{}' needs a link, and this is a rewrite", invocation.pass.name);
                return Err(catalogue::NEEDS_LINK.with(text));
            }
        }
        Ok(steps)
    }

    /// The passes that give changed functions new control fields and check them, with their default settings.
    pub(super) fn rescheduling(&self) -> Vec<Invocation<'_>> {
        FollowUp::new(&self.config, &self.registry).rescheduling()
    }

    /// A default pass changes nothing until it is given an option.
    fn is_idle(&self, invocation: &Invocation<'_>) -> bool {
        invocation.pass.file.is_none()
            && invocation.options.iter().all(Option::is_none)
            && self.config.is_default(&invocation.pass.name)
    }

    /// Whether any pass is at work.
    pub fn has_work(&self, steps: &[Step<'_>]) -> bool {
        !steps.iter().filter_map(Step::invocation).all(|invocation| self.is_idle(invocation))
    }

    /// A warning for each plugin that has been loaded to no effect.
    pub fn unused_plugins(&self, steps: &[Step<'_>]) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for plugin in &self.config.plugins {
            let passes = self.registry.passes.iter().filter(|pass| pass.file.as_ref() == Some(&plugin.value));
            let offered: Vec<_> = passes.map(|pass| &*pass.name).collect();
            if !offered.is_empty() && !steps.iter().any(|step| offered.contains(&step.name())) {
                let text = format!("No pass of plugin '{}' is in the pipeline", plugin.value.display());
                let cure = format!("add one with --pass: it offers {}", offered.join(", "));
                warnings.push(catalogue::UNUSED_PLUGIN.with(text).cure(cure));
            }
        }
        warnings
    }
}
