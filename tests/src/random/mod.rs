//! Random programs of several files, for finding link rules that hand-written cases miss.
//!
//! They are written in PTX, which compiles quickly and can say things that CUDA C++ cannot.

mod program;
mod ptx;

use std::fs;
use std::path::Path;

use crate::compare::Comparison;
use crate::tools;

/// Builds the program with this seed in `folder`, and links it with both linkers.
pub fn compare(folder: &Path, warpld: &Path, seed: u64, arch: &str) -> Comparison {
    let program = program::Program::new(seed);
    let mut arguments = vec![format!("-arch={arch}")];
    for file in 0..program.files {
        let (source, cubin) = (format!("{file}.ptx"), format!("{file}.cubin"));
        fs::write(folder.join(&source), ptx::source(&program, file, arch)).unwrap();
        tools::succeed(
            tools::command(folder, tools::tool("ptxas"), ["-c", "-arch", arch, &source, "-o", &cubin])
                .args(program.has_line_info.then_some("-lineinfo")),
        );
        arguments.push(cubin);
    }
    arguments.extend(program.link_flags);
    fs::write(folder.join("link.args"), arguments.join("\n")).unwrap();
    Comparison::run(folder, warpld, &arguments)
}
