//! Source lines, and the calls by which they were inlined.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use cubin::debug::source::{self, Frame, SourceMap};
use cubin::elf::Home;
use foldhash::HashMap;

use crate::base::diagnostics::{Diagnostic, SourceLine, brief, text};
use crate::model::{ModuleId, Program, Role, SectionId, SymbolId, SymbolKind};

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
pub fn is_in_toolkit(frame: &Frame<'_>) -> bool {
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

/// A byte of an input section.
#[derive(Clone, Copy)]
pub struct Place {
    pub section: SectionId,
    pub offset: u64,
}

/// Says where in the source a place of the program is. It needs no result of any phase.
pub struct Locator<'l, 'a> {
    program: &'l Program<'a>,
    maps: RefCell<HashMap<ModuleId, Rc<SourceMap>>>,
}

impl<'l, 'a> Locator<'l, 'a> {
    pub fn new(program: &'l Program<'a>) -> Self {
        Self { program, maps: RefCell::default() }
    }

    pub(super) fn name(&self, symbol: SymbolId) -> String {
        brief(self.program.symbols[symbol].name)
    }

    /// The first reference in a section to a symbol for which `is_target` holds.
    pub(super) fn reference(
        &self,
        section: SectionId,
        is_target: impl Fn(SymbolId) -> bool,
    ) -> Option<Place> {
        let relocations = self.program.sections[section].relocations.iter();
        let offset =
            relocations.filter(|relocation| is_target(relocation.symbol)).map(|found| found.offset).min()?;
        Some(Place { section, offset })
    }

    /// The function or variable in which a place lies.
    pub fn holder(&self, Place { section: id, offset }: Place) -> Option<SymbolId> {
        let program = self.program;
        let section = &program.sections[id];
        section.role.owner().map(|function| program.functions[function].symbol).or_else(|| {
            program.modules[section.module].symbol_ids().find(|&symbol| {
                let symbol = &program.symbols[symbol];
                symbol.kind == SymbolKind::Variable
                    && symbol.home == Home::Section(id)
                    && (symbol.value..symbol.value + symbol.size).contains(&offset)
            })
        })
    }

    /// Says where a file mentions a name, and with what `detail`. This works before names are resolved.
    pub fn mention(&self, diagnostic: Diagnostic, id: SymbolId, detail: &str) -> Diagnostic {
        let program = self.program;
        let (symbol, name) = (&program.symbols[id], self.name(id));
        if symbol.is_defined() {
            return self.point_at_definition(diagnostic, &format!("{name} is defined{detail}"), id);
        }
        let mut loaded =
            program.sections_of(symbol.module).filter(|&section| program.sections[section].role.is_loaded());
        match loaded.find_map(|section| self.reference(section, |target| target == id)) {
            Some(place) => self.point_at(diagnostic, &format!("{name} is declared{detail} and used"), place),
            None => self.point_at_definition(diagnostic, &format!("{name} is declared{detail}"), id),
        }
    }

    fn source_map(&self, module: ModuleId) -> Rc<SourceMap> {
        self.maps.borrow_mut().entry(module).or_insert_with(|| self.program.source_map(module).into()).clone()
    }

    /// Adds `lead`, such as "f() is used", and all that is known of where `place` is.
    pub fn point_at(&self, diagnostic: Diagnostic, lead: &str, place: Place) -> Diagnostic {
        let section = &self.program.sections[place.section];
        let file = &self.program.modules[section.module].name;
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
        let (headers, users) =
            frames.split_at(frames.iter().position(|frame| !is_in_toolkit(frame)).unwrap_or(0));
        let mut diagnostic = show(diagnostic, lead, file, &users[0]);
        if let (Some(inner), Some(outer)) = (headers.first(), headers.last()) {
            diagnostic = diagnostic.note(format!("  through {}, at {}", name(outer), position(inner)));
        }
        if let [only] = users {
            return diagnostic.note(format!("  in {}", name(only)));
        }
        diagnostic.notes(users.array_windows().map(|[inner, outer]| {
            format!("  in {}, inlined from {} at {}", name(inner), name(outer), position(outer))
        }))
    }

    /// Whether all that is known of `place` is a line in a toolkit's header.
    pub(super) fn is_toolkit_code(&self, place: Place) -> bool {
        let section = &self.program.sections[place.section];
        let Role::Code(function) = section.role else { return false };
        let map = self.source_map(section.module);
        let frames = map.frames(source::address(function.index(), place.offset));
        !frames.is_empty() && frames.iter().all(is_in_toolkit)
    }

    /// Adds `lead`, and where a function starts or a variable is declared.
    pub(super) fn point_at_definition(&self, diagnostic: Diagnostic, lead: &str, id: SymbolId) -> Diagnostic {
        let program = self.program;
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
