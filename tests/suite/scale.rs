//! Links too large for the ordinary ELF header, and too deep for recursion.

use cubin::elf::{self, write::EXTENDED_SECTION_COUNT};

use crate::sandbox::{Sandbox, says};

const FUNCTIONS_PER_FILE: usize = 50;

/// Writes files that form one chain of calls, by putting numbers into the names of one compiled file.
fn write_chain(sandbox: &Sandbox, files: usize) -> String {
    let mut body = String::from(".extern .func next0000_0();\n");
    for index in (0..FUNCTIONS_PER_FILE).rev() {
        let callee = if index + 1 == FUNCTIONS_PER_FILE {
            "next0000_0".into()
        } else {
            format!("this0000_{}", index + 1)
        };
        body += &format!(".visible .func this0000_{index}() {{ call {callee}, (); bar.sync 0; ret; }}\n");
    }
    sandbox.assemble("link", "sm_90", &body);
    let template = sandbox.read("link.cubin");
    let places =
        |word: &[u8]| (0..template.len()).filter(|&at| template[at..].starts_with(word)).collect::<Vec<_>>();
    let (own, next) = (places(b"this0000"), places(b"next0000"));
    for file in 0..files {
        let mut image = template.clone();
        for (places, number) in [(&own, file), (&next, file + 1)] {
            places
                .iter()
                .for_each(|&at| image[at..at + 8].copy_from_slice(format!("part{number:04}").as_bytes()));
        }
        sandbox.write(&format!("{file}.cubin"), image);
    }
    let ends = format!(
        ".extern .func part0000_0(); .visible .func part{files:04}_0() {{ bar.sync 9; ret; }}
         .visible .shared .b8 tile[8]; .visible .entry kernel() {{ st.shared.b8 [tile], 1; call part0000_0, (); ret; }}"
    );
    sandbox.assemble("ends", "sm_90", &ends);
    (0..files).map(|file| format!("{file}.cubin ")).collect::<String>() + "ends.cubin -arch sm_90"
}

#[test]
fn more_debug_sections_than_the_header_can_skip_to_find_the_note() {
    let sandbox = Sandbox::new();
    let mut line = String::from("-arch sm_90");
    // The sections are named by a hash of the file's name, and some names collide.
    for file in 0..400 {
        sandbox.write(
            &format!("{file}.ptx"),
            format!(".version 8.0\n.target sm_90\n.address_size 64\n.file 1 \"unit.cu\"\n.visible .entry k{file}() {{ .loc 1 1 1\nret; }}"),
        );
        sandbox.run(&format!("ptxas -c -lineinfo -arch sm_90 {file}.ptx -o {file}.cubin"));
        line += &format!(" {file}.cubin");
    }
    assert!(
        sandbox.agree_and_link(&line).keys().filter(|name| name.starts_with(".nv_debug_ptx_txt")).count()
            > 255
    );
}

#[test]
fn more_sections_than_the_header_can_count() {
    let sandbox = Sandbox::new();
    let line = write_chain(&sandbox, 450);
    let cubin = sandbox.link(&format!("{line} --threads 1"));
    let image = sandbox.read("out.cubin");
    assert!(elf::File::parse(&image).unwrap().sections().len() > EXTENDED_SECTION_COUNT as usize);
    assert!(
        says(&cubin, ".nv.info.kernel", "NUM_BARRIERS Byte(10)"),
        "the end of the chain reaches the kernel"
    );
    assert!(says(&cubin, ".symtab", "kernel GLOBAL FUNCTION flags 0x10 at .text.kernel+0x0"));

    assert_eq!(sandbox.warpld(&format!("{line} --threads 8 -o parallel.cubin")).status, Some(0));
    assert!(sandbox.read("parallel.cubin") == image, "the bytes do not depend on the number of threads");
}

#[test]
fn a_flood_of_undefined_names_is_not_taken_for_kernels_to_launch() {
    let sandbox = Sandbox::new();
    let declarations: String = (0..17).map(|index| format!(".extern .func miss0000_{index}();")).collect();
    let calls: String = (0..17).map(|index| format!("call miss0000_{index};")).collect();
    let body = format!(
        "{declarations} .extern .func next0000(); .visible .func this0000() {{ {calls} call next0000; ret; }}"
    );
    sandbox.assemble("link", "sm_90", &body);
    let mut line = String::from("-arch sm_90 ends.cubin");
    for file in 0..1000 {
        let mut image = sandbox.read("link.cubin");
        for (old, new) in [
            ("miss", format!("miss{file:04}")),
            ("this", format!("part{file:04}")),
            ("next", format!("part{:04}", file + 1)),
        ] {
            for at in Vec::from_iter(memchr::memmem::find_iter(&image, &format!("{old}0000"))) {
                image[at..at + new.len()].copy_from_slice(new.as_bytes());
            }
        }
        sandbox.write(&format!("{file}.cubin"), image);
        line += &format!(" {file}.cubin");
    }
    sandbox.assemble(
        "ends",
        "sm_90",
        ".extern .func part0000(); .visible .entry kernel() { call part0000; ret; }",
    );
    let run = sandbox.warpld(&format!("{line} -o out.cubin --error-limit 0 --diagnostics-format=json"));
    assert_eq!(run.stderr.matches("\"undefined-reference\"").count(), 17_001);
    assert!(!run.stderr.contains("can launch more"));
}
