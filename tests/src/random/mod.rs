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

/// Whether nvlink fails on the program in `folder` for a reason that `docs/compatibility.md` lists: its
/// finalizer cannot handle a weak variable that holds an address.
pub fn hits_known_bug(folder: &Path, comparison: &Comparison) -> bool {
    let sources = (0..).map_while(|file| fs::read_to_string(folder.join(format!("{file}.ptx"))).ok());
    let has_weak_pointer = sources.collect::<String>().contains(".weak .global .align 8 .u64");
    has_weak_pointer
        && comparison.nvlink.run.stderr.contains("Internal error: unexpected reloc")
        && comparison.warpld.cubin.is_some()
}

/// The most programs among `count` that may hit that bug. More would mean that it hides something else.
pub fn known_bug_limit(arch: &str, count: u64) -> u64 {
    let is_mercury = cubin::Arch::from_suffix(&arch["sm_".len()..]).unwrap().is_mercury();
    if is_mercury { count.div_ceil(6) } else { 0 }
}
