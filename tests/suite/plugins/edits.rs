//! What a pass can read and change, and the edits that the host refuses.

use warpld_tests::equivalence::Description;

use crate::sandbox::{SAMPLE, Sandbox, has_function, says, section};

const PROGRAM: &str = "
    .extern .func missing();
    .visible .shared .align 4 .b8 left[8]; .visible .shared .align 4 .b8 right[8];
    .visible .global .u32 old; .visible .global .u32 new; .visible .global .u8 small;
    .visible .func work() { bar.sync 1; ret; }
    .visible .func wrapper() { call work, (); bar.sync 5; ret; }
    .visible .func other(.param .b32 x) { ret; }
    .visible .entry kernel() { call work, (); st.shared.u32 [left], 1; st.shared.u32 [right], 2; st.global.u32 [old], 3; ret; }";
const LINE: &str = "-arch sm_90 program.cubin --pipeline p.toml --verify-each";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_probe();
    sandbox.assemble("program", "sm_90", PROGRAM);
    sandbox
}

fn edited(sandbox: &Sandbox, phase: &str, script: &str) -> Description {
    sandbox.script(phase, script);
    sandbox.link(LINE)
}

#[test]
fn a_pass_reads_the_model() {
    let sandbox = Sandbox::with_probe();
    sandbox.script("layout", "describe:smooth;offset:weights");
    let said = sandbox.said("--pipeline p.toml");
    let size = section(&sandbox.read("out.cubin"), ".text.smooth").size;
    assert!(
        said[0].starts_with(&format!(
            "first: smooth in kernel.cubin for sm_90: {size} bytes, calls [\"_Z5blendf\"], uses {{"
        )),
        "{said:?}"
    );
    assert!(said[0].contains("tile") && said[0].ends_with("barriers Some(1)"), "{said:?}");
    assert_eq!(said[1], "first: weights at 0");
}

#[test]
fn a_wrapper_gets_the_calls_and_still_reaches_the_original() {
    let cubin = edited(&sandbox(), "resolve", "wrap:work:wrapper;redirect:old:new");
    assert!(says(&cubin, ".rela.text.kernel", " wrapper ") && !says(&cubin, ".rela.text.kernel", " work "));
    assert!(
        says(&cubin, ".rela.text.wrapper", " work ") && says(&cubin, ".nv.callgraph", "Calls kernel wrapper")
    );
    assert!(says(&cubin, ".nv.info.kernel", "NUM_BARRIERS Byte(6)"), "the kernel answers for the wrapper");
    assert!(says(&cubin, ".rela.text.kernel", " new ") && !says(&cubin, ".rela.text.kernel", " old "));
}

#[test]
fn a_redirected_name_needs_no_definition() {
    let sandbox = sandbox();
    sandbox.assemble(
        "caller",
        "sm_90",
        ".extern .func missing(); .visible .entry second() { call missing, (); ret; }",
    );
    sandbox.script("resolve", "redirect:missing:work");
    assert!(says(&sandbox.link(&format!("{LINE} caller.cubin")), ".rela.text.second", " work "));
}

#[test]
fn added_inputs_are_not_registered_and_leave_the_hosts_lists_in_force() {
    let sandbox = Sandbox::with_probe();
    let host = "extern \"C\" __device__ int hook(); __global__ void launched(int* p) { *p = hook(); } __global__ void orphan() {}
                void host() { launched<<<1, 1>>>(nullptr); }";
    sandbox.compile("host", "-arch=sm_90 -dc", host);
    sandbox.compile(
        "hook",
        "-arch=sm_90 -rdc=true -cubin",
        "extern \"C\" __device__ int table[4]; extern \"C\" __device__ int hook() { return table[1]; }",
    );
    sandbox.script("load", "input:hook.cubin;data:table:1;data:limits:3;section:.acme.tables");
    let cubin =
        sandbox.link("-arch sm_90 host.o --pipeline p.toml --register-link-binaries ids.c --verify-each");
    assert!(has_function(&cubin, "hook") && !has_function(&cubin, "_Z6orphanv"));
    assert!(sandbox.read("ids.c").starts_with(b"#define NUM_PRELINKED_OBJECTS 1\n"));
    for part in [".nv.global.init", ".nv.constant3"] {
        assert!(says(&cubin, part, "000000 68656c6c6f0000000000000000000000"), "{part}");
    }
    assert!(says(&cubin, ".acme.tables", "76656e646f72"));
    sandbox.run("cuobjdump -elf -sass out.cubin");
}

#[test]
fn an_added_input_can_bring_in_the_device_runtime() {
    let sandbox = Sandbox::with_probe();
    sandbox.compile(
        "needy",
        "-arch=sm_90 -rdc=true -cubin",
        "__global__ void ask(int* p) { cudaGetDevice(p); }",
    );
    sandbox.script("load", "input:needy.cubin");
    sandbox
        .link(&format!("{SAMPLE} --pipeline p.toml -L$CUDA/lib -lcudadevrt --register-link-binaries ids.c"));
    assert!(String::from_utf8(sandbox.read("ids.c")).unwrap().contains("cuda_device_runtime"));
}

