//! `--resource-report`, `--map` and `--why-live`.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn program() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile("app", "-arch=sm_90 -dc",
        "__constant__ int first[3], second[5]; __shared__ int tile[10];
        __device__ __noinline__ int roomy(int i) { volatile int a[50]; a[i] = second[i]; return a[first[i]]; }
        __device__ __noinline__ int waits(int i) { tile[i] = i; asm volatile(\"bar.sync 3;\"); return roomy(tile[2]) + 1; }
        __device__ int unused(int i) { return i; }
        __global__ void launched(int* p) { *p = waits(*p); } __global__ void forgotten() {}
        void host() { launched<<<1, 1>>>(0); }");
    sandbox
}

#[test]
fn the_resource_report_agrees_with_nvlink_and_names_who_sets_each_maximum() {
    let sandbox = program();
    sandbox.link("-arch sm_90 app.o --resource-report r.json");
    let report: Value = serde_json::from_slice(&sandbox.read("r.json")).unwrap();
    let kernel = &report["kernels"][0];
    let [registers, barriers, stack, shared] =
        ["registers", "barriers", "stack", "shared"].map(|key| kernel[key].as_u64().unwrap());
    let (smem, parameters) = (shared + kernel["shared_reserved"].as_u64().unwrap(), &kernel["constant"]["0"]);
    let theirs = sandbox.agree("-arch sm_90 app.o -v").nvlink.run.stderr;
    assert!(theirs.contains(&format!("used {registers} registers, used {barriers} barriers, {stack} stack, {smem} bytes smem, {parameters} bytes cmem[0]")), "{theirs}{kernel}");
    let fields = ["demangled", "barriers_set_by", "stack_set_by", "shared"].map(|key| &kernel[key]);
    assert_eq!(json!(fields), json!(["launched(int*)", "_Z5waitsi", "_Z5roomyi", 40]));
    assert_eq!((&report["constant"]["3"], report["functions"].as_array().unwrap().len()), (&json!(32), 2));
}

#[test]
fn the_map_has_the_cubins_offsets_and_is_written_when_a_limit_is_passed() {
    let sandbox = program();
    sandbox.link("-arch sm_90 app.o --map out.map");
    let map = String::from_utf8(sandbox.read("out.map")).unwrap();
    let symbols = sandbox.run("readelf -sW out.cubin");
    for name in ["first", "second"] {
        let offset = |text: &str, column| {
            let line = text.lines().find(|line| line.ends_with(name)).unwrap();
            u64::from_str_radix(line.split_whitespace().nth(column).unwrap(), 16).unwrap()
        };
        assert_eq!(offset(&map, 0), offset(&symbols, 1));
    }
    let (kept, removed) = map.split_once("Removed functions").unwrap();
    assert!(
        kept.contains("app.o  tile") && removed.contains("unused(int)") && removed.contains("forgotten()"),
        "{map}"
    );

    sandbox.assemble("huge", "sm_90", ".visible .const .b8 sines[65530];");
    assert_eq!(sandbox.hear("-arch sm_90 app.o huge.cubin --map failed.map").0, 255);
    assert!(String::from_utf8(sandbox.read("failed.map")).unwrap().contains("huge.cubin  sines"));
}

#[test]
fn why_live_gives_the_chain_and_the_reason_for_its_root() {
    let sandbox = program();
    for name in ["roomy", "roomy(int)", "_Z5roomyi"] {
        sandbox.expect(
            &format!("-arch sm_90 app.o --why-live {name}"),
            &["is live", "launched(int*) -> waits(int) -> roomy(int)", "host code names"],
        );
    }
    sandbox.expect("-arch sm_90 app.o --why-live forgotten", &["is removed", "host code does not name it"]);
    sandbox.expect("-arch sm_90 app.o --why-live unused -g", &["is live", "keep all code"]);
    sandbox.expect(
        "-arch sm_90 app.o --why-live forgotten -kernels-used forg",
        &["is live", "matches --kernels-used"],
    );
}

#[test]
fn why_live_takes_loose_names_and_names_the_input_to_blame() {
    let sandbox = program();
    sandbox.compile(
        "more",
        "-arch=sm_90 -dc",
        "namespace deep { template <int N> __device__ __noinline__ int term(int i) { return i * N; } }
        __device__ int unused(int); __device__ int (*pointer)(int) = deep::term<1>;
        __device__ void* never() { return (void*)unused; } __device__ int direct(int i) { return deep::term<2>(i); }",
    );
    let ask = |name: &str, phrases: &[&str]| {
        sandbox.expect(&format!("-arch sm_90 app.o more.o --why-live {name}"), phrases)
    };
    for name in ["term", "deep::term", "te*m", "deep::*", "erm"] {
        ask(name, &["deep::term<2>(int) in 'more.o' is removed", "deep::term<1>(int) in 'more.o' is live"]);
    }
    ask("term<1>", &["its address is taken in the value of pointer in 'more.o'"]);
    ask("unused", &["though only in code that is removed", "never()", "'more.o'"]);
    ask("deep::trem", &["did you mean 'deep::term'?"]);
    ask("forgotten library.cubin", &["is live", "all kernels stay since 'library.cubin' does not say"]);
}
