//! Inserted calls, the pass `instrument`, and the tools. Their programs run under `warpld run`.

mod calls;

use std::fs;

use warpld_tests::tools::{self, project};

use crate::sandbox::{SAMPLE, Sandbox, WARPLD};

fn check(arch: &str, flags: &str, programs: &[&str], checks: &[&str]) {
    check_by("link", arch, flags, programs, checks);
}

pub fn check_by(route: &str, arch: &str, flags: &str, programs: &[&str], checks: &[&str]) {
    let sandbox = Sandbox::new();
    let mut command = tools::command(
        sandbox.folder(),
        project().join("tests/gpu/tools/run"),
        [WARPLD].iter().chain(checks),
    );
    let programs: Vec<_> =
        programs.iter().map(|name| format!("{}/tests/gpu/programs/{name}", project().display())).collect();
    command.env("CUDA_HOME", tools::toolkit()).env("WARPLD_ON_CPU", "1").env("WARPLD_GPU_ARCH", arch);
    command.env("WARPLD_GPU_FLAGS", flags).env("WARPLD_GPU_PROGRAMS", programs.join(" "));
    let report = tools::succeed(command.env("WARPLD_GPU_ROUTE", route));
    assert!(report.contains(&format!("{} passed, 0 failed", checks.len())), "{report}");
}

#[test]
fn the_tools_find_their_bugs_and_counts_in_optimised_code() {
    check("sm_90", "-lineinfo", &["virtual-calls"], &["bugs", "counts", "examples", "checked"]);
}

#[test]
fn the_tools_find_their_bugs_and_counts_in_debug_code() {
    check("sm_120", "-G", &["calls"], &["bugs", "counts", "lines"]);
}

#[test]
fn a_call_before_every_instruction_changes_no_result() {
    check("sm_80", "-lineinfo", &["calls", "shared-memory"], &["clobber", "clobber_all"]);
    check("sm_100", "-lineinfo", &["schedules"], &["clobber"]);
}

#[test]
fn the_embedded_runtimes_are_those_of_their_sources() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{}/scripts/build-runtimes .", project().display()));
    for name in ["racecheck.ptx", "memcheck.ptx"] {
        let embedded = fs::read(project().join("plugins/tools/runtime").join(name)).unwrap();
        assert!(embedded == sandbox.read(name), "run scripts/build-runtimes");
    }
}

#[test]
fn mistakes_in_a_tools_options_are_named() {
    let sandbox = Sandbox::new();
    sandbox.assemble("hooks", "sm_90", ".visible .func plain(.param .b32 site, .param .b32 runs) { ret; }");
    let mistakes = [
        ("hooks.entry = 'plain'", 255, "set the option 'runtime'"),
        ("runtime = 'hooks.cubin'", 255, "no hook is named"),
        ("runtime = 'kernel.cu'\nhooks.entry = 'plain'", 255, "compile the runtime first"),
        ("runtime = 'hooks.cubin'\nhooks.entry = 'plane'", 255, "the runtime has no hook 'plane'"),
        (
            "runtime = 'hooks.cubin'\nhooks.global = 'plain'",
            1,
            "it has the prototype #vii, and the call needs #viili",
        ),
        ("runtime = 'hooks.cubin'\nhooks.mnemonic = 'plain'", 255, "need each other"),
        (
            "runtime = 'hooks.cubin'\nhooks.entry = 'plain'\nfunctions = 'rough*'",
            255,
            "no function of the program matches",
        ),
        ("runtime = 'hooks.cubin'\nhooks.entry = 'plain'\nhost = 'gone.cu'", 255, "could not read 'gone.cu'"),
    ];
    for (options, status, cause) in mistakes {
        sandbox.write("p.toml", format!("passes = ['instrument']\n[options.instrument]\n{options}"));
        sandbox.refuse(&format!("{SAMPLE} --pipeline p.toml"), status, &[cause]);
    }

    for (filter, callers) in
        [("", [true, true]), ("functions = 'blend'", [false, true]), ("skip = 'x, bl*'", [true, false])]
    {
        let options = format!("runtime = 'hooks.cubin'\nhooks.entry = 'plain'\n{filter}");
        sandbox.write("p.toml", format!("passes = ['instrument']\n[options.instrument]\n{options}"));
        let cubin =
            sandbox.link_and_hear(&format!("{SAMPLE} --pipeline p.toml"), &["compile it with -lineinfo"]);
        let calls = |name| crate::sandbox::says(&cubin, ".nv.callgraph", &format!("Calls {name} plain"));
        assert_eq!(["smooth", "_Z5blendf"].map(calls), callers, "{filter}");
    }
}

#[test]
fn a_tools_older_ptx_leaves_the_virtual_architecture_that_cub_reads_back() {
    let sandbox = Sandbox::new();
    sandbox.link_and_hear(&format!("{SAMPLE} --cuda $CUDA --pipeline memcheck"), &[]);
    assert!(sandbox.run("cuobjdump -elf out.cubin").contains("CUDA Virtual SM: sm_90"));
}