#[test]
fn roots_attributes_order_and_shared_offsets_reach_the_output() {
    let sandbox = sandbox();
    assert!(!has_function(&edited(&sandbox, "resolve", "root:old"), "other"));
    assert!(has_function(&edited(&sandbox, "load", "root:other"), "other"));
    assert!(says(
        &edited(&sandbox, "prune", "attribute:work:76:9"),
        ".nv.info.kernel",
        "NUM_BARRIERS Byte(9)"
    ));
    for order in [["work", "kernel"], ["kernel", "work"]] {
        edited(&sandbox, "prune", &format!("order:{}", order[0]));
        let [first, second] =
            order.map(|name| section(&sandbox.read("out.cubin"), &format!(".text.{name}")).offset);
        assert!(first < second);
    }
    let cubin = edited(&sandbox, "resources", "shared:left:0;shared:right:4096");
    assert!(says(&cubin, ".nv.shared.kernel", &format!("size {:#x}", 1024 + 4096 + 8)));
    assert!(sandbox.run("cuobjdump -sass out.cubin").contains("0x1000"));
}

#[test]
fn function_passes_edit_instructions_on_any_number_of_threads() {
    let sandbox = Sandbox::with_probe();
    let functions: String =
        (0..300).map(|index| format!(".visible .entry k{index}() {{ bar.sync 0; ret; }}")).collect();
    sandbox.assemble("many", "sm_90", &functions);
    let link = |flags: &str| {
        sandbox.link(&format!("{SAMPLE} many.cubin {flags}"));
        sandbox.read("out.cubin")
    };
    let (mut expected, edited) = (link(""), link("--load-plugin probe.so --pass wait --threads 1"));
    for name in
        ["smooth".into(), "_Z5blendf".into()].into_iter().chain((0..300).map(|index| format!("k{index}")))
    {
        let code = section(&expected, &format!(".text.{name}"));
        expected[code.offset as usize..][..code.size as usize]
            .chunks_mut(16)
            .for_each(|word| word[116 / 8] |= 1 << (116 % 8));
    }
    assert!(edited == expected && edited == link("--load-plugin probe.so --pass wait --threads 8"));
}

#[test]
fn invalid_edits_are_refused_in_the_name_of_the_pass() {
    let sandbox = sandbox();
    sandbox.write("empty.o", "");
    let relocated = cubin::elf::File::parse(&sandbox.read("program.cubin"))
        .unwrap()
        .relocations(&section(&sandbox.read("program.cubin"), ".rela.text.kernel"))
        .unwrap()
        .next()
        .unwrap()
        .offset
        / 16;
    let edits = [
        ("resolve", "root:99999", "it named symbol 99999"),
        ("prune", "root:other", "add_root is too early or too late at the pruned stage"),
        ("load", "input:gone.o", "Could not open input file 'gone.o'"),
        ("load", "input:empty.o", "'empty.o' has no relocatable device code"),
        ("load", "data:tile:2", "must be in the global or the constant space"),
        ("load", "section:.nv.info", "means something to the driver"),
        ("resolve", "redirect:work:other", "their prototypes differ"),
        ("resolve", "redirect:work:old", "they must be two functions"),
        ("resolve", "redirect:old:small", "the replacement is smaller"),
        ("resolve", "redirect:old:new;redirect:old:new", "redirected twice"),
        ("prune", "attribute:work:47:1", "attribute 0x2f is the linker's to set"),
        ("prune", "attribute:work:76:300", "does not fit format"),
        ("prune", "order:other", "'other' is not live"),
        ("resources", "shared:left:0;shared:right:4", "overlap in the shared memory of 'kernel'"),
        ("resources", "shared:left:102", "is not aligned to 4"),
        ("resources", "shared:old:0", "'old' is not a shared variable"),
        ("code", "zero:kernel:5000", "'kernel' has no instruction 5000"),
        ("code", &format!("zero:kernel:{relocated}"), "is relocated, so only its control bits may change"),
    ];
    for (phase, script, cause) in edits {
        sandbox.script(phase, script);
        sandbox.refuse(LINE, 1, &["Refused an edit by the pass 'first' of plugin 'probe.so'", cause]);
    }
}

#[test]
fn policy_reaches_the_capsule_and_a_code_edit_drops_it() {
    let sandbox = Sandbox::with_probe();
    sandbox.run("nvcc -arch=sm_100 -rdc=true -cubin kernel.cu library.cu");
    let line = "-arch sm_100 kernel.cubin library.cubin";
    sandbox.script("resolve", "redirect:_Z5blendf:_Z12never_calledf;attribute:smooth:76:5");
    let cubin = sandbox.link(&format!("{line} --pipeline p.toml"));
    assert!(
        says(&cubin, ".nv.merc.rela.text.smooth", "_Z12never_calledf")
            && !says(&cubin, ".nv.merc.symtab", "_Z5blendf")
    );
    assert!(says(&cubin, ".nv.merc.nv.info.smooth", "NUM_BARRIERS Byte(5)"));

    let edit = format!("{line} --load-plugin probe.so --pass wait");
    let run = sandbox.warpld(&format!("{edit} -o warned.cubin"));
    assert!(
        run.stderr.contains("Output is limited to run on SM Arch '100' only due to a pass's edit"),
        "{run:?}"
    );
    assert!(!sandbox.link(&format!("{edit} --binary-kind=sass")).contains_key(".nv.merc.symtab"));
    assert!(sandbox.read("warned.cubin") == sandbox.read("out.cubin"));
}
