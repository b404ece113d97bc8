//! Every kind of input, and the choice among a fatbin's entries.

use crate::sandbox::{SAMPLE, Sandbox, has_function, says};

const HOST_CODE: &str =
    "__global__ void launched() {} __global__ void orphan() {} void host() { launched<<<1, 1>>>(); }";

#[test]
fn the_sample_links_as_nvlink_links_it() {
    let cubin = Sandbox::new().agree_and_link(SAMPLE);
    assert!(has_function(&cubin, "_Z5blendf") && !has_function(&cubin, "_Z12never_calledf"));
}

#[test]
fn fatbins_may_be_plain_or_compressed() {
    let sandbox = Sandbox::new();
    for mode in ["none", "speed", "size"] {
        sandbox.run(&format!(
            "nvcc -arch=sm_90 -dc --compress-mode={mode} -Xfatbin -compress-all library.cu -o {mode}.o"
        ));
        sandbox.agree_and_link(&format!("-arch sm_90 kernel.cubin {mode}.o"));
    }
    sandbox.run("nvcc -arch=sm_90 -rdc=true -fatbin library.cu");
    sandbox.agree_and_link("-arch sm_90 kernel.cubin library.fatbin");
}

#[test]
fn the_best_entry_of_a_fatbin_is_linked() {
    let sandbox = Sandbox::new();
    let targets = [
        "75,code=compute_75",
        "80,code=sm_80",
        "86,code=compute_86",
        "89,code=sm_89",
        "89,code=compute_89",
        "90,code=sm_90",
        "90a,code=sm_90a",
    ];
    let source = "#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n__device__ int specific = 1;\n#endif\n\
                  #ifndef __CUDA_ARCH__\n#define __CUDA_ARCH__ 0\n#endif\n__device__ int arch = __CUDA_ARCH__;";
    sandbox.compile(
        "many",
        &format!(
            "-rdc=true -fatbin{}",
            targets.map(|target| format!(" -gencode=arch=compute_{target}")).concat()
        ),
        source,
    );
    for (target, chosen) in
        [("75", 750_u32), ("80", 800), ("86", 860), ("87", 860), ("89", 890), ("90", 900), ("90a", 900)]
    {
        let cubin = sandbox.agree_and_link(&format!("-arch sm_{target} many.fatbin"));
        assert!(says(&cubin, ".nv.global.init", &format!("{:08x}", chosen.swap_bytes())), "sm_{target}");
        assert_eq!(says(&cubin, ".symtab", "specific"), chosen == 900);
    }
}

#[test]
fn ptx_keeps_the_options_that_it_was_built_with() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_80 -dc -lineinfo library.cu");
    assert!(sandbox.agree_and_link("-arch sm_90 kernel.cubin library.o").contains_key(".debug_line"));
}

#[test]
fn archives_of_every_kind_are_linked_whole() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_90 -dc library.cu");
    sandbox.compile("unreferenced", "-arch=sm_90 -dc", "__device__ int unreferenced;");
    sandbox.run("mkdir lib");
    for (name, flags) in [("indexed", "rcs"), ("bare", "rcS")] {
        sandbox.run(&format!("ar {flags} lib/lib{name}.a library.o unreferenced.o"));
        let cubin = sandbox.agree_and_link(&format!("-arch sm_90 -l{name} -Lnowhere,lib kernel.cubin"));
        assert!(says(&cubin, ".symtab", "unreferenced"));
    }
    sandbox.run("ar rcsT libthin.a library.o unreferenced.o");
    sandbox.run("ar rcsT lib/libthin.a library.o unreferenced.o");
    // nvlink finds a thin archive's members only if it lies in the working folder.
    assert_eq!(
        sandbox.agree_and_link("-arch sm_90 kernel.cubin libthin.a"),
        sandbox.link("-arch sm_90 kernel.cubin lib/libthin.a")
    );
    sandbox.agree_and_link("-arch sm_90 kernel.cubin lib/libbare.a lib/libbare.a -Llib -lbare");
    assert!(
        sandbox
            .agree("-arch sm_90 kernel.cubin library.o lib/libbare.a")
            .warpld
            .run
            .stderr
            .contains("'lib/libbare.a:library.o'")
    );
}

