//! `warpld overlay`, and builds through it.

use std::fs;
use std::os::unix::fs::symlink;

use warpld_tests::tools;

use crate::sandbox::{Sandbox, WARPLD};

#[test]
fn nvcc_in_an_overlay_builds_the_same_device_code() {
    let sandbox = Sandbox::new();
    tools::succeed(&mut sandbox.command("overlay toolkit --cuda $CUDA"));
    sandbox.write(
        "main.cu",
        "extern \"C\" __global__ void smooth(float*); int main() { smooth<<<1, 32>>>(nullptr); }",
    );
    let targets = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90";
    sandbox.run(&format!("nvcc {targets} -dc main.cu kernel.cu library.cu"));
    let disassemble = |nvcc: &str, program: &str| {
        sandbox.run(&format!("{nvcc} {targets} -rdc=true main.o kernel.o library.o -o {program}"));
        let is_warplds = sandbox.read(program).windows(7).any(|bytes| bytes == b"warpld ");
        (is_warplds, sandbox.run(&format!("cuobjdump -sass {program}")))
    };
    let (stock, ours) = (
        disassemble("nvcc", "stock"),
        disassemble(&sandbox.path("toolkit/bin/nvcc").to_string_lossy(), "ours"),
    );
    assert!(!stock.0 && ours.0 && ours.1.contains("_Z5blendf"));
    assert_eq!(stock.1, ours.1);
}

#[test]
fn the_toolkit_is_found_in_the_environment() {
    let sandbox = Sandbox::new();
    let root = tools::toolkit();
    // The last finds the overlay that it is about to remake.
    let settings = [
        ("CUDA_HOME", root),
        ("CUDA_PATH", root),
        ("PATH", &root.join("bin")),
        ("CUDA_HOME", &sandbox.path("toolkit")),
    ];
    for (variable, value) in settings {
        tools::succeed(sandbox.command("overlay toolkit").env(variable, value));
        assert_eq!(
            sandbox.path("toolkit/bin/nvdisasm").canonicalize().unwrap(),
            tools::tool("nvdisasm").canonicalize().unwrap()
        );
    }
    let run = sandbox.warpld("overlay other");
    assert!(
        run.status == Some(1) && run.stderr.contains("--cuda") && !sandbox.path("other").exists(),
        "{run:?}"
    );
}

#[test]
fn the_overlays_linker_uses_the_overlays_ptxas() {
    let sandbox = Sandbox::new();
    tools::succeed(&mut sandbox.command("overlay toolkit --cuda $CUDA"));
    sandbox.assemble("empty", "sm_90", "");
    let mut linker =
        tools::command(sandbox.folder(), "nvlink", ["-arch=sm_90", "empty.ptx", "-o", "out.cubin"]);
    tools::succeed(linker.env("PATH", sandbox.path("toolkit/bin")));
    assert!(sandbox.path("out.cubin").exists());
}

#[test]
fn a_folder_with_other_files_is_left_alone() {
    let sandbox = Sandbox::new();
    let before = sandbox.file_names();
    for folder in [".", "$CUDA"] {
        let run = sandbox.warpld(&format!("overlay {folder} --cuda $CUDA"));
        assert!(run.status == Some(1) && run.stderr.contains("not part of an overlay"), "{run:?}");
    }
    assert_eq!(sandbox.file_names(), before);
    assert!(!tools::tool("nvlink").is_symlink());
}

/// Makes `real` a toolkit of links to the pinned one, with nvcc itself in `folder` and this line in its profile.
fn lay_out(sandbox: &Sandbox, folder: &str, path_line: &str) {
    let (root, real) = (tools::toolkit(), sandbox.path("real"));
    for made in ["bin", folder] {
        fs::create_dir_all(real.join(made)).unwrap();
    }
    for entry in fs::read_dir(root.join("bin")).unwrap().map(Result::unwrap) {
        if !entry.file_name().to_string_lossy().starts_with("nvcc") {
            symlink(entry.path(), real.join("bin").join(entry.file_name())).unwrap();
        }
    }
    fs::copy(root.join("bin/nvcc"), real.join(folder).join("nvcc")).unwrap();
    let profile = fs::read_to_string(root.join("bin/nvcc.profile")).unwrap();
    let profile = profile.replace("$(_HERE_)/..", &root.to_string_lossy());
    fs::write(real.join(folder).join("nvcc.profile"), format!("{profile}\n{path_line}\n")).unwrap();
}

fn links_with_warpld(sandbox: &Sandbox) -> bool {
    sandbox.run("nvcc -arch=sm_90 -dc kernel.cu library.cu");
    sandbox.run(&format!(
        "{} -arch=sm_90 -dlink kernel.o library.o -o linked.o",
        sandbox.path("toolkit/bin/nvcc").display()
    ));
    sandbox.warpld("identify linked.o").status == Some(0)
}

#[test]
fn a_profile_that_puts_the_real_toolkit_first_is_overruled() {
    // conda's does so.
    let sandbox = Sandbox::new();
    lay_out(&sandbox, "bin", &format!("PATH += {}:", sandbox.path("real/bin").display()));
    tools::succeed(&mut sandbox.command("overlay toolkit --cuda real"));
    assert!(links_with_warpld(&sandbox));
}

#[test]
fn debians_wrapper_script_is_seen_through() {
    let sandbox = Sandbox::new();
    let folder = "lib/nvidia-cuda-toolkit/bin";
    lay_out(&sandbox, folder, &format!("PATH += {}:", sandbox.path("real/bin").display()));
    sandbox.write(
        "real/bin/nvcc",
        format!("#!/bin/sh\nexec {}/{folder}/nvcc \"$@\"\n", sandbox.path("real").display()),
    );
    sandbox.run("chmod +x real/bin/nvcc");
    tools::succeed(&mut sandbox.command("overlay toolkit --cuda real"));
    assert!(links_with_warpld(&sandbox));
}

#[test]
fn an_overlay_whose_warpld_has_moved_fails_loudly() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("cp {WARPLD} warpld"));
    sandbox.run(&format!("{} overlay toolkit --cuda $CUDA", sandbox.path("warpld").display()));
    assert!(links_with_warpld(&sandbox));
    sandbox.run("mv warpld elsewhere");
    let arguments = ["-arch=sm_90", "-dlink", "kernel.o", "library.o"];
    let mut nvcc = tools::command(sandbox.folder(), sandbox.path("toolkit/bin/nvcc"), arguments);
    let run = tools::run(nvcc.env("PATH", format!("{}/bin:/usr/bin:/bin", tools::toolkit().display())));
    assert!(run.status != Some(0) && (run.stderr + &run.stdout).contains("has been moved or removed"));
}
