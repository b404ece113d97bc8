//! Everything that names an offset follows the code. With a NOP before each instruction, all offsets double.

use cubin::elf;
use warpld_tests::listing::faults_after_nops;

use super::TANGLE;
use crate::sandbox::{Sandbox, section};

const NOP: &str = "--load-plugin nop/libnop.so --pass nop --suppress no-capsule";

/// The code addresses in debug information, as other readers than nvdisasm see them.
fn debug_addresses(sandbox: &Sandbox, cubin: &str) -> Vec<u64> {
    let (dump, image) = (sandbox.run(&format!("cuobjdump -elf {cubin}")), sandbox.read(cubin));
    // A dead function's frame stays, with a range of 0.
    let entries = dump.split("Debug Frame Description Entry").filter(|entry| !entry.contains("N/A"));
    let frames = entries.flat_map(str::lines).filter_map(|line| {
        let advance =
            line.trim().strip_prefix("DW_CFA_advance_loc4 delta ").and_then(|delta| delta.parse().ok());
        advance.or_else(|| {
            u64::from_str_radix(line.trim().strip_prefix("address_range:")?.trim().strip_prefix("0x")?, 16)
                .ok()
        })
    });
    let mut addresses: Vec<_> = frames.map(|number| number % (1 << 29)).collect();
    let file = elf::File::parse(&image).unwrap();
    let symbols = file
        .symbols(file.sections().position(|section| section.kind == elf::SectionType::SYMTAB).unwrap() as u32)
        .unwrap();
    for header in file.sections() {
        let name = str::from_utf8(file.name(&header).unwrap()).unwrap();
        if [".debug_info", ".debug_loc"]
            .iter()
            .any(|target| name.starts_with(".rel") && name.ends_with(target))
        {
            let target = file.contents(&file.section(header.info).unwrap()).unwrap();
            let of_code = file
                .relocations(&header)
                .unwrap()
                .filter(|entry| symbols.get(entry.symbol).unwrap().kind == elf::SymbolType::FUNCTION);
            let in_place = |at: u64| i64::from_le_bytes(*target[at as usize..].first_chunk().unwrap());
            addresses
                .extend(of_code.map(|entry| entry.addend.unwrap_or_else(|| in_place(entry.offset)) as u64));
        } else if name == elf::names::REGISTER_PLACES {
            let table = file.contents(&header).unwrap();
            let word = |at: usize| u64::from(u32::from_le_bytes(*table[at..].first_chunk().unwrap()));
            cubin::debug::register_ranges(table, |_, ranges| {
                addresses.extend(ranges.iter().flat_map(|&at| [word(at), word(at + 4)]))
            })
            .unwrap();
        }
    }
    addresses
}

#[track_caller]
fn require_doubled(sandbox: &Sandbox, old: &str, new: &str) {
    assert_eq!(
        section(&sandbox.read(new), ".text._Z6kernelPiPf").size,
        2 * section(&sandbox.read(old), ".text._Z6kernelPiPf").size
    );
    assert_eq!(faults_after_nops(&sandbox.path(old), &sandbox.path(new)), [""; 0]);
    let doubled: Vec<_> =
        debug_addresses(sandbox, old).into_iter().map(|address| 2 * address % (1 << 29)).collect();
    assert!(doubled.len() > 4);
    assert_eq!(debug_addresses(sandbox, new), doubled);
}

fn rewrite(sandbox: &Sandbox, cubin: &str) {
    let run = sandbox.warpld(&format!("rewrite {cubin} -o moved.cubin {NOP}"));
    assert_eq!((run.status, &*run.stderr), (Some(0), ""));
    require_doubled(sandbox, cubin, "moved.cubin");
}

#[test]
fn in_a_whole_program() {
    let sandbox = Sandbox::new();
    sandbox.build_nop();
    for flags in ["-arch=sm_80 -lineinfo", "-arch=sm_90 -G", "-arch=sm_120"] {
        sandbox.compile("tangle", &format!("{flags} -cubin"), TANGLE);
        rewrite(&sandbox, "tangle.cubin");
    }
}

#[test]
fn in_a_link_and_in_its_result() {
    let sandbox = Sandbox::new();
    sandbox.build_nop();
    for (arch, mode, flag) in [("sm_80", "-G", "-g"), ("sm_100", "-lineinfo", "--binary-kind=sass")] {
        sandbox.compile("tangle", &format!("-arch={arch} {mode} -rdc=true -cubin"), TANGLE);
        sandbox.run(&format!("nvcc -arch={arch} {mode} -rdc=true -cubin kernel.cu library.cu"));
        let line = format!(
            "-arch {arch} {flag} --suppress unknown-stack-size kernel.cubin tangle.cubin library.cubin"
        );
        sandbox.link(&line);
        sandbox.run("mv out.cubin plain.cubin");
        sandbox.link(&format!("{line} {NOP} --verify-each"));
        require_doubled(&sandbox, "plain.cubin", "out.cubin");
        rewrite(&sandbox, "plain.cubin");
        // Each unit must still lead to the start of a line program.
        for cubin in ["out.cubin", "moved.cubin"].into_iter().filter(|_| mode == "-G") {
            let image = sandbox.read(cubin);
            let file = elf::File::parse(&image).unwrap();
            let starts =
                cubin::debug::lines::programs(file.contents(&section(&image, ".debug_line")).unwrap())
                    .map(|program| format!("{:#x}", program.start));
            let units = sandbox.run(&format!("readelf -wi {cubin}"));
            let named = units
                .lines()
                .filter(|line| line.contains("DW_AT_stmt_list"))
                .map(|line| line.rsplit(' ').next().unwrap());
            assert!(starts.skip(1).eq(named.skip(1)), "{cubin}");
        }
    }
}
