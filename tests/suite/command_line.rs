//! nvlink's option syntax, messages and exit statuses.

use std::os::unix::fs::symlink;

use warpld_tests::tools;

use crate::sandbox::{SAMPLE, Sandbox, WARPLD};

const RECURSIVE: &str = ".visible .func again() { call again, (); bar.sync 0; ret; } .visible .entry kernel() { call again, (); ret; }";

#[test]
fn the_command_lines_of_nvcc_and_clang_work() {
    let sandbox = Sandbox::new();
    sandbox.agree_and_link(
        "-m64 --shared --arch=sm_90 -L$CUDA/lib64/stubs -L$CUDA/lib64 -cpu-arch=X86_64 -report-arch \
         kernel.cubin library.cubin -lcudadevrt --host-ccbin gcc",
    );
    sandbox.agree_and_link("-arch sm_90 -L $CUDA/lib -m 64 --library cudadevrt,m kernel.cubin library.cubin");
}

#[test]
fn mistakes_get_nvlinks_messages() {
    let sandbox = Sandbox::new();
    let mistakes = [
        "--plugin",
        "-archsm_90",
        "-arch sm_91",
        "-arch lto_90",
        "-m32",
        "-cpu-arch Z80",
        "--verbose=true",
        "-optf gone",
        "-use-host-info -ignore-host-info",
    ];
    for mistake in mistakes {
        assert_eq!(
            sandbox
                .agree(&format!(
                    "kernel.cubin {mistake} {}",
                    if mistake.starts_with("-arch ") { "" } else { "-arch sm_90" }
                ))
                .warpld
                .run
                .status,
            Some(1),
            "{mistake}"
        );
    }
    sandbox.agree("kernel.cubin");
    sandbox.agree("-arch sm_90");
    assert!(
        sandbox
            .agree(&format!("-arch sm_80 {SAMPLE}"))
            .warpld
            .run
            .stderr
            .contains("incompatible redefinition")
    );
    sandbox.refuse("kernel.cubin -arch", 1, &["argument expected after '-arch'"]);
    assert!(sandbox.warpld(SAMPLE).stderr.contains("Must specify output file with -o option"));
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.refuse(&format!("{SAMPLE} -lto"), 1, &["'--link-time-opt' is not supported"]);
    sandbox.refuse("-arch sm_100 kernel.cubin", 1, &["sm_100 is not supported"]);
}

#[test]
fn a_virtual_architecture_links_nothing() {
    Sandbox::new().refuse("-arch compute_90 kernel.cubin", 0, &[]);
}

#[test]
fn options_files_nest_and_may_quote() {
    let sandbox = Sandbox::new();
    sandbox.write("two words.cubin", sandbox.read("library.cubin"));
    sandbox.write("outer", "\u{feff}-arch sm_90\r\n-optf inner\r\n");
    sandbox.write("inner", "kernel.cubin \"two words.cubin\"");
    assert_eq!(sandbox.link("--options-file outer"), sandbox.link("@outer"));
    sandbox.write("inner", "@outer");
    sandbox.refuse("@outer", 1, &["nested more than"]);
}

#[test]
fn warnings_can_be_hidden_or_promoted() {
    let sandbox = Sandbox::new();
    sandbox.assemble("deep", "sm_90", RECURSIVE);
    let line = "-arch sm_90 deep.cubin";
    assert!(sandbox.agree(line).warpld.run.stderr.starts_with("warpld warning : Stack size"));
    for quiet in ["-w", "-suppress-stack-size-warning", "-w -v -disable-infos", "-w -Werror"] {
        sandbox.link(&format!("{line} {quiet}"));
    }
    sandbox.refuse(&format!("{line} -Werror"), 255, &["warpld error   : Stack size"]);
}

#[test]
fn messages_start_with_the_name_that_warpld_runs_under() {
    let sandbox = Sandbox::new();
    symlink(WARPLD, sandbox.path("nvlink")).unwrap();
    let run = tools::run(&mut tools::command(
        sandbox.folder(),
        sandbox.path("nvlink"),
        ["-arch=sm_90", "-o", "x", "a\x1b\nb"],
    ));
    assert!(run.stderr.starts_with("nvlink fatal   : Could not open input file 'a\\u{1b}\\nb'\n"), "{run:?}");
}

#[test]
fn help_and_version_go_to_standard_output() {
    let sandbox = Sandbox::new();
    assert!(tools::succeed(&mut sandbox.command("-h")).contains("--kernels-used"));
    assert!(tools::succeed(&mut sandbox.command("--version")).starts_with("warpld "));
    assert!(tools::succeed(&mut sandbox.command("overlay --help")).contains("--cuda"));
}

#[test]
fn the_table_of_timings_gets_its_headings_once() {
    let sandbox = Sandbox::new();
    let comparison = sandbox.agree(&format!("{SAMPLE} -time -"));
    assert_eq!(comparison.warpld.run.stdout, comparison.nvlink.run.stdout);
    (0..2).for_each(|_| drop(sandbox.link(&format!("{SAMPLE} -time times.csv"))));
    assert_eq!(sandbox.read("times.csv"), comparison.nvlink.run.stdout.as_bytes());
}
