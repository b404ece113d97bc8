//! What a kernel takes over from callees and copies in other files, with each toolkit.

use warpld_tests::random;
use warpld_tests::tools::NEWEST;

use crate::sandbox::{Sandbox, says, section};

const CALLERS: &str = ".extern .func callee(); .visible .func between() { call callee; bar.sync 0; ret; }
    .visible .entry kernel() .maxnreg 128 { call between; ret; } .visible .entry bystander() { ret; }";
const ONE_CTA: &str = "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [pad], 32;";
const TWO_CTAS: &str = "tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [pad], 32;";

/// A function whose `code` may use what `features.txt` lists.
fn function(heading: &str, code: &str) -> String {
    format!(
        "{heading} {{ .reg .b32 %x, %t, %u; .reg .b64 %out, %a; .reg .f32 %f<4>; .shared .align 128 .b8 pad[256];
        mov.u32 %x, %clock; mov.u32 %t, %x; mov.u64 %out, %clock64; {{ {code} }}
        st.volatile.global.b32 [%out], %x; ret; }}"
    )
}

fn assemble(sandbox: &Sandbox, name: &str, target: &str, flags: &str, body: &str) {
    let (version, arch) = (random::ptx_version(sandbox.release()), target.split(',').next().unwrap());
    sandbox.write("any.ptx", format!(".version {version}\n.target {target}\n.address_size 64\n{body}"));
    sandbox.run(&format!("ptxas -c {flags} -arch {arch} any.ptx -o {name}.cubin"));
}

#[test]
fn a_kernel_inherits_each_attribute_as_with_nvlink() {
    for (release, arch) in [("13.0", "sm_90a"), ("13.0", "sm_100a"), (NEWEST, "sm_90a"), (NEWEST, "sm_100a")]
    {
        let sandbox = Sandbox::of_release(release);
        assemble(&sandbox, "callers", arch, "", CALLERS);
        for (name, code) in random::features(arch, release) {
            assemble(&sandbox, name, arch, "", &function(".visible .func callee()", code));
            sandbox.agree_and_link(&format!("-arch {arch} callers.cubin {name}.cubin"));
        }
    }
}

#[test]
fn a_kernel_cannot_reach_both_sizes_of_cta_group() {
    let sandbox = Sandbox::new();
    let kernel = ".extern .func one(); .extern .func two(); .visible .entry fine() { call one; ret; }
        .visible .entry mixed() { call one; call two; ret; }";
    sandbox.assemble("mixed", "sm_100a", kernel);
    sandbox.assemble("one", "sm_100a", &function(".visible .func one()", ONE_CTA));
    sandbox.assemble("two", "sm_100a", &function(".visible .func two()", TWO_CTAS));
    let said = sandbox.agree("-arch sm_100a mixed.cubin one.cubin two.cubin").warpld.run.stderr;
    assert!(
        said.contains("two in 'two.cubin' uses .cta_group::2") && !said.contains("'fine' uses"),
        "{said}"
    );
}

#[test]
fn an_unknown_attribute_of_a_callee_stays_and_draws_a_warning() {
    let sandbox = Sandbox::new();
    let mut image = sandbox.read("library.cubin");
    let first_attribute = section(&image, ".nv.info._Z5blendf").offset as usize + 1;
    image[first_attribute] = 0xee;
    sandbox.write("library.cubin", image);
    let cubin =
        sandbox.link_and_hear(crate::sandbox::SAMPLE, &["'library.cubin' has the unknown attribute 0xee"]);
    assert!(says(&cubin, ".nv.info._Z5blendf", "0xee"));
}

#[test]
fn dynamic_shared_memory_gets_its_alignment_from_cuda_13_4() {
    let user = "mov.u64 %a, dynamic; st.shared.u8 [%a], %x; st.shared.u8 [pad+1], %x;";
    for (release, size) in [("13.0", "size 0x100"), (NEWEST, "size 0x400")] {
        let sandbox = Sandbox::of_release(release);
        let callee = function(".visible .func callee()", user);
        assemble(&sandbox, "callers", "sm_80", "", CALLERS);
        assemble(
            &sandbox,
            "user",
            "sm_80",
            "",
            &format!(".extern .shared .align 1024 .b8 dynamic[]; {callee}"),
        );
        assert!(says(
            &sandbox.agree_and_link("-arch sm_80 callers.cubin user.cubin"),
            ".nv.shared.kernel",
            size
        ));
    }
}

#[test]
fn the_strictest_declaration_of_dynamic_memory_counts() {
    let sandbox = Sandbox::of_release(NEWEST);
    let user = "mov.u64 %a, dynamic; st.shared.u8 [%a], %x; st.shared.u8 [pad+1], %x;";
    for (name, align) in [("lax", 4), ("strict", 1024)] {
        let kernel = function(&format!(".visible .entry {name}()"), user);
        assemble(
            &sandbox,
            name,
            "sm_80",
            "",
            &format!(".extern .shared .align {align} .b8 dynamic[]; {kernel}"),
        );
    }
    assert!(says(&sandbox.link("-arch sm_80 lax.cubin strict.cubin"), ".nv.shared.strict", "size 0x400"));
}