#[test]
fn inputs_without_device_code_are_tolerated() {
    let sandbox = Sandbox::new();
    sandbox.compile("host", "-arch=sm_90 -dc", HOST_CODE);
    sandbox.write("plain.c", "int plain;");
    sandbox.write("libscript.a", "/* A linker script, as glibc has in libm.a. */ GROUP ( libother.a )\n");
    sandbox.write("libempty.a", "!<arch>\n");
    for line in [
        "gcc -c plain.c",
        "gcc -shared plain.o -o libplain.so",
        "ar rcs libplain.a plain.o",
        "nvcc -arch=sm_90 -c library.cu -o whole.o",
    ] {
        sandbox.run(line);
    }
    // Host code that keeps no list of its kernels might launch any.
    let inputs = [
        ("plain.o", true),
        ("libplain.a", true),
        ("whole.o", true),
        ("libplain.so", false),
        ("-lmissing", false),
        ("libscript.a libempty.a", false),
    ];
    for (input, keeps_all) in inputs {
        let cubin = sandbox.agree_and_link(&format!("-arch sm_90 host.o {input}"));
        assert_eq!(has_function(&cubin, "_Z6orphanv"), keeps_all, "{input}");
    }
    sandbox.agree_and_link("-arch sm_90 plain.o");
    assert!(has_function(&sandbox.agree_and_link("-arch sm_90 host.o -ignore-host-info"), "_Z6orphanv"));
    assert!(!has_function(&sandbox.agree_and_link("-arch sm_90 host.o -variables-used x"), "_Z8launchedv"));

    let hints = [
        "-lmissing was skipped",
        "'libplain.so' was skipped",
        "'whole.o' was skipped: it was built without -rdc",
    ];
    sandbox.refuse("-arch sm_90 kernel.cubin libplain.so whole.o -lmissing", 255, &hints);
}

#[test]
fn an_object_for_another_architecture_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_90 -dc library.cu");
    let run = sandbox.agree("-arch sm_80 library.o").warpld.run;
    assert!(
        run.stderr.contains("it holds sm_90, compute_90")
            || run.stderr.contains("it holds compute_90, sm_90"),
        "{run:?}"
    );
    sandbox.link("-arch sm_80 library.o -suppress-arch-warning");
}

#[test]
fn the_device_runtime_is_linked_only_when_needed() {
    let sandbox = Sandbox::new();
    let has_runtime =
        |line: &str| sandbox.agree(line).warpld.registration.unwrap().contains("cuda_device_runtime");
    sandbox.run("nvcc -arch=sm_90 -dc library.cu");
    sandbox.run("ar rcs liblate.a library.o");
    assert!(!has_runtime(&format!("{SAMPLE} -L$CUDA/lib -lcudadevrt")));
    assert!(has_runtime("-arch sm_90 kernel.cubin -L. -L$CUDA/lib -lcudadevrt -llate"));
}

#[test]
fn ptx_is_compiled_by_the_toolkit_that_the_user_has() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_90 -rdc=true -ptx library.cu");
    let line = "-arch sm_90 kernel.cubin library.ptx";
    sandbox.refuse(line, 1, &["Could not find a CUDA toolkit", "CUDA_HOME", "library.ptx"]);
    sandbox.refuse(&format!("{line} --cuda ."), 1, &["'.' is not a CUDA toolkit"]);
    sandbox.link(&format!("{line} --cuda $CUDA"));
    sandbox.link(&format!("{line} -L$CUDA/lib64/stubs"));
    let root = warpld_tests::tools::toolkit();
    for (variable, value) in [("CUDA_HOME", root), ("CUDA_PATH", root), ("PATH", &root.join("bin"))] {
        warpld_tests::tools::succeed(sandbox.command(&format!("{line} -o out.cubin")).env(variable, value));
    }
    sandbox.write("bad.ptx", ".version 8.0\n.target sm_90\nnonsense");
    sandbox.refuse(
        "-arch sm_90 bad.ptx --cuda $CUDA",
        1,
        &["Could not compile the PTX in 'bad.ptx'", "bad.ptx, line 3"],
    );
}

#[test]
fn a_call_to_an_alias_goes_to_its_function() {
    let sandbox = Sandbox::new();
    sandbox.assemble(
        "callee",
        "sm_80",
        ".visible .func original() { bar.sync 2; ret; } .visible .func other(); .alias other, original;",
    );
    sandbox.assemble(
        "caller",
        "sm_80",
        ".extern .func other(); .visible .entry kernel() { call other, (); ret; }",
    );
    assert!(says(
        &sandbox.agree_and_link("-arch sm_80 callee.cubin caller.cubin"),
        ".rel.text.kernel",
        " original "
    ));
}
