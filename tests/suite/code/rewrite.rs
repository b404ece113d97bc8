//! `warpld rewrite` as a command.

use cubin::elf;

use super::TANGLE;
use crate::sandbox::{Sandbox, section};

#[test]
fn the_round_trip_keeps_every_byte_and_an_edit_drops_the_capsule() {
    let sandbox = Sandbox::new();
    sandbox.build_nop();
    sandbox.compile("tangle", "-arch=sm_100 -lineinfo -cubin", TANGLE);
    let run = sandbox.warpld("rewrite tangle.cubin -o out.cubin --pipeline roundtrip");
    assert!(run.stderr.is_empty() && sandbox.read("out.cubin") == sandbox.read("tangle.cubin"), "{run:?}");

    let nop = "rewrite tangle.cubin --load-plugin nop/libnop.so --pass nop";
    assert!(
        sandbox
            .warpld(&format!("{nop} -o out.cubin --threads 1"))
            .stderr
            .contains("limited to run on SM Arch '100' only")
    );
    assert_eq!(sandbox.warpld(&format!("{nop} -o same.cubin --threads 8 --binary-kind=sass")).stderr, "");
    let image = sandbox.read("out.cubin");
    assert!(image == sandbox.read("same.cubin") && !elf::File::parse(&image).unwrap().has_capsule());
    assert!(!sandbox.run("readelf -SW out.cubin").contains("merc"));
    assert_eq!(sandbox.warpld(&format!("{nop} -o no.cubin --binary-kind=capmerc")).status, Some(255));

    let code = section(&image, ".text._Z6kernelPiPf");
    let segment = format!(
        "LOAD {:#08x} 0x0000000000000000 0x0000000000000000 {:#08x} {1:#08x} R E",
        code.offset, code.size
    );
    assert!(
        sandbox
            .run("readelf -lW out.cubin")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .contains(&segment)
    );
}

#[test]
fn what_needs_a_link_is_refused() {
    let sandbox = Sandbox::with_probe();
    sandbox.script("code", "section:.vendor");
    for (line, cause) in [
        ("kernel.cubin --pass shared-pack", "'shared-pack' needs a link, and this is a rewrite"),
        ("kernel.cubin --pipeline p.toml", "uses add_section, which needs a link"),
        ("kernel.cu", "it is not a cubin, a fatbin, an object"),
    ] {
        let run = sandbox.warpld(&format!("rewrite {line} -o out.cubin"));
        assert!(
            run.status == Some(1) && run.stderr.contains(cause) && !sandbox.path("out.cubin").exists(),
            "{run:?}"
        );
    }
}

#[test]
fn damaged_cubins_cause_no_panic() {
    let sandbox = Sandbox::new();
    sandbox.build_nop();
    sandbox.compile("tangle", "-arch=sm_80 -G -cubin", TANGLE);
    let (original, mut rng) = (sandbox.read("tangle.cubin"), fastrand::Rng::with_seed(1));
    let sections: Vec<_> = elf::File::parse(&original)
        .unwrap()
        .sections()
        .filter(|section| section.size != 0 && !section.is_zero_filled())
        .collect();
    for round in 0..std::env::var("WARPLD_TEST_MUTATIONS").map_or(60, |count| count.parse().unwrap()) {
        let mut image = original.clone();
        for _ in 0..4 {
            let place = rng
                .choice(&sections)
                .filter(|_| round % 4 != 0)
                .map_or(image.len() - 2500..image.len(), |section| {
                    section.offset as usize..(section.offset + section.size) as usize
                });
            image[rng.usize(place)] = rng.u8(..);
        }
        sandbox.write("bad.cubin", image);
        for line in
            ["disasm bad.cubin -g", "rewrite bad.cubin -o out.cubin --load-plugin nop/libnop.so --pass nop"]
        {
            let run = sandbox.warpld(line);
            assert!(
                run.status.is_some() && !run.stderr.contains("Internal error"),
                "round {round}: {}",
                run.stderr
            );
        }
    }
}

#[test]
fn an_unknown_architecture_is_the_only_complaint() {
    const ARCH_IN_HEADER: usize = 0x31;
    let sandbox = Sandbox::new();
    let mut image = sandbox.read("kernel.cubin");
    image[ARCH_IN_HEADER] = 58;
    sandbox.write("odd.cubin", image);
    for pipeline in ["roundtrip", "reschedule", "conservative"] {
        let run = sandbox.warpld(&format!("rewrite odd.cubin -o out.cubin --pipeline {pipeline}"));
        assert_eq!((run.status, run.stderr.matches(" : ").count()), (Some(1), 1), "{run:?}");
        assert!(run.stderr.contains("does not know the instructions of sm_58"), "{run:?}");
    }
}
