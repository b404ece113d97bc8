//! The overlay's `bin/ptxas`.

use warpld_tests::tools::{self, Run};

use super::{NOP, TWO_KERNELS};
use crate::sandbox::{Sandbox, WARPLD};

fn with_overlay() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build_nop();
    sandbox.run(&format!("{WARPLD} overlay overlay --cuda $CUDA"));
    sandbox.compile("two", "-arch=sm_90 -ptx", TWO_KERNELS);
    sandbox
}

/// Runs one of the overlay's programs with these `WARPLD_FLAGS`.
fn overlay(sandbox: &Sandbox, flags: &str, line: &str) -> Run {
    let mut words = line.split(' ');
    let program = sandbox.path("overlay/bin").join(words.next().unwrap());
    tools::run(tools::command(sandbox.folder(), program, words).env("WARPLD_FLAGS", flags))
}

#[test]
fn only_whole_programs_are_changed_and_only_by_a_pipeline_with_work() {
    let sandbox = with_overlay();
    for (flags, options) in [("", ""), ("--map map.txt --threads 2", ""), (NOP, " -c")] {
        sandbox.run(&format!("ptxas -arch=sm_90 two.ptx -o theirs.cubin{options}"));
        let run = overlay(&sandbox, flags, &format!("ptxas -arch=sm_90 two.ptx -o ours.cubin{options}"));
        assert!(
            run.stderr.is_empty() && sandbox.read("ours.cubin") == sandbox.read("theirs.cubin"),
            "{flags}: {run:?}"
        );
    }
    sandbox.write("options", "--output-file listed.cubin");
    for (output, options) in
        [("elf.o", ""), ("joined.cubin", " --output-file=joined.cubin"), ("listed.cubin", " -optf options")]
    {
        assert_eq!(overlay(&sandbox, NOP, &format!("ptxas --gpu-name=sm_90 two.ptx{options}")).stderr, "");
        assert_eq!(sandbox.padded(output), [true; 2]);
    }
    let before = sandbox.read("elf.o");
    assert!(overlay(&sandbox, NOP, "ptxas --version").stdout.contains("release"));
    assert!(sandbox.read("elf.o") == before);
    assert!(overlay(&sandbox, "--pipeline gone.toml", "ptxas --version").stdout.contains("release"));
    assert_eq!(sandbox.warpld("identify elf.o").stdout, "elf.o: sm_90: ptxas, then edited by warpld\n");

    let run = overlay(&sandbox, NOP, "ptxas -arch=sm_90 gone.ptx");
    assert!(run.status == Some(255) && run.stderr.contains("gone.ptx"), "{run:?}");
}

#[test]
fn a_pass_for_links_draws_a_warning_and_a_failure_leaves_no_cubin() {
    let sandbox = with_overlay();
    let line = "ptxas -arch=sm_90 two.ptx -o two.cubin";
    let run = overlay(&sandbox, "--pass shared-pack", line);
    assert!(run.status == Some(0) && run.stderr.contains("not reached the 2 functions"), "{run:?}");
    let run = overlay(&sandbox, "--pass shared-pack -Werror", line);
    assert!(run.status == Some(255) && !sandbox.path("two.cubin").exists(), "{run:?}");
    assert!(overlay(&sandbox, "--pipeline coverage", line).stderr.contains("warpld host-library"));
}

#[test]
fn the_link_says_what_the_passes_have_missed() {
    let sandbox = with_overlay();
    let (strict, link) = (format!("{NOP} -Werror"), "nvlink -arch=sm_90 two.o -o linked.cubin");
    sandbox.run("nvcc -arch=sm_90 -c two.cu");
    assert_eq!(overlay(&sandbox, "", link).stderr, "");
    let run = overlay(&sandbox, &strict, link);
    assert!(run.status == Some(255) && run.stderr.contains("not reached 2 functions in 'two.o'"), "{run:?}");

    overlay(&sandbox, &strict, "nvcc -arch=sm_90 -c two.cu");
    assert_eq!(sandbox.padded("two.o"), [true; 2]);
    assert!(overlay(&sandbox, NOP, link).stderr.contains("have not changed the PTX in 'two.o'"));
    sandbox.rewrite_file("two.o -o two.o --remove-ptx");
    assert_eq!(overlay(&sandbox, &strict, link).stderr, "");
}

#[test]
fn a_host_library_serves_a_build_without_a_device_link() {
    let sandbox = with_overlay();
    sandbox.write(
        "main.cu",
        "__global__ void mark() {}\nint main() { mark<<<1, 7>>>(); return cudaDeviceSynchronize(); }",
    );
    let run = overlay(
        &sandbox,
        "--pipeline coverage",
        "nvcc -arch=sm_90 -lineinfo -cudart=shared -nodlink main.cu -o app",
    );
    assert_eq!((run.status, &*run.stderr), (Some(0), ""));
    assert!(sandbox.warpld("run ./app").stderr.contains("whose host code is not in the program"));

    sandbox.run(&format!("{WARPLD} host-library --pipeline coverage --cuda $CUDA -o libtools.warpld.so"));
    sandbox.run("nvcc -arch=sm_90 -lineinfo -c main.cu");
    assert!(sandbox.rewrite_file("main.o -o main.o --pipeline coverage").contains("host-code-left-out"));
    sandbox.run("g++ main.o ./libtools.warpld.so -L$CUDA/lib64 -lcudart -o app");
    assert_eq!(sandbox.warpld("run ./app").stderr, "");
    assert!(String::from_utf8_lossy(&sandbox.read("warpld.lcov")).contains("FNDA:7,_Z4markv"));
}
