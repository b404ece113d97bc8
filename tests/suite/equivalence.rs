//! The comparison that the other tests rely on has to notice damage.

use cubin::equivalence::Comparison;
use warpld_tests::equivalence::differences;

use crate::sandbox::{SAMPLE, Sandbox, section};

#[test]
fn a_changed_byte_in_any_kind_of_section_is_a_difference() {
    let sandbox = Sandbox::new();
    sandbox.link(SAMPLE);
    let original = sandbox.read("out.cubin");
    let names = [
        ".text.smooth",
        ".nv.constant3",
        ".debug_frame",
        ".symtab",
        ".rela.text.smooth",
        ".nv.info",
        ".nv.compat",
        ".nv.callgraph",
        ".nv.prototype",
    ];
    for name in names {
        let (header, mut changed) = (section(&original, name), original.clone());
        changed[(header.offset + header.size) as usize - 2] ^= 1;
        assert!(!Comparison::new(&original, &changed).is_ok_and(|found| found.is_equivalent()), "{name}");
    }
    assert!(differences(&original, &original).is_empty());
}
