//! Links the command at a fixed address, as nvlink is. Relocating its tables would take a tenth of a small link.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-no-pie");
}
