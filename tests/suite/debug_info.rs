//! Debug information, as other programs read it.

use crate::sandbox::Sandbox;

fn compile_both(sandbox: &Sandbox, flags: &str) {
    let unit = |name: &str| {
        format!(
            "__device__ __forceinline__ int {name}_helper(int x) {{ return __brev(x) * x; }}
            __global__ void {name}(int* p) {{ int {name}_value = {name}_helper(*p); *p = {name}_value; }}"
        )
    };
    for name in ["early", "late"] {
        sandbox.compile(name, &format!("{flags} -rdc=true -cubin"), &unit(name));
    }
}

#[test]
fn inlined_functions_of_later_inputs_keep_their_names() {
    for arch in ["sm_90", "sm_100"] {
        let sandbox = Sandbox::new();
        compile_both(&sandbox, &format!("-arch={arch} -lineinfo"));
        sandbox.link(&format!("-arch {arch} early.cubin late.cubin"));
        let image = sandbox.read("out.cubin");
        let contents = |name| {
            let header = crate::sandbox::section(&image, name);
            &image[header.offset as usize..][..header.size as usize]
        };
        let (lines, strings) = (contents(".debug_line"), contents(".debug_str"));
        let first_name = |at: usize| {
            let base = u32::from_le_bytes(lines[at..at + 4].try_into().unwrap());
            String::from_utf8_lossy(strings[base as usize..].split(|&byte| byte == 0).next().unwrap())
                .into_owned()
        };
        let names: Vec<_> = cubin::debug::lines::programs(lines)
            .filter_map(|program| program.string_base_field)
            .map(first_name)
            .collect();
        assert_eq!(names, ["_Z12early_helperi", "_Z11late_helperi"], "{arch}");
    }
}

#[test]
fn dwarf_readers_find_every_input() {
    for arch in ["sm_80", "sm_100"] {
        let sandbox = Sandbox::new();
        compile_both(&sandbox, &format!("-arch={arch} -G"));
        let line = format!("-arch {arch} -g early.cubin late.cubin");
        sandbox.agree(&line);
        sandbox.link(&line);
        for reader in ["readelf --debug-dump=info,decodedline", "cuobjdump -elf", "nvdisasm -g"] {
            let text = sandbox.run(&format!("{reader} out.cubin"));
            assert!(text.contains("early.cu") && text.contains("late.cu"), "{reader} on {arch}");
            assert!(reader.starts_with("nvdisasm") || text.contains("late_value"), "{reader} on {arch}");
        }
    }
}
