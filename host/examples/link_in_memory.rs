//! Links two cubins without touching the disk: `cargo run --example link_in_memory`.

fn main() -> Result<(), warpld::Error> {
    let inputs: [(&str, &[u8]); 2] = [
        ("kernel.cubin", include_bytes!("../../sample/kernel.cubin")),
        ("library.cubin", include_bytes!("../../sample/library.cubin")),
    ];
    let cubin =
        warpld::link_in_memory(["-arch=sm_90", "-v"], &inputs, |message| println!("{}", message.text))?;
    // These bytes are what `cuModuleLoadData` takes.
    println!("linked {} bytes", cubin.len());
    Ok(())
}
