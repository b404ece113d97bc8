//! Source lines, and the calls by which they were inlined.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use cubin::debug::source::{self, Frame, SourceMap};

use super::{Explainer, Place};
use crate::diagnostics::{Diagnostic, SourceLine, brief, text};
use crate::model::{ModuleId, Role, SymbolId};

const MORE_WITH_LINES: &str = "compile with -lineinfo to see source lines here";
/// Generated code can have very long lines.
const MAX_SHOWN_CHARACTERS: usize = 200;

fn path<'m>(frame: &Frame<'m>) -> &'m Path {
    Path::new(OsStr::from_bytes(&frame.file.path))
}

fn position(frame: &Frame<'_>) -> String {
    format!("{}:{}", path(frame).display(), frame.line)
}

/// Whether the line is in one of a CUDA toolkit's headers, here or on the machine that compiled it.
fn is_in_toolkit(frame: &Frame<'_>) -> bool {
    const FOLDERS: [&str; 5] =
        ["-linux/include/", "/nvidia/cu13/", "/include/cccl/", "/include/crt/", "/cuda/include/"];
    let name = text(&frame.file.path);
    // Debian puts them in /usr/include, where the user's own are not either.
    FOLDERS.iter().any(|folder| name.contains(folder))
        || path(frame).ancestors().skip(1).any(|folder| folder.join("cuda_runtime.h").is_file())
}

/// `None` unless the file is there and, as far as can be told, as it was compiled.
fn source_text(frame: &Frame<'_>) -> Option<String> {
    let found = std::fs::metadata(path(frame)).ok()?;
    let is_same = found.is_file() && [0, found.len()].contains(&frame.file.size);
    let contents = is_same.then(|| std::fs::read(path(frame)).ok())??;
    let line = text(contents.split(|&byte| byte == b'\n').nth((frame.line as usize).checked_sub(1)?)?)
        .replace('\t', " ");
    let line = line.trim();
    Some(match line.char_indices().nth(MAX_SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{} ...", &line[..end]),
        None => line.into(),
    })
}

fn show(mut diagnostic: Diagnostic, lead: &str, file: &str, frame: &Frame<'_>) -> Diagnostic {
    diagnostic
        .source
        .get_or_insert_with(|| Box::new(SourceLine { file: path(frame).into(), line: frame.line }));
    diagnostic
        .note(format!("{lead} at {}, in '{file}'", position(frame)))
        .notes(source_text(frame).map(|line| format!("{:6} | {line}", frame.line)))
}

impl Explainer<'_, '_> {
    fn source_map(&self, module: ModuleId) -> Rc<SourceMap> {
        self.maps
            .borrow_mut()
            .entry(module)
            .or_insert_with(|| self.link.program.source_map(module).into())
            .clone()
    }

    /// Adds `lead`, such as "f() is used", and all that is known of where `place` is.
    pub fn point_at(&self, diagnostic: Diagnostic, lead: &str, place: Place) -> Diagnostic {
        let section = &self.link.program.sections[place.section];
        let file = &self.link.program.modules[section.module].name;
        let holder = self.holder(place);
        let holder_name = holder.map_or("data".into(), |symbol| self.name(symbol));
        let Role::Code(function) = section.role else {
            let lead = format!("{lead} in the value of {holder_name}");
            return match holder {
                Some(variable) => self.point_at_definition(diagnostic, &lead, variable),
                None => diagnostic.note(format!("{lead}, in '{file}'")),
            };
        };
        let map = self.source_map(section.module);
        let frames = map.frames(source::address(function.index(), place.offset));
        if frames.is_empty() {
            return suggest_lines(diagnostic.note(format!("{lead} in {holder_name}, in '{file}'")));
        }
        let name = |frame: &Frame<'_>| frame.inlined.map_or_else(|| holder_name.clone(), brief);
        // The user can change their own line, and not the toolkit's that it leads to.
        let (headers, own) =
            frames.split_at(frames.iter().position(|frame| !is_in_toolkit(frame)).unwrap_or(0));
        let mut diagnostic = show(diagnostic, lead, file, &own[0]);
        if let (Some(inner), Some(outer)) = (headers.first(), headers.last()) {
            diagnostic = diagnostic.note(format!("  through {}, at {}", name(outer), position(inner)));
        }
        if let [only] = own {
            return diagnostic.note(format!("  in {}", name(only)));
        }
        diagnostic.notes(own.array_windows().map(|[inner, outer]| {
            format!("  in {}, inlined from {} at {}", name(inner), name(outer), position(outer))
        }))
    }

    /// Whether all that is known of `place` is a line in a toolkit's header.
    pub(super) fn is_toolkit_code(&self, place: Place) -> bool {
        let section = &self.link.program.sections[place.section];
        let Role::Code(function) = section.role else { return false };
        let map = self.source_map(section.module);
        let frames = map.frames(source::address(function.index(), place.offset));
        !frames.is_empty() && frames.iter().all(is_in_toolkit)
    }

    /// Adds `lead`, and where a function starts or a variable is declared.
    pub(super) fn point_at_definition(&self, diagnostic: Diagnostic, lead: &str, id: SymbolId) -> Diagnostic {
        let program = &self.link.program;
        let (map, file) = (self.source_map(program.symbols[id].module), program.file_of(id));
        let function = program.function_of(id);
        let frame = match function {
            Some(function) => map.frames(source::address(function.index(), 0)).pop(),
            None => map.declaration(program.symbols[id].name),
        };
        match (frame, function) {
            (Some(frame), _) => show(diagnostic, lead, file, &frame),
            (None, Some(_)) => suggest_lines(diagnostic.note(format!("{lead} in '{file}'"))),
            (None, None) => diagnostic.note(format!("{lead} in '{file}'")),
        }
    }
}

/// Once in a message, after the last place that lacks them.
fn suggest_lines(mut diagnostic: Diagnostic) -> Diagnostic {
    diagnostic.notes.retain(|note| note != MORE_WITH_LINES);
    diagnostic.note(MORE_WITH_LINES)
}
