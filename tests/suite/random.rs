//! A quick round of random programs. `random-links` runs any number.

use warpld_tests::random;

use crate::sandbox::{Sandbox, WARPLD};

fn agree_on(arch: &str) {
    for seed in 0..40 {
        let sandbox = Sandbox::new();
        let comparison = random::compare(sandbox.folder(), WARPLD.as_ref(), seed, arch);
        assert_eq!(comparison.differences(), [""; 0], "seed {seed}");
        assert!(comparison.warpld.cubin.is_some(), "seed {seed} does not link");
    }
}

#[test]
fn random_programs_for_sm_80() {
    agree_on("sm_80");
}

#[test]
fn random_programs_for_sm_90() {
    agree_on("sm_90");
}

#[test]
fn random_programs_for_sm_100() {
    agree_on("sm_100");
}
