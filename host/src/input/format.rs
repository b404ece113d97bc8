//! Settles the form of the output, from the toolkit and from what the inputs turned out to be.

use cubin::{Release, compat};

use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::input::Loaded;
use crate::model::{Module, Program};

/// `toolkit` is the release of the toolkit in use, if there is one.
pub fn settle(loaded: &mut Loaded<'_>, toolkit: Option<Release>) {
    let modules = &loaded.program.modules;
    let newest = modules.iter().rev().max_by_key(|module| module.note.release);
    loaded.format.release =
        newest.map(|module| module.note.release).max(toolkit).unwrap_or(Release::REFERENCE);
    if let Some(module) = newest.filter(|module| module.note.release > Release::NEWEST_KNOWN) {
        let text = format!(
            "Input file '{}' is from CUDA {}, and the newest release that warpld knows is {}",
            module.name,
            module.note.release,
            Release::NEWEST_KNOWN
        );
        loaded.diagnostics.emit(
            catalogue::UNCHECKED_RELEASE
                .with(text)
                .note("it is linked, since it holds nothing that warpld does not know"),
        );
    }
    // What a pass adds has no image of its own, and serves both.
    let lacks_capsule = |module: &&Module<'_>| module.mercury.is_none() && module.size != 0;
    if let Some(module) = modules.iter().find(lacks_capsule) {
        loaded.drop_capsule(&format!("limitations in input file {}", module.name));
    }
}

/// Unknown attributes are carried through as opaque, but those of an unknown release might have to be
/// passed up the call graph. `program` is one module.
pub fn check_newer(program: &Program<'_>, allowed: Option<Release>) -> Result<(), Diagnostic> {
    let module = &program.modules[0];
    let newer_than = |Release(limit)| {
        catalogue::NEWER_INPUT.with(format!(
            "Input file '{}' newer than toolkit ({} vs {limit})",
            module.name, module.note.release.0
        ))
    };
    if let Some(allowed) = allowed.filter(|&allowed| module.note.release > allowed) {
        return Err(newer_than(allowed).note(format!("--cuda-api-version is {allowed}")));
    }
    if module.note.release <= Release::NEWEST_KNOWN {
        return Ok(());
    }
    let of_functions = program
        .functions
        .iter()
        .flat_map(|function| [function.attributes, function.mercury_attributes])
        .flatten();
    let mut attributes = of_functions.chain([module.attributes]).flatten().map(|record| record.attribute);
    let unknown = attributes
        .find(|&attribute| attribute > Release::LAST_ATTRIBUTE)
        .map(|attribute| format!("attribute {attribute}"))
        .or_else(|| {
            compat::unknown_feature(module.compat).map(|feature| format!("compatibility feature {feature}"))
        });
    unknown.map_or(Ok(()), |unknown| {
        Err(newer_than(Release::NEWEST_KNOWN)
            .note(format!("it has the {unknown}, which this version of warpld does not know"))
            .unsupported())
    })
}
