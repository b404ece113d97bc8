//! The C++ that tools add to a program: their header, the code that calls them, and the tools themselves.

use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::input::HostCode;
use crate::link::Linked;

const ROUTE: &str = include_str!("tool_route.cpp");

#[derive(Clone)]
pub struct HostPart {
    code: Vec<HostCode>,
    /// The variables that the code may name, with their sizes.
    variables: Vec<(String, u64)>,
    /// The variable by which finished cubins that have these tools are known, if the program may have any.
    mark: Option<String>,
}

impl HostPart {
    /// `None` if no pass has code for the host.
    pub fn of(link: &Linked<'_, '_>) -> Option<Self> {
        let code = link.inputs.host_code.clone();
        let symbols = link.inputs.exported.iter().map(|&id| &link.program.symbols[id]);
        let variables = symbols.map(|symbol| (symbol.text().into_owned(), symbol.size)).collect();
        let mark =
            (link.finished.is_some() || link.inputs.has_edited_whole_programs).then(|| link.host_mark());
        (!code.is_empty()).then_some(Self { code, variables, mark })
    }

    /// Takes in the variables that the same tools have in another cubin.
    pub fn merge(&mut self, other: Self) {
        for variable in other.variables {
            if self.variables.iter().all(|(name, _)| *name != variable.0) {
                self.variables.push(variable);
            }
        }
    }

    /// For where the code has no way into the program.
    pub fn left_out(&self) -> Diagnostic {
        let names: Vec<_> = self.code.iter().map(|code| &*code.name).collect();
        catalogue::HOST_CODE_LEFT_OUT
            .with(format!(
                "The host code '{}' is left out, since no program is being made",
                names.join("', '")
            ))
            .cure("make a library of it with warpld host-library, and link or preload that")
    }

    pub fn for_registration(&self) -> Vec<u8> {
        // The file is included within `extern "C"`.
        [&b"extern \"C++\" {\n#define WARPLD_IN_LINK_STUB\n"[..], &self.source(), b"\n}\n"].concat()
    }

    /// As a file of its own.
    pub fn source(&self) -> Vec<u8> {
        let mut out = b"#define WARPLD_HOST\n#define WARPLD_VARIABLES".to_vec();
        for (name, size) in &self.variables {
            out.extend(format!(" {{\"{name}\", {size}}},").bytes());
        }
        let mark = self.mark.as_ref().map_or("nullptr".into(), |mark| format!("\"{mark}\""));
        out.extend(format!("\n#define WARPLD_MARK {mark}").bytes());
        add_part(&mut out, warpld_plugin::TOOL_HEADER.0, warpld_plugin::TOOL_HEADER.1.as_bytes());
        add_part(&mut out, "tool_route.cpp", ROUTE.as_bytes());
        for HostCode { name, text } in &self.code {
            add_part(&mut out, name, text);
        }
        out
    }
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
