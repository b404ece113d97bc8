//! `shared-pack` on random programs, judged by the offsets in the output.

use std::collections::HashMap;

use cubin::elf;
use warpld_tests::tools::project;

use super::built;
use crate::sandbox::{Sandbox, section};

const RESERVED: u64 = 1024;

fn shared_size(image: &[u8], kernel: &str) -> u64 {
    section(image, &format!(".nv.shared.{kernel}")).size - RESERVED
}

#[test]
fn variables_never_overlap_and_no_kernel_grows() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "loaded.toml",
        format!("replace = [\"shared-pack\"]\nplugins.pack = {:?}", built("examples/libshared_pack.so")),
    );
    let mut savings = 0;
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let variables: Vec<(u64, u64)> = (0..rng.usize(2..12))
            .map(|_| (1 + (rng.u64(..3000) >> rng.u32(..8)), 1 << rng.u32(..6)))
            .collect();
        let kernels: Vec<Vec<usize>> = (0..rng.usize(2..7))
            .map(|_| (0..rng.usize(1..5)).map(|_| rng.usize(..variables.len())).collect())
            .collect();
        let mut text = String::new();
        for (index, (size, align)) in variables.iter().enumerate() {
            text += &format!(
                ".visible .shared .align {align} .b8 v{index}[{size}];\n.visible .func f{index}() {{ st.shared.b8 [v{index}], 1; ret; }}\n"
            );
        }
        for (index, used) in kernels.iter().enumerate() {
            text += &format!(
                ".visible .entry k{index}() {{ {} ret; }}\n",
                used.iter().map(|used| format!("call f{used}, ();")).collect::<String>()
            );
        }
        sandbox.assemble("program", "sm_90", &text);
        // -g keeps the variables' symbols, which show their offsets.
        let nvlinks = sandbox.agree("-arch sm_90 -g program.cubin").nvlink.cubin.unwrap();
        sandbox.link("-arch sm_90 -g program.cubin --pass shared-pack --pipeline loaded.toml");
        let loaded = sandbox.read("out.cubin");
        sandbox.link("-arch sm_90 -g program.cubin --pass shared-pack");
        let packed = sandbox.read("out.cubin");
        assert!(packed == loaded, "seed {seed}: built in and loaded, the pass gives the same bytes");

        let symbols = elf::File::parse(&packed).unwrap().symbols(3).unwrap();
        let all = (0..symbols.count()).map(|index| symbols.get(index).unwrap());
        let addresses: HashMap<_, _> =
            all.map(|symbol| (symbols.string(symbol.name).unwrap(), symbol.value)).collect();
        for (index, used) in kernels.iter().enumerate() {
            let place =
                |&variable: &usize| (addresses[format!("v{variable}").as_bytes()] - RESERVED, variable);
            let mut end = 0;
            for (offset, variable) in used.iter().map(place).collect::<std::collections::BTreeSet<_>>() {
                assert!(
                    offset >= end && offset.is_multiple_of(variables[variable].1),
                    "seed {seed}: v{variable} in k{index}"
                );
                end = offset + variables[variable].0;
            }
            let (before, after) =
                (shared_size(&nvlinks, &format!("k{index}")), shared_size(&packed, &format!("k{index}")));
            assert!(end <= after && after <= before, "seed {seed}: k{index}");
            savings += before - after;
        }
    }
    assert!(savings > 0);
}

#[test]
fn the_documented_saving_holds() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!(
        "nvcc -arch=sm_90 -rdc=true -cubin {}/tests/cases/shared-gaps/kernels.cu",
        project().display()
    ));
    let sizes = |flags: &str| {
        sandbox.link(&format!("-arch sm_90 kernels.cubin {flags}"));
        ["transpose", "count"].map(|kernel| shared_size(&sandbox.read("out.cubin"), kernel))
    };
    assert_eq!((sizes(""), sizes("--pass shared-pack")), ([40960, 40964], [40960, 68]));
}
