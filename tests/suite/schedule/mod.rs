//! The passes that schedule, check and tidy machine code.

mod converter;
mod edits;
mod guards;
mod knobs;
mod passes;
mod verify;

use std::fs;

use cubin::elf;
use sass::{Control, Instruction, Isa};
use warpld_tests::tools::project;

use crate::sandbox::{Sandbox, section};

impl Sandbox {
    /// Compiles `tests/sass/NAME.cu` to a cubin of the same file name.
    fn compile_specimen(&self, name: &str, flags: &str) {
        let source = fs::read_to_string(project().join(format!("tests/sass/{name}.cu"))).unwrap();
        self.compile(name.rsplit('/').next().unwrap(), &format!("-cubin {flags}"), &source);
    }

    /// Writes `hand.cubin`, whose kernel `k` is these lines and then `EXIT`.
    fn write_by_hand(&self, lines: &str) {
        if !self.path("blank.cubin").exists() {
            let stores = "st.volatile.global.u32 [a], 0;".repeat(40);
            self.assemble(
                "blank",
                "sm_90",
                &format!(".visible .entry k() {{ .reg .b64 a; mov.b64 a, 0; {stores} ret; }}"),
            );
        }
        let mut image = self.read("blank.cubin");
        let code = section(&image, ".text.k");
        let lines = lines.lines().map(str::trim).chain(["EXIT"]).chain(std::iter::repeat("NOP ; {stall=0}"));
        for (offset, line) in (0..code.size).step_by(16).zip(lines) {
            let word = Isa::of(90).unwrap().assemble(line, offset).unwrap();
            image[(code.offset + offset) as usize..][..16].copy_from_slice(&word.to_le_bytes());
        }
        self.write("hand.cubin", image);
    }

    /// Copies a cubin, and passes each instruction of the copy through `change`.
    fn alter(&self, from: &str, to: &str, change: impl Fn(Instruction<'_>) -> u128) {
        let original = self.read(from);
        let (file, mut image) = (elf::File::parse(&original).unwrap(), original.clone());
        let isa = Isa::of(file.arch_number()).unwrap();
        for code in file.sections().filter(|section| section.flags & elf::flags::EXECUTE != 0) {
            for bytes in image[code.offset as usize..][..code.size as usize].as_chunks_mut().0 {
                *bytes = change(isa.decode(u128::from_le_bytes(*bytes))).to_le_bytes();
            }
        }
        self.write(to, image);
    }

    /// Rewrites to `out.cubin`, which has to work, and returns what is said.
    #[track_caller]
    fn rewrite(&self, line: &str) -> String {
        let run = self.warpld(&format!("rewrite {line} -o out.cubin --suppress no-capsule"));
        assert_eq!(run.status, Some(0), "{line}: {}", run.stderr);
        run.stderr
    }

    /// The text and control field of each of a function's instructions.
    fn schedule_of(&self, cubin: &str, function: &str) -> Vec<(String, Control)> {
        let image = self.read(cubin);
        let file = elf::File::parse(&image).unwrap();
        let (code, isa) = (
            file.contents(&section(&image, &format!(".text.{function}"))).unwrap(),
            Isa::of(file.arch_number()).unwrap(),
        );
        sass::words(code)
            .map(|word| (isa.decode(word).text(0).replace(".reuse", ""), Control::of(word)))
            .collect()
    }
}

/// The control field of the first instruction whose text has `phrase`.
#[track_caller]
fn control_of(code: &[(String, Control)], phrase: &str) -> Control {
    code.iter().find(|(text, _)| text.contains(phrase)).unwrap_or_else(|| panic!("no {phrase} in {code:?}")).1
}

fn waits_for(waiter: Control, board: Option<u8>) -> bool {
    board.is_some_and(|board| waiter.wait >> board & 1 != 0)
}
