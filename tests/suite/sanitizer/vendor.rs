//! The example product: its runtime's checks run on the CPU, against the tables of real links.

use cubin::elf::{self, SectionType};
use warpld_tests::tools::{self, project};

use crate::plugins::built;
use crate::sandbox::{Sandbox, WARPLD, section};

/// Where the test pretends that the driver has put zero-filled variables.
const BASE: u64 = 0x7000_0000;

/// Writes `tables` as the driver would load them, and returns the address of the one checked variable.
fn load_tables(sandbox: &Sandbox) -> u64 {
    let image = sandbox.read("out.cubin");
    let file = elf::File::parse(&image).unwrap();
    let symbols = file
        .symbols(file.sections().position(|own| own.kind == SectionType::SYMTAB).unwrap() as u32)
        .unwrap();
    let mut all = (0..symbols.count()).map(|index| symbols.get(index).unwrap());
    let tables = all.find(|symbol| symbols.string(symbol.name).unwrap() == b"acme_tables").unwrap();
    let mut data = file.contents(&section(&image, ".nv.global.init")).unwrap().to_vec();
    let pointers: Vec<_> = file.relocations(&section(&image, ".rela.nv.global.init")).unwrap().collect();
    let [pointer] = pointers[..] else { panic!("{} pointers", pointers.len()) };
    let target = symbols.get(pointer.symbol).unwrap();
    assert_eq!(symbols.string(target.name).unwrap(), b"table");
    data[pointer.offset as usize..][..8].copy_from_slice(&(BASE + target.value).to_le_bytes());
    sandbox.write("tables", &data[tables.value as usize..][..tables.size as usize]);
    BASE + target.value
}

#[test]
fn the_runtime_finds_bugs_with_the_tables_of_a_link() {
    let example = project().join("plugins/examples/vendor-sanitizer");
    for arch in ["80", "90", "100"] {
        let sandbox = Sandbox::with_instrumented(&format!("sm_{arch}"));
        let (out, plugin) = (sandbox.path("acme"), built("libacme.so"));
        sandbox.run(&format!(
            "make -C {} OUT={} PLUGIN={} NVCC=$CUDA/bin/nvcc ARCHS={arch}",
            example.display(),
            out.display(),
            plugin.display()
        ));
        sandbox.link(&format!(
            "-arch sm_{arch} a.cubin b.cubin --pipeline acme/acme.toml --binary-kind=sass --verify-each"
        ));
        let (table, code) = (load_tables(&sandbox), sandbox.code_of("out.cubin", "k"));
        let call = code.iter().position(|line| line.contains("`(acme_shared)")).unwrap();
        let site = u32::from_str_radix(code[call - 2].strip_prefix("MOV R6, 0x").unwrap(), 16).unwrap();
        let listing = sandbox.run("readelf -sW out.cubin");
        let tile = listing
            .lines()
            .find(|line| line.contains("tile"))
            .and_then(|line| line.split_whitespace().nth(1));
        let tile = tile.map_or(0, |value| u32::from_str_radix(value, 16).unwrap());

        let dialogue = [
            (format!("site {site}"), "a.cu:6 in k, kernel k"),
            (format!("global {table} 396 4"), "fine"),
            (format!("global {table} 400 4"), "out-of-bounds"),
            (format!("global {table} -4 4"), "out-of-bounds"),
            (format!("global {table} 2 4"), "misaligned"),
            ("global 0 20 4".into(), "null"),
            ("global 900000 20 4".into(), "fine"),
            (format!("shared {site} {} 4 0", tile + 36), "fine"),
            (format!("shared {site} {} 4 0", tile + 44), "out-of-bounds"),
            (format!("shared {site} {} 4 2000", tile + 64), "fine"),
            (format!("shared {site} 2000 4 2000"), "out-of-bounds"),
            ("malloc 65536 10".into(), "fine"),
            ("global 65536 8 4".into(), "out-of-bounds"),
            ("free 65536".into(), "fine"),
            ("global 65536 4 4".into(), "use-after-free"),
            ("free 65536".into(), "double"),
            ("malloc 65536 32".into(), "fine"),
            ("free 65536".into(), "fine"),
        ];
        sandbox.write(
            "questions",
            dialogue.iter().map(|(question, _)| format!("{question}\n")).collect::<String>(),
        );
        sandbox.run(&format!("g++ -std=c++17 -Wall -Werror {}/runtime/ask.cpp -o ask", example.display()));
        let answers =
            tools::succeed(&mut tools::command(sandbox.folder(), "sh", ["-c", "./ask tables <questions"]));
        assert_eq!(answers.lines().count(), dialogue.len());
        for (answer, (question, wanted)) in answers.lines().zip(dialogue) {
            assert!(answer.ends_with(wanted), "sm_{arch}, {question}: {answer}");
        }
    }
}

#[test]
fn the_planted_bugs_build() {
    let sandbox = Sandbox::new();
    built("libacme.so");
    let mut command =
        tools::command(sandbox.folder(), project().join("tests/gpu/run"), [WARPLD, "sanitized"]);
    assert!(tools::succeed(command.env("CUDA_HOME", tools::toolkit())).contains("1 passed, 0 failed"));
}
