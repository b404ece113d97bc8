//! Passes on code that is never device-linked.

mod containers;
mod overlay;
mod passes;

use cubin::elf;

use crate::sandbox::Sandbox;
use crate::tools::check_by;

const NOP: &str = "--load-plugin nop/libnop.so --pass nop --suppress no-capsule";
const TWO_KERNELS: &str = r#"extern "C" __global__ void left(int* out) { out[threadIdx.x] = 1; }
    extern "C" __global__ void right(float* out) { *out *= 2; }"#;

impl Sandbox {
    /// Runs `warpld rewrite`, which has to work. Returns what it has said.
    #[track_caller]
    fn rewrite_file(&self, line: &str) -> String {
        let run = self.warpld(&format!("rewrite {line}"));
        assert_eq!(run.status, Some(0), "{line}: {run:?}");
        run.stderr
    }

    /// For each function that cuobjdump finds in a file, whether it starts with a NOP.
    fn padded(&self, file: &str) -> Vec<bool> {
        const NOP_OPCODE: u128 = 0x918;
        let mut padded = Vec::new();
        for line in self.run(&format!("cuobjdump -xelf all {file}")).lines() {
            let Some(name) =
                line.strip_prefix("Extracting ELF file").and_then(|rest| rest.rsplit(' ').next())
            else {
                continue;
            };
            let image = self.read(name);
            let cubin = elf::File::parse(&image).unwrap();
            for code in cubin.sections().filter(|section| section.flags & elf::flags::EXECUTE != 0) {
                let first = sass::words(cubin.contents(&code).unwrap()).next().unwrap();
                padded.push(first & sass::form::OPCODE == NOP_OPCODE);
            }
        }
        padded
    }
}

#[test]
fn programs_that_are_rewritten_run_as_before_and_tools_work_in_them() {
    check_by(
        "rewrite",
        "sm_80",
        "-lineinfo",
        &["virtual-calls"],
        &["nop", "rescheduled", "clobber", "modules", "bugs"],
    );
}

#[test]
fn the_same_holds_through_the_overlays_ptxas() {
    check_by("ptxas", "sm_100", "-lineinfo", &["printf"], &["nop", "checked"]);
}
