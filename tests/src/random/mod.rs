//! Random programs of several files, for finding link rules that hand-written cases miss.
//!
//! They are written in PTX, which compiles quickly and can say things that CUDA C++ cannot.

mod extras;
mod program;
mod ptx;

use std::fs;
use std::path::Path;

pub use extras::{features, ptx_version};

use crate::compare::Comparison;
use crate::tools;

/// Builds the program with this seed in `folder`, and links it with both linkers.
pub fn compare(folder: &Path, warpld: &Path, seed: u64, arch: &str) -> Comparison {
    Comparison::run(folder, warpld, &build(folder, seed, arch))
}

/// Compiles the program with this seed in `folder`, and returns the arguments that link it.
pub fn build(folder: &Path, seed: u64, arch: &str) -> Vec<String> {
    let mut program = program::Program::new(seed);
    let is_mercury = cubin::Arch::from_suffix(&arch["sm_".len()..]).unwrap().is_mercury();
    // Under -g the finalizer changes optimised code, which warpld leaves alone.
    let is_debug = is_mercury && program.link_flags.contains(&"-g".into());
    // The finalizer empties the register table of a function that has an alias.
    extras::add(&mut program, seed, arch, !is_debug);
    if is_mercury {
        program.drop_copied_jump_tables();
    }
    if is_mercury && tools::release() < "13.5" {
        program.keep_all_kernels_among_copies();
    }
    if is_debug {
        program.make_copies_alike();
    }
    let mut arguments = vec![format!("-arch={arch}")];
    for file in 0..program.files {
        let (source, cubin) = (format!("{file}.ptx"), format!("{file}.cubin"));
        fs::write(folder.join(&source), ptx::source(&program, file, arch)).unwrap();
        tools::succeed(
            tools::command(folder, tools::tool("ptxas"), ["-c", "-arch", arch, &source, "-o", &cubin])
                .args(is_debug.then_some("-g").or(program.has_line_info.then_some("-lineinfo"))),
        );
        arguments.push(cubin);
    }
    arguments.extend(program.link_flags);
    fs::write(folder.join("link.args"), arguments.join("\n")).unwrap();
    arguments
}
