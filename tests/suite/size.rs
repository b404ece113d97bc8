//! `warpld size`, and the sums of `--map`.

use serde_json::Value;

use crate::sandbox::{Sandbox, section};

const TABLES: [&str; 5] = ["architectures", "kinds", "libraries", "objects", "symbols"];

/// Requires each table to have every byte, the largest first.
fn size(sandbox: &Sandbox, line: &str) -> Value {
    let run = sandbox.warpld(&format!("size --format json {line}"));
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    for table in TABLES {
        let sizes: Vec<_> =
            report[table].as_array().unwrap().iter().map(|row| row["bytes"].as_u64().unwrap()).collect();
        assert!(
            sizes.iter().sum::<u64>() == report["bytes"] && sizes.iter().rev().is_sorted(),
            "{table}: {report}"
        );
    }
    report
}

#[track_caller]
fn row<'r>(report: &'r Value, table: &str, name: &str) -> &'r Value {
    let found = report[table].as_array().unwrap().iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {}", report[table]))
}

#[test]
fn every_byte_of_a_cubin_and_of_a_program_is_accounted_for() {
    let sandbox = Sandbox::new();
    let targets =
        "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_100,code=[sm_100,compute_100] -lineinfo";
    sandbox.compile(
        "main",
        &format!("{targets} -dc"),
        "__device__ float blend(float); __device__ char table[50000] = {1}, zeros[70000];
        template <int N> __global__ void fill(float* p) { *p = blend(N); }
        int main() { fill<1><<<1, 1>>>(0); fill<2><<<1, 1>>>(0); }",
    );
    sandbox.run(&format!("nvcc {targets} -dc library.cu"));
    sandbox.run("ar rc libblend.a library.o");
    sandbox.link("-arch sm_100 main.o libblend.a --map out.map");

    let (report, image) = (size(&sandbox, "out.cubin --inputs main.o libblend.a"), sandbox.read("out.cubin"));
    let code = [".text._Z5blendf", ".text._Z4fillILi1EEvPf", ".text._Z4fillILi2EEvPf"]
        .map(|name| section(&image, name).size);
    assert_eq!(report["bytes"], image.len());
    assert_eq!(row(&report, "kinds", "machine code")["bytes"], code.iter().sum::<u64>());
    assert!(row(&report, "kinds", "padding")["bytes"].as_u64().unwrap() < 1000);
    assert_eq!(
        (&report["symbols"][0]["name"], &report["objects"][0]["name"]),
        (&"table".into(), &"main.o".into())
    );
    assert_eq!(row(&report, "symbols", "fill<...>")["instances"], 2);
    assert_eq!(row(&report, "zero_filled", "zeros")["bytes"], 70000);
    assert_eq!(
        row(&report, "libraries", "libblend.a")["bytes"],
        row(&report, "objects", "libblend.a:library.o")["bytes"]
    );
    let map = String::from_utf8(sandbox.read("out.map")).unwrap();
    assert!(
        map.contains(&format!(" {:x}        in all", image.len()))
            && map.contains(".nv.capmerc.text._Z5blendf"),
        "{map}"
    );

    sandbox.run(&format!("nvcc {targets} -rdc=true main.o libblend.a -cudart=shared -o program"));
    let (report, program) = (size(&sandbox, "program"), sandbox.read("program"));
    assert_eq!(
        report["stored"],
        section(&program, ".nv_fatbin").size + section(&program, "__nv_relfatbin").size
    );
    for name in ["sm_80", "sm_100", "sm_100, relocatable", "compute_100", "fatbin headers"] {
        row(&report, "architectures", name);
    }
    let with_inputs = size(&sandbox, "program --inputs main.o libblend.a");
    assert_eq!(
        row(&report, "objects", "library.cu")["bytes"],
        row(&with_inputs, "libraries", "libblend.a")["bytes"]
    );
    assert_eq!(size(&sandbox, "libblend.a")["objects"][0]["name"], "libblend.a:library.o");

    let text = sandbox.warpld("size program --top 2").stdout;
    assert!(text.contains("in the file") && text.contains(" more)") && text.contains("--inputs"), "{text}");
}

#[test]
fn a_file_of_another_kind_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("cut.cubin", &sandbox.read("kernel.cubin")[..500]);
    for (file, cause) in
        [("kernel.cu", "it is not a cubin"), ("cut.cubin", "truncated"), ("missing", "No such file")]
    {
        let run = sandbox.warpld(&format!("size {file}"));
        assert!(run.status == Some(1) && run.stderr.contains(file) && run.stderr.contains(cause), "{run:?}");
    }
    assert_eq!(sandbox.warpld("size /bin/sh").stdout, "/bin/sh: no device code\n");
}
