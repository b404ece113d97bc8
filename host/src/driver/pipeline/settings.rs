//! Gives each pass its options and knobs, with the types that it declares.

use super::Step;
use super::config::{Assignment, Config, Given};
use crate::base::diagnostics::Diagnostic;
use crate::plugin::{Invocation, Registry, Type, Value};

pub fn assign(config: &Config, registry: &Registry, steps: &mut [Step<'_>]) -> Result<(), Diagnostic> {
    for assignment in &config.assignments {
        let mut is_used = false;
        for step in steps.iter_mut() {
            let Step::Pass(Invocation { pass, options, knobs, .. }) = step else { continue };
            let (declared, values) = match &assignment.pass {
                Some(name) if name.value != pass.name => continue,
                Some(_) => (&pass.options, options),
                None => (&pass.knobs, knobs),
            };
            if let Some(place) = declared.iter().position(|setting| setting.name == assignment.key.value) {
                values[place] = Some(typed(assignment, declared[place].kind)?);
                is_used = true;
            }
        }
        if !is_used {
            return Err(explain_unused(assignment, registry));
        }
    }
    Ok(())
}

fn typed(assignment: &Assignment, kind: Type) -> Result<Value, Diagnostic> {
    let value = match (&assignment.value.value, kind) {
        (Given::Text(text), _) => kind.parse(text),
        (Given::Typed(Value::String(path), folder), Type::Path) => Some(Value::Path(folder.join(path))),
        (Given::Typed(Value::String(path), folder), Type::Paths) => {
            Some(Value::Paths(vec![folder.join(path)]))
        }
        (Given::Typed(Value::Paths(paths), folder), Type::Paths) => {
            Some(Value::Paths(paths.iter().map(|path| folder.join(path)).collect()))
        }
        (Given::Typed(value @ Value::Bool(_), _), Type::Bool)
        | (Given::Typed(value @ Value::Integer(_), _), Type::Integer)
        | (Given::Typed(value @ Value::String(_), _), Type::String) => Some(value.clone()),
        _ => None,
    };
    value.ok_or_else(|| assignment.value.origin.error(format!("'{}' must be {kind}", assignment.key.value)))
}

fn explain_unused(Assignment { pass, key, .. }: &Assignment, registry: &Registry) -> Diagnostic {
    let (what, declared): (_, Vec<_>) = match pass.as_ref().map(|name| (name, registry.find(&name.value))) {
        Some((name, None)) => {
            return name.origin.unknown("pass", &name.value, registry.passes.iter().map(|pass| &*pass.name));
        }
        Some((name, Some(pass))) => (format!("{} option", name.value), pass.options.iter().collect()),
        None => ("knob".into(), registry.passes.iter().flat_map(|pass| &pass.knobs).collect()),
    };
    if declared.iter().any(|setting| setting.name == key.value) {
        key.origin
            .error(format!("the {what} '{}' is set, but no pass that reads it is in the pipeline", key.value))
    } else {
        key.origin.unknown(&what, &key.value, declared.iter().map(|setting| &*setting.name))
    }
}
