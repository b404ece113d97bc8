//! A small file cannot ask for unbounded memory or output.

use crate::sandbox::{Sandbox, section};

const ROW: usize = 64;

/// The sample's library with more rows in its section table: copies of `name`'s, after `edit`.
fn with_sections(mut image: Vec<u8>, name: &str, copies: usize, edit: impl Fn(&mut [u8])) -> Vec<u8> {
    let file = cubin::elf::File::parse(&image).unwrap();
    let (count, index) = (
        file.sections().len(),
        file.sections().position(|header| file.name(&header).unwrap() == name.as_bytes()),
    );
    let start = u64::from_le_bytes(image[40..48].try_into().unwrap()) as usize;
    let table = image[start..start + ROW * count].to_vec();
    let mut row = table[ROW * index.unwrap()..][..ROW].to_vec();
    edit(&mut row);
    let end = image.len() as u64;
    image[40..48].copy_from_slice(&end.to_le_bytes());
    image[60..62].copy_from_slice(&((count + copies) as u16).to_le_bytes());
    [image, table, row.repeat(copies)].concat()
}

fn set(row: &mut [u8], at: usize, value: u64) {
    row[at..at + 8].copy_from_slice(&value.to_le_bytes());
}

#[test]
fn sections_may_not_multiply_a_file() {
    const OFFSET: usize = 24;
    const SIZE: usize = 32;
    const ALIGN: usize = 48;
    let sandbox = Sandbox::new();
    let cases: [(&[(usize, u64)], &str); 2] = [
        (&[(OFFSET, 0), (SIZE, 60_000)], "bytes in overlapping sections"),
        (&[(ALIGN, 1 << 24)], "bytes of alignment"),
    ];
    for (fields, limit) in cases {
        let edit = |row: &mut [u8]| fields.iter().for_each(|&(at, value)| set(row, at, value));
        sandbox.write("many.cubin", with_sections(sandbox.read("library.cubin"), ".debug_frame", 1000, edit));
        sandbox.refuse("-arch sm_90 many.cubin", 1, &["'many.cubin'", limit, "the limit is"]);
        assert!(sandbox.warpld("disasm many.cubin").stderr.contains(limit));
    }
}

#[test]
fn symbols_may_not_multiply_a_name() {
    let sandbox = Sandbox::new();
    let variables: String = (0..200).map(|index| format!(".visible .global .u8 v{index};")).collect();
    sandbox.assemble("names", "sm_90", &format!("{variables} .visible .global .u8 {};", "x".repeat(50_000)));
    let mut image = sandbox.read("names.cubin");
    let (strings, symbols) = (section(&image, ".strtab"), section(&image, ".symtab"));
    let long = memchr::memmem::find(&image[strings.offset as usize..], b"xxxx").unwrap() as u32;
    for row in image[symbols.offset as usize..][..symbols.size as usize].chunks_mut(24) {
        row[..4].copy_from_slice(&long.to_le_bytes());
    }
    sandbox.write("names.cubin", image);
    sandbox.refuse(
        "-arch sm_90 names.cubin",
        1,
        &["'names.cubin'", "its names add up to more than the limit"],
    );
}

#[test]
fn archives_do_not_nest() {
    let sandbox = Sandbox::new();
    for line in ["ar rcS inner.a library.cubin", "ar rcS outer.a inner.a", "ar rcST thin.a inner.a"] {
        sandbox.run(line);
    }
    sandbox.refuse(
        "-arch sm_90 kernel.cubin outer.a",
        255,
        &["'outer.a:inner.a' was skipped: it is an archive within"],
    );
    sandbox.refuse(
        "-arch sm_90 kernel.cubin thin.a",
        1,
        &["'thin.a'", "cannot hold the members of an ordinary one"],
    );
}
