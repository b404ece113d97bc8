//! `--knobs FILE`: lines of `NAME = VALUE` under a `[knobs]` heading. Such a file need not be TOML.

use std::path::Path;

use super::config::{Assignment, Given};
use super::origin::Origin;
use crate::base::diagnostics::{Diagnostic, catalogue, cause};
use crate::base::text;

pub fn read(path: &Path) -> Result<Vec<Assignment>, Diagnostic> {
    let problem =
        |verb| catalogue::BAD_PIPELINE.with(format!("Could not {verb} knob file '{}'", path.display()));
    let text = text::read(path).map_err(|error| problem("open").note(cause(&error)))?;
    let (mut assignments, mut has_section, mut is_inside, mut offset) = (Vec::new(), false, false, 0);
    for whole in text.split_inclusive(['\n', '\r']) {
        let start = offset + whole.len() - whole.trim_start().len();
        offset += whole.len();
        let line = without_comment(whole).trim();
        if let Some(heading) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            is_inside = heading.trim().eq_ignore_ascii_case("knobs");
            has_section |= is_inside;
        } else if is_inside && !line.is_empty() {
            let origin = Origin::in_file(path, &text, start);
            let (name, value) = line.split_once('=').ok_or_else(|| origin.error("expected NAME = VALUE"))?;
            let [name, value] = [name, value].map(|part| part.trim().trim_matches(['"', '\'']).to_owned());
            assignments.push(Assignment {
                pass: None,
                key: origin.with(name),
                value: origin.with(Given::Text(value)),
            });
        }
    }
    if has_section { Ok(assignments) } else { Err(problem("read").note("it has no [knobs] heading")) }
}

fn without_comment(line: &str) -> &str {
    let mut is_quoted = false;
    let starts_comment = |letter| {
        is_quoted ^= letter == '"';
        !is_quoted && matches!(letter, '#' | ';')
    };
    line.split(starts_comment).next().unwrap_or_default()
}
