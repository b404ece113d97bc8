//! Stack canaries, and what LTO does to them.

use std::os::unix::fs::PermissionsExt;

use cubin::info::{Attribute, Records};
use warpld_tests::tools;

use crate::sandbox::{Sandbox, section};

const SOURCE: &str = r#"extern "C" __device__ __noinline__ int f(int i) { volatile int a[40]; a[i] = 1; return a[i / 2]; }
    extern "C" __global__ void k(int* p) { *p = f(*p); }
    void launch() { k<<<1, 1>>>(0); }"#;
const PROTECT: &str = "--device-stack-protector=true";

fn traps(sandbox: &Sandbox, cubin: &str) -> Vec<u32> {
    let image = sandbox.read(cubin);
    let file = cubin::elf::File::parse(&image).unwrap();
    let lists = file.sections().filter(|section| file.name(section).unwrap() == b".nv.info.f");
    let records = lists.filter_map(|section| {
        Records::parse(file.contents(&section).unwrap()).unwrap().get(Attribute::STACK_CANARY_TRAP_OFFSETS)
    });
    records.flat_map(|record| record.words()).collect()
}

#[test]
fn trap_offsets_are_kept_moved_and_checked() {
    let sandbox = Sandbox::with_probe();
    sandbox.compile("a", &format!("-arch=sm_90 -rdc=true -cubin {PROTECT}"), SOURCE);
    sandbox.agree_and_link("-arch sm_90 a.cubin");
    let before = traps(&sandbox, "a.cubin");
    sandbox.script("code", "insert:f:0:0:NOP");
    sandbox.link("-arch sm_90 a.cubin --pipeline p.toml");
    assert_eq!(traps(&sandbox, "out.cubin"), [before[0] + 16]);
    assert!(sandbox.code_of("out.cubin", "f")[before[0] as usize / 16 + 1].contains("BPT.TRAP"));

    let mut image = sandbox.read("a.cubin");
    let place = section(&image, ".text.f").offset + u64::from(before[0]);
    image[place as usize] ^= 1;
    sandbox.write("a.cubin", image);
    sandbox.refuse("-arch sm_90 a.cubin", 1, &["'a.cubin'", "stack canary's trap"]);
}

#[test]
fn ptxas_gets_the_options_only_when_they_are_given() {
    let sandbox = Sandbox::new();
    sandbox.compile("a", "-arch=sm_90 -rdc=true -ptx", SOURCE);
    sandbox.run("mkdir -p fake/bin");
    let script = format!(
        "#!/bin/sh\necho \"$@\" >>{}\nexec {} \"$@\"\n",
        sandbox.path("log").display(),
        tools::tool("ptxas").display()
    );
    sandbox.write("fake/bin/ptxas", script);
    std::fs::set_permissions(sandbox.path("fake/bin/ptxas"), PermissionsExt::from_mode(0o755)).unwrap();
    sandbox.run("ln -s $CUDA/bin/nvcc $CUDA/bin/nvlink fake/bin");
    let threshold = "--device-stack-protector-frame-size-threshold=64";
    for (given, passed) in [
        ("", ""),
        ("--device-stack-protector=false", "--device-stack-protector=false "),
        ("--device-stack-protector", "--device-stack-protector=true "),
        (&*format!("--device-stack-protector true {threshold}"), &*format!("{PROTECT} {threshold} ")),
    ] {
        sandbox.write("log", "");
        sandbox.link(&format!("--cuda fake {given} -arch sm_90 a.ptx"));
        let log = String::from_utf8(sandbox.read("log")).unwrap();
        assert!(log.lines().any(|line| line.starts_with(&format!("{passed}-arch=sm_90 -m64 -c /"))), "{log}");
        assert_eq!(traps(&sandbox, "out.cubin").len(), usize::from(passed.contains("true")));
    }
}

#[test]
fn lto_says_what_it_drops() {
    let sandbox = Sandbox::new();
    let said = |flags: &str| {
        sandbox.warpld(&format!("-arch sm_90 --cuda $CUDA -dlto a.o -o out.cubin {flags}")).stderr
    };
    sandbox.compile("a", &format!("-arch=sm_90 -dlto -dc {PROTECT}"), SOURCE);
    for flags in ["", PROTECT, "--force-partial-lto"] {
        assert!(
            said(flags).contains("LTO drops the stack protection that 'a.o' asks for")
                && traps(&sandbox, "out.cubin").is_empty()
        );
    }
    assert_eq!(said(&format!("--force-partial-lto {PROTECT}")), "");
    assert_eq!(traps(&sandbox, "out.cubin").len(), 1);

    sandbox.compile("a", "-arch=sm_90 -dlto -dc -Xptxas -sanitize=memcheck", SOURCE);
    assert!(said("").contains("LTO drops the instrumentation that 'a.o' asks for"));
    assert_eq!(said("-Xptxas=-sanitize=memcheck"), "");
    assert!(sandbox.warpld("disasm out.cubin").stdout.contains("__cuda_sanitizer_memcheck_global"));
}
