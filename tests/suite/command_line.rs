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
    sandbox.refuse(&format!("{SAMPLE} -uidx table"), 1, &["'--uidx-file' is not supported"]);
    sandbox.refuse(
        &format!("{SAMPLE} --binary-kind=mercury"),
        1,
        &["Value 'mercury' is not defined for option 'binary-kind'"],
    );
    sandbox.refuse(&format!("{SAMPLE} --binary-kind=capmerc"), 1, &["needs sm_100 or later"]);
}

#[test]
fn every_option_in_nvlinks_help_is_known() {
    let sandbox = Sandbox::new();
    for release in ["13.0", "13.5"] {
        let help = sandbox.run(&format!("{}/bin/nvlink --help", tools::toolkit_of(release).display()));
        let headings = help.lines().filter(|line| line.starts_with("--"));
        let words = headings.flat_map(|line| line.split([' ', '(', ')']));
        let options: Vec<_> = words.filter(|word| word.starts_with('-')).collect();
        assert!(options.len() > 80);
        for option in options {
            let run = sandbox.warpld(option);
            assert!(!run.stderr.contains("Unknown option"), "{option}: {run:?}");
        }
    }
}

#[test]
fn host_linker_scripts_are_nvlinks() {
    let sandbox = Sandbox::new();
    for flags in [
        "-ghls lcs-aug",
        "-ghls lcs-abs",
        "--gen-host-linker-script=lcs-abs --shared --host-ccbin gcc",
        "-ghls lcs-abs -r",
    ] {
        sandbox.run(&format!("nvlink {flags} -o theirs"));
        sandbox.run(&format!("{WARPLD} {flags} -o ours"));
        assert_eq!(
            String::from_utf8(sandbox.read("ours")),
            String::from_utf8(sandbox.read("theirs")),
            "{flags}"
        );
    }
    sandbox.refuse("-ghls lcs-abs --host-ccbin absent", 1, &["script from 'absent'"]);
}

#[test]
fn the_call_graph_is_printed_as_nvlink_prints_it() {
    let sandbox = Sandbox::new();
    sandbox.compile(
        "graph",
        "-arch=sm_90 -rdc=true -cubin",
        "#include <cstdio>
__device__ __noinline__ int leaf(int x) { return printf(\"%d\", x); }
__device__ int (*pointer)(int) = leaf;
__device__ void unused() {}
__global__ void kernel(int* p) { *p = pointer(leaf(*p)); }",
    );
    let line = "-arch sm_90 graph.cubin -o out.cubin -dump-callgraph --dot-file";
    let theirs = tools::run(&mut tools::command(
        sandbox.folder(),
        tools::tool("nvlink"),
        format!("{line} theirs").split(' '),
    ));
    assert_eq!(sandbox.warpld(&format!("{line} ours")).stderr, theirs.stderr.replace(" *", "*"));
    assert_eq!(sandbox.read("ours"), sandbox.read("theirs"));
    assert!(
        sandbox
            .warpld(&format!("{line} ours -dump-callgraph-no-demangle"))
            .stderr
            .contains("^_Z6kernelPi [24]")
    );
}

#[test]
fn hidden_options_change_the_cubin_as_with_nvlink() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_80 -dc kernel.cu library.cu");
    let line = "-arch sm_80 kernel.o library.o";
    assert!(
        !sandbox
            .agree_and_link(&format!("{line} --force-rela"))
            .keys()
            .any(|name| name.starts_with(".rel.text"))
    );
    assert!(
        sandbox
            .agree_and_link(&format!("{line} -preserve-relocs"))
            .contains_key(".nv.resolvedrela.debug_frame")
    );
    sandbox.assemble(
        "wide",
        "sm_80",
        ".shared .b8 wide[60000]; .visible .entry kernel() { st.volatile.shared.u8 [wide], 1; ret; }",
    );
    assert_eq!(sandbox.agree("-arch sm_80 wide.cubin").warpld.run.status, Some(255));
    sandbox.agree_and_link("-arch sm_80 wide.cubin --enable-extended-smem true");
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
