//! What lets people switch without faith: `diff`, `identify` and `--nvlink`.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};
use warpld_tests::tools;

use crate::sandbox::{SAMPLE, Sandbox, WARPLD};

const MAIN: &str = "extern \"C\" __global__ void smooth(float*); int main() { smooth<<<1, 32>>>(nullptr); }";
const GREEDY: &str =
    "__device__ float blend(float x) { __shared__ float s[9]; s[threadIdx.y] = x; return s[2]; }";

impl Sandbox {
    /// Makes `fake` a toolkit whose nvlink is this script.
    pub fn fake_nvlink(&self, script: &str) {
        std::fs::create_dir_all(self.path("fake/bin")).unwrap();
        let _ = symlink(tools::tool("ptxas"), self.path("fake/bin/ptxas"));
        self.write("fake/bin/nvlink", format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(self.path("fake/bin/nvlink"), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Writes `unknown.cubin`, which nvlink links and warpld refuses as unsupported.
    pub fn write_unsupported(&self) {
        let mut image = self.read("library.cubin");
        let file = cubin::elf::File::parse(&image).unwrap();
        let index =
            file.sections().position(|section| file.name(&section).unwrap() == b".debug_frame").unwrap();
        let table = u64::from_le_bytes(image[0x28..0x30].try_into().unwrap()) as usize;
        image[table + 64 * index + 4..][..4].copy_from_slice(&0x7000_0077_u32.to_le_bytes());
        self.write("unknown.cubin", image);
    }
}

#[test]
fn diff_tells_equivalent_cubins_from_others_kernel_by_kernel() {
    let sandbox = Sandbox::new();
    sandbox.agree(SAMPLE);
    let same = sandbox.warpld("diff by-nvlink.cubin by-warpld.cubin");
    assert_eq!((same.status, &same.stdout[..]), (Some(0), "equivalent\n"));

    sandbox.compile("greedy", "-arch=sm_90 -rdc=true -cubin", GREEDY);
    sandbox.link("-arch sm_90 kernel.cubin greedy.cubin");
    let text = sandbox.warpld("diff by-nvlink.cubin out.cubin");
    assert!(text.status == Some(1) && text.stdout.contains("kernel smooth: registers"), "{text:?}");
    let report: Value =
        serde_json::from_str(&sandbox.warpld("diff by-nvlink.cubin out.cubin --format json").stdout).unwrap();
    let kernel = &report["cubins"][0]["kernels"][0];
    assert_eq!((&report["equivalent"], &kernel["name"]), (&json!(false), &json!("smooth")));
    assert_eq!((&kernel["a"]["shared"], &kernel["b"]["shared"]), (&json!(1152), &json!(1188)));

    for unreadable in ["absent.cubin", "kernel.cu"] {
        let run = sandbox.warpld(&format!("diff out.cubin {unreadable}"));
        assert!(run.status == Some(2) && run.stderr.contains(unreadable), "{run:?}");
    }
}

#[test]
fn diff_and_identify_look_inside_programs_however_they_were_built() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{WARPLD} overlay toolkit --cuda $CUDA"));
    sandbox.write("main.cu", MAIN);
    for flags in ["-G", "-dlto", "-Xfatbin -compress-all"] {
        sandbox.run(&format!("nvcc -arch=sm_90 {flags} -dc main.cu kernel.cu library.cu"));
        for (nvcc, program) in
            [("nvcc", "stock"), (&*sandbox.path("toolkit/bin/nvcc").to_string_lossy(), "ours")]
        {
            sandbox.run(&format!("{nvcc} -arch=sm_90 {flags} main.o kernel.o library.o -o {program}"));
        }
        let [stock, ours] = ["stock", "ours"].map(|program| sandbox.warpld(&format!("identify {program}")));
        assert_eq!((stock.status, ours.status), (Some(1), Some(0)), "{flags}: {stock:?} {ours:?}");
        assert!(ours.stdout.contains("ours: sm_90: warpld "), "{ours:?}");
        assert_eq!(sandbox.warpld("diff stock ours").stdout, "equivalent\n", "{flags}");
    }
}

#[test]
fn identify_knows_the_format_of_cuda_12() {
    let sandbox = Sandbox::of_release("12.9-ptxas");
    sandbox.assemble("old", "sm_80", ".visible .entry idle() { ret; }");
    sandbox.link("-arch sm_80 old.cubin");
    assert_eq!(sandbox.warpld("identify out.cubin").status, Some(0));
}

#[test]
fn compare_writes_nvlinks_output_and_is_silent_if_both_agree() {
    let sandbox = Sandbox::new();
    sandbox.link(&format!(
        "{SAMPLE} --cuda $CUDA --nvlink=compare --register-link-binaries ids.c --map out.map"
    ));
    assert!(sandbox.warpld("identify out.cubin").stdout.contains("nvlink"));
    assert!(sandbox.path("ids.c").exists() && sandbox.path("out.map").exists());
    sandbox.refuse("-arch sm_90 kernel.cubin --cuda $CUDA --nvlink=compare", 255, &["blend(float) is used"]);
}

#[test]
fn compare_warns_of_each_difference() {
    let sandbox = Sandbox::new();
    sandbox.compile("greedy", "-arch=sm_90 -rdc=true -cubin", GREEDY);
    sandbox.fake_nvlink(&format!("exec {} \"$@\" greedy.cubin", tools::tool("nvlink").display()));
    sandbox.assemble("weak", "sm_90", ".weak .func (.param .b32 r) _Z5blendf(.param .b32 x) { ret; }");
    let line = "-arch sm_90 kernel.cubin weak.cubin --cuda fake --nvlink=compare";
    sandbox.link_and_hear(line, &["nvlink and warpld differ in kernel smooth", "shared memory"]);
    sandbox.refuse(&format!("{line} -Werror"), 255, &["nvlink and warpld differ"]);
}

#[test]
fn fallback_hands_over_only_what_is_unsupported() {
    let sandbox = Sandbox::new();
    sandbox.write_unsupported();
    let line = "-arch sm_90 kernel.cubin unknown.cubin --cuda $CUDA";
    sandbox.refuse(line, 1, &["does not know how to link", "--nvlink=fallback"]);
    sandbox.link_and_hear(&format!("{line} --nvlink=fallback"), &["nvlink does this link"]);
    sandbox.refuse(&format!("{line} --nvlink=fallback --pass shared-pack"), 1, &["does not apply"]);
}

#[test]
fn nvlink_runs_for_no_other_link() {
    let sandbox = Sandbox::new();
    sandbox.fake_nvlink(": >ran");
    sandbox.write_unsupported();
    sandbox.link(&format!("{SAMPLE} --cuda fake --nvlink=fallback"));
    sandbox.refuse("-arch sm_90 kernel.cubin --cuda fake --nvlink=fallback", 255, &["Undefined reference"]);
    sandbox.refuse("-arch sm_90 kernel.cubin unknown.cubin --cuda fake", 1, &["does not know"]);
    assert!(!sandbox.path("ran").exists());
}
