//! The C++ fragment through which host code registers the linked modules at start-up.
//!
//! nvcc compiles it into the program, so it also carries the host code of tools.

use super::file::StagedFile;
use crate::input::{HostCode, RUNTIME_ID};
use crate::link::Linked;

const MODULE_LINE: &str = "DEFINE_REGISTER_FUNC(";
const ROUTE: &str = include_str!("tool_route.cpp");

/// Writes the file, if one is asked for and the present one is not to be kept.
pub fn stage(link: &Linked<'_, '_>) -> Option<StagedFile> {
    let path = link.options.registration_file.as_ref()?;
    let lines: Vec<_> = link.inputs.module_ids.iter().map(|id| format!("{MODULE_LINE}{id})")).collect();
    let tools = tools(link);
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

/// The tools' header, the code that calls them, and the tools themselves. Empty if there are none.
fn tools(link: &Linked<'_, '_>) -> Vec<u8> {
    let mut out = Vec::new();
    if link.inputs.host_code.is_empty() {
        return out;
    }
    // The file is included within `extern "C"`.
    out.extend(b"extern \"C++\" {\n#define WARPLD_HOST\n#define WARPLD_VARIABLES");
    for &id in &link.inputs.exported {
        let symbol = &link.program.symbols[id];
        out.extend(format!(" {{\"{}\", {}}},", symbol.text(), symbol.size).bytes());
    }
    add_part(&mut out, warpld_plugin::TOOL_HEADER.0, warpld_plugin::TOOL_HEADER.1.as_bytes());
    add_part(&mut out, "tool_route.cpp", ROUTE.as_bytes());
    for HostCode { name, text } in &link.inputs.host_code {
        add_part(&mut out, name, text);
    }
    out.extend(b"\n}\n");
    out
}

fn add_part(out: &mut Vec<u8>, name: &str, text: &[u8]) {
    out.extend(format!("\n#line 1 {}\n", serde_json::Value::from(name)).bytes());
    for line in
        text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split_inclusive(|&byte| byte == b'\n')
    {
        // The header is there already, and nvcc would not find it from here.
        let includes_header = line.trim_ascii_start().starts_with(b"#")
            && memchr::memmem::find(line, warpld_plugin::TOOL_HEADER.0.as_bytes()).is_some();
        out.extend(if includes_header { b"\n" } else { line });
    }
}
