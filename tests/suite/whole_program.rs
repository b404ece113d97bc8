//! Objects from `nvcc -ewp`, whose code has its offsets built in.

use crate::sandbox::{Sandbox, has_function, says};

const LAUNCHER: &str = "__constant__ int scale[4] = {1, 2, 3, 4};
    __global__ void child(int* p) { extern __shared__ int dynamic[]; *p = dynamic[1] * scale[*p]; }
    extern \"C\" __global__ void parent(int* p) { __shared__ int own[33]; own[*p] = 1; *p = own[2]; child<<<1, 1>>>(p); }";
const RUNTIME: &str = "-L$CUDA/lib -lcudadevrt";

#[test]
fn it_links_with_the_device_runtime() {
    let sandbox = Sandbox::new();
    for (arch, size) in [("sm_80", "size 0x90"), ("sm_90", "size 0x490")] {
        sandbox.compile("whole", &format!("-arch={arch} -ewp -c"), LAUNCHER);
        let cubin = sandbox.agree_and_link(&format!("-arch {arch} whole.o {RUNTIME}"));
        assert!(has_function(&cubin, "__cudaCDP2LaunchDeviceV2") && says(&cubin, ".nv.shared.parent", size));
    }
}

#[test]
fn its_constants_cannot_move() {
    let sandbox = Sandbox::new();
    sandbox.compile("whole", "-arch=sm_90 -ewp -cubin", LAUNCHER);
    let phrases = ["'whole.cubin' was compiled with -ewp", "other constants", "-rdc=true"];
    sandbox.refuse(&format!("-arch sm_90 library.cubin whole.cubin {RUNTIME}"), 255, &phrases);
    sandbox.refuse("-arch sm_90 -r whole.cubin", 255, &["cannot be part of a partial link"]);
}
