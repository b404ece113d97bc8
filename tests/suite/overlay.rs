//! `warpld overlay`, and builds through it.

use warpld_tests::tools;

use crate::sandbox::Sandbox;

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
            sandbox.path("toolkit/bin/ptxas").canonicalize().unwrap(),
            tools::tool("ptxas").canonicalize().unwrap()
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
