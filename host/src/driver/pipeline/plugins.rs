//! Loads a pipeline's plugins, and lets their passes replace what the pipeline allows them to.

use super::config::Config;
use super::origin::Origin;
use super::readiness;
use crate::base::diagnostics::Diagnostic;
use crate::driver::workbench::Script;
use crate::link::Phase;
use crate::plugin::{Pass, Registry};

/// Why a plugin's pass cannot be taken.
enum Objection {
    /// It has the name of something built in, and the pipeline has not said that it may replace that.
    Clash(&'static str),
    Other(String),
}

/// The built-in passes and those of all plugins.
pub fn load(config: &Config) -> Result<Registry, Diagnostic> {
    let mut registry = Registry::built_in();
    let mut replaced = Vec::new();
    for plugin in &config.plugins {
        let refuse = |why: String| {
            plugin.origin.error(format!("could not load plugin '{}': {why}", plugin.value.display()))
        };
        for mut pass in registry.open(&plugin.value).map_err(refuse)? {
            let name = pass.name.clone();
            let may_replace = config.replace.iter().any(|allowed| allowed.value == name);
            match make_room(&mut registry, &mut pass, may_replace) {
                Ok(false) => {}
                Ok(true) => replaced.push(name),
                Err(Objection::Other(why)) => return Err(refuse(why)),
                Err(Objection::Clash(what)) => {
                    let problem = refuse(format!("it clashes with the {what} '{name}'"));
                    return Err(problem.note(format!(
                        "to use the plugin's, put replace = [\"{name}\"] in the pipeline file"
                    )));
                }
            }
            registry.passes.push(pass);
        }
    }
    match config.replace.iter().find(|name| !replaced.contains(&name.value)) {
        Some(name) => Err(not_replaced(&name.value, &name.origin)),
        None => Ok(registry),
    }
}

/// Offers the caller's own passes.
pub fn add_scripts(
    scripts: &[Script],
    config: &mut Config,
    registry: &mut Registry,
) -> Result<(), Diagnostic> {
    let origin = Origin::Flag("passes");
    for script in scripts {
        let name = &script.name;
        if registry.find(name).is_some() || Phase::named(name).is_some() {
            return Err(origin.error(format!("there is a pass or a phase named '{name}' already")));
        }
        registry.passes.push(script.pass());
        if let Some(preparation) = script.preparation() {
            config.added.push(origin.with(preparation.name.clone()));
            registry.passes.push(preparation);
        }
    }
    Ok(())
}

/// Returns whether the pass replaces a built-in pass or a phase.
fn make_room(registry: &mut Registry, pass: &mut Pass, may_replace: bool) -> Result<bool, Objection> {
    if let Some(at) = registry.passes.iter().position(|other| other.name == pass.name) {
        if registry.passes[at].file.is_some() {
            return Err(Objection::Other(format!("it clashes with the {}", registry.passes[at].describe())));
        }
        if !may_replace && Registry::gives_way(&pass.name) {
            registry.passes.remove(at);
            return Ok(false);
        }
        if !may_replace {
            return Err(Objection::Clash("built-in pass"));
        }
        readiness::inherit(pass, &registry.passes.remove(at));
        return Ok(true);
    }
    let Some(phase) = Phase::named(&pass.name) else { return Ok(false) };
    let name = phase.name();
    let Some(stage) = phase.decided_at() else {
        return Err(Objection::Other(format!(
            "its pass '{name}' has the name of a link phase that cannot be replaced"
        )));
    };
    if !may_replace {
        return Err(Objection::Clash("link phase"));
    }
    if pass.default_stage != stage || !pass.repeats.is_empty() {
        return Err(Objection::Other(format!(
            "to replace '{name}', its pass must run once, at the {stage} stage"
        )));
    }
    Ok(true)
}

fn not_replaced(name: &str, origin: &Origin) -> Diagnostic {
    match Phase::named(name).map(Phase::decided_at) {
        None => origin.error(format!("'{name}' is not a built-in pass that a loaded plugin offers too")),
        Some(Some(_)) => {
            origin.error(format!("no loaded plugin has a pass named '{name}' to replace that phase"))
        }
        Some(None) => {
            let deciding = Phase::ALL.into_iter().filter(|phase| phase.decided_at().is_some());
            let names: Vec<_> = deciding.map(Phase::name).collect();
            let problem = origin.error(format!("the link phase '{name}' cannot be replaced"));
            problem.note(format!("these can: {}", names.join(", ")))
        }
    }
}
