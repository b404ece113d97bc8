//! The C fragment through which host code registers the linked modules at start-up.

use super::file::StagedFile;
use crate::input::RUNTIME_ID;
use crate::link::Linked;

/// Writes the file, if one is asked for and the present one is not to be kept.
pub fn stage(link: &Linked<'_, '_>) -> Option<StagedFile> {
    let path = link.options.registration_file.as_ref()?;
    let lines: Vec<_> =
        link.inputs.module_ids.iter().map(|id| format!("DEFINE_REGISTER_FUNC({id})")).collect();
    // nvcc has the links for all architectures write one file. If an earlier one needed cudadevrt,
    // its line has to stay.
    if link.inputs.dropped_runtime.is_some() && path.is_file() {
        let earlier = std::fs::read_to_string(path).unwrap_or_default();
        let others = earlier.lines().skip(1).filter(|line| !line.contains(RUNTIME_ID));
        if earlier.contains(RUNTIME_ID) && others.eq(&lines) {
            return None;
        }
    }
    let heading = format!("#define NUM_PRELINKED_OBJECTS {}", lines.len());
    let text: String = [heading].into_iter().chain(lines).map(|line| line + "\n").collect();
    Some(StagedFile::holding(path, text.into_bytes()))
}
