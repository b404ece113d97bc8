//! Output files appear whole or not at all.

use std::fs;
use std::os::unix::fs::{FileTypeExt, symlink};

use crate::sandbox::{SAMPLE, Sandbox};

#[test]
fn a_failed_link_leaves_the_old_files() {
    let sandbox = Sandbox::new();
    sandbox.write("out.cubin", "old cubin");
    sandbox.write("out.c", "old ids");
    let before = sandbox.file_names();
    assert_eq!(
        sandbox.warpld("-arch sm_90 kernel.cubin -o out.cubin --register-link-binaries out.c").status,
        Some(255)
    );
    let run = sandbox.warpld(&format!("{SAMPLE} -o out.cubin --register-link-binaries nowhere/out.c"));
    assert!(
        run.status == Some(1) && run.stderr.contains("Could not open output file 'nowhere/out.c'"),
        "{run:?}"
    );
    assert_eq!((sandbox.read("out.cubin"), sandbox.read("out.c")), (b"old cubin".into(), b"old ids".into()));
    assert_eq!(sandbox.file_names(), before);
}

#[test]
fn a_new_file_replaces_the_old_one_without_writing_into_it() {
    let sandbox = Sandbox::new();
    sandbox.write("out.cubin", "old");
    fs::hard_link(sandbox.path("out.cubin"), sandbox.path("witness")).unwrap();
    sandbox.link(SAMPLE);
    assert_eq!(sandbox.read("witness"), b"old");
    assert_eq!(
        fs::metadata(sandbox.path("out.cubin")).unwrap().permissions(),
        fs::metadata(sandbox.path("witness")).unwrap().permissions()
    );
}

#[test]
fn a_symbolic_link_is_written_through() {
    let sandbox = Sandbox::new();
    symlink("real.cubin", sandbox.path("out.cubin")).unwrap();
    sandbox.link(SAMPLE);
    assert!(sandbox.path("out.cubin").is_symlink() && sandbox.path("real.cubin").is_file());
}

#[test]
fn an_input_may_be_the_output() {
    let sandbox = Sandbox::new();
    sandbox.link(SAMPLE);
    assert_eq!(sandbox.warpld(&format!("{SAMPLE} -o kernel.cubin")).status, Some(0));
    assert_eq!(sandbox.read("kernel.cubin"), sandbox.read("out.cubin"));
}

#[test]
fn devices_and_pipes_are_written_directly() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.warpld(&format!("{SAMPLE} -o /dev/null")).status, Some(0));
    assert!(fs::metadata("/dev/null").unwrap().file_type().is_char_device());
    sandbox.link(SAMPLE);
    assert_eq!(
        sandbox.command(&format!("{SAMPLE} -o /dev/stdout")).output().unwrap().stdout,
        sandbox.read("out.cubin")
    );
    let run = sandbox.warpld(&format!("{SAMPLE} -o /dev/full"));
    assert!(run.status == Some(1) && run.stderr.contains("No space left"), "{run:?}");
}

#[test]
fn the_runtime_stays_registered_if_another_architecture_needed_it() {
    let sandbox = Sandbox::new();
    let source = "__global__ void kernel(int* p) {\n#if __CUDA_ARCH__ == 800\ncudaGetDevice(p);\n#endif\n}";
    sandbox.compile(
        "both",
        "-dc -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90",
        source,
    );
    let registered = |inputs: &str| {
        sandbox.link(&format!("{inputs} -L$CUDA/lib -lcudadevrt --register-link-binaries ids.c"));
        String::from_utf8(sandbox.read("ids.c")).unwrap()
    };
    let with_runtime = registered("-arch sm_80 both.o");
    assert!(with_runtime.contains("cuda_device_runtime"));
    assert_eq!(registered("-arch sm_90 both.o"), with_runtime);
    assert!(!registered(SAMPLE).contains("cuda_device_runtime"), "a file from another link is stale");
}

#[test]
fn each_link_of_a_build_can_have_reports_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox.link(&format!("{SAMPLE} --map {{output}}.{{arch}}.map --resource-report {{arch}}.json"));
    assert!(sandbox.path("out.cubin.sm_90.map").exists() && sandbox.path("sm_90.json").exists());
}

#[test]
fn no_report_overwrites_an_input() {
    let sandbox = Sandbox::new();
    sandbox.run("ln -s library.cubin other-name");
    sandbox.run("ar rc libblend.a library.cubin");
    let before = (sandbox.read("library.cubin"), sandbox.read("libblend.a"));
    for option in ["map", "repro", "resource-report", "trace", "time", "dot-file", "diagnostics-file"] {
        sandbox.refuse(
            &format!("{SAMPLE} --{option} other-name"),
            1,
            &["would overwrite the input 'library.cubin'"],
        );
    }
    sandbox.refuse("-arch sm_90 kernel.cubin -L. -lblend --map libblend.a", 1, &["would overwrite"]);
    sandbox.refuse(&format!("{SAMPLE} --map refused.cubin"), 1, &["both name 'refused.cubin'"]);
    assert!(before == (sandbox.read("library.cubin"), sandbox.read("libblend.a")));
}
