//! The C++ fragment through which host code registers the linked modules at start-up.
//!
//! nvcc compiles it into the program, so it also carries the host code of tools.

use super::HostPart;
use super::file::StagedFile;
use crate::input::RUNTIME_ID;
use crate::link::Linked;

const MODULE_LINE: &str = "DEFINE_REGISTER_FUNC(";

/// Writes the file, if one is asked for and the present one is not to be kept.
pub fn stage(link: &Linked<'_, '_>) -> Option<StagedFile> {
    let path = link.options.registration_file.as_ref()?;
    let lines: Vec<_> = link.inputs.module_ids.iter().map(|id| format!("{MODULE_LINE}{id})")).collect();
    let tools = HostPart::of(link).map(|part| part.for_registration()).unwrap_or_default();
    // nvcc has the links for all architectures write one file. If an earlier one needed cudadevrt,
    // its line has to stay.
    if link.inputs.dropped_runtime.is_some() && path.is_file() {
        let earlier = std::fs::read(path).unwrap_or_default();
        let modules = String::from_utf8_lossy(earlier.strip_suffix(&tools[..]).unwrap_or_default());
        let others = modules.lines().skip(1).filter(|line| !line.contains(RUNTIME_ID));
        if modules.contains(RUNTIME_ID) && others.eq(&lines) {
            return None;
        }
    }
    let heading = format!("#define NUM_PRELINKED_OBJECTS {}", lines.len());
    let text: String = [heading].into_iter().chain(lines).map(|line| line + "\n").collect();
    Some(StagedFile::holding(path, [text.into_bytes(), tools].concat()))
}