#[test]
fn for_a_debugger_a_name_of_dynamic_memory_has_one_address() {
    let sandbox = Sandbox::new();
    let kernel = |name: &str, size: u32| {
        let code = format!(
            ".shared .b8 own[{size}]; st.volatile.shared.u8 [own], %x; st.volatile.shared.u8 [dynamic], %x;"
        );
        function(&format!(".visible .entry {name}()"), &code)
    };
    let body = format!(".extern .shared .b8 dynamic[]; {} {}", kernel("small", 4), kernel("large", 100));
    sandbox.assemble("both", "sm_80", &body);
    assert!(says(&sandbox.agree_and_link("-arch sm_80 both.cubin"), ".nv.shared.small", "size 0x110"));
    assert!(says(&sandbox.agree_and_link("-arch sm_80 both.cubin -g"), ".nv.shared.small", "size 0x170"));
}

#[test]
fn weak_copies_of_a_kernel_must_take_the_same_parameters() {
    for arch in ["sm_80", "sm_100"] {
        let sandbox = Sandbox::new();
        sandbox.assemble("narrow", arch, ".weak .entry _Z4step4Cell(.param .b8 cell[4]) { ret; }");
        sandbox.assemble("wide", arch, ".weak .entry _Z4step4Cell(.param .b8 cell[24]) { ret; }");
        sandbox.assemble("strong", arch, ".visible .entry _Z4step4Cell(.param .b8 cell[24]) { ret; }");
        let phrases = [
            "Duplicate weak parameter bank",
            "step(Cell)",
            "'narrow.cubin'",
            "20 more bytes",
            "'wide.cubin'",
        ];
        sandbox.refuse(&format!("-arch {arch} narrow.cubin wide.cubin"), 1, &phrases);
        sandbox.agree_and_link(&format!("-arch {arch} narrow.cubin strong.cubin"));
        sandbox.agree_and_link(&format!("-arch {arch} strong.cubin narrow.cubin"));
    }
}

#[test]
fn an_undefined_function_has_the_binding_of_its_first_mention() {
    let sandbox = Sandbox::new();
    for binding in ["weak", "extern"] {
        let call = ".param .b64 p; st.param.b64 [p], 0; call free, (p); ret;";
        let body =
            format!(".{binding} .func free(.param .b64 p); .visible .entry of_{binding}() {{ {call} }}");
        sandbox.assemble(binding, "sm_90", &body);
    }
    assert!(says(&sandbox.agree_and_link("-arch sm_90 weak.cubin extern.cubin"), ".symtab", "free WEAK"));
    assert!(says(&sandbox.agree_and_link("-arch sm_90 extern.cubin weak.cubin"), ".symtab", "free GLOBAL"));
}

#[test]
fn samplers_are_read_from_their_slots_wherever_the_link_puts_those() {
    let sandbox = Sandbox::of_release(NEWEST);
    let read = "tex.1d.v4.f32.s32 {%f0, %f1, %f2, %f3}, [image, sampler, {%x}]; mov.b32 %x, %f0;
        sust.b.1d.b32.trap [canvas, {%x}], {%x};";
    let images = ".visible .global .surfref canvas; .visible .global .texref image; .visible .global .samplerref sampler;";
    for (arch, flags) in [("sm_80", ""), ("sm_100", ""), ("sm_100", "-g"), ("sm_120", "-g")] {
        let target = format!("{arch}, texmode_independent");
        assemble(&sandbox, "wide", &target, flags, ".visible .entry wide(.param .b8 many[100]) { ret; }");
        assemble(
            &sandbox,
            "reader",
            &target,
            flags,
            &(images.to_owned() + &function(".visible .entry reader()", read)),
        );
        sandbox.agree_and_link(&format!("-arch {arch} {flags} wide.cubin reader.cubin"));
    }
}

#[test]
fn older_code_that_a_newer_nvlink_would_pad_draws_a_warning() {
    let (old, new) = (Sandbox::new(), Sandbox::of_release(NEWEST));
    let diverging = "__global__ void diverge(int* p) {
        if (p[threadIdx.x]) { for (int i = 0; i < p[1]; ++i) p[i * threadIdx.x] += i; } __syncthreads(); p[2] = 1; }";
    for arch in ["sm_100", "sm_120"] {
        for (source, is_padded) in [(diverging, true), ("__global__ void plain(int* p) { *p = 1; }", false)] {
            old.compile("old", &format!("-arch={arch} -rdc=true -cubin"), source);
            new.write("old.cubin", old.read("old.cubin"));
            let both = new.compare(&format!("-arch {arch} old.cubin"));
            let is_regenerated = both.differences().iter().any(|line| line.ends_with("other instructions"));
            let is_warned_of =
                both.warpld.run.stderr.contains("'old.cubin' lacks a workaround (NVSAL_SW_WAR)");
            assert_eq!((is_regenerated, is_warned_of), (is_padded, is_padded), "{arch}: {source}");
        }
    }
}

#[test]
fn an_address_of_32_bits_leaves_its_neighbour_alone() {
    let sandbox = Sandbox::new();
    let body = ".visible .const .u32 before = 5; .visible .const .u32 target = 6;
        .visible .global .u32 address = target; .visible .global .u32 neighbour = 7;";
    sandbox.assemble("narrow", "sm_90", body);
    assert!(says(&sandbox.link("-arch sm_90 narrow.cubin"), ".nv.global.init", "0400000007000000"));
}
