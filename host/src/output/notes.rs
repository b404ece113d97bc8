//! What the output says about the tools that made it and the GPUs that can run it.

use cubin::compat;
use cubin::note::{CudaNote, ToolNote};

use index_vec::index_vec;

use crate::link::Link;

/// The lowest PTX target of the inputs.
pub fn virtual_arch(link: &Link<'_>) -> u16 {
    let of_inputs = link.program.modules.iter().map(|module| module.note.virtual_arch);
    of_inputs.min().unwrap_or(link.options.arch.number as u16)
}

/// warpld's own note, then each input's.
pub fn tools(link: &Link<'_>) -> Vec<u8> {
    let options = format!("-arch {}", link.options.arch);
    let own = ToolNote {
        tool: b"warpld",
        version: concat!("warpld ", env!("CARGO_PKG_VERSION")).as_bytes(),
        options: options.as_bytes(),
        appendix: &[],
    };
    let mut notes = own.to_bytes(link.format.release);
    if !link.format.is_relocatable {
        link.program.modules.iter().for_each(|module| notes.extend(module.tool_notes));
    }
    notes
}

pub fn cuda(link: &Link<'_>) -> Vec<u8> {
    CudaNote { virtual_arch: virtual_arch(link), release: link.format.release }.to_bytes()
}

pub fn compat(link: &Link<'_>) -> Vec<u8> {
    let program = &link.program;
    let mut has_code = index_vec![false; program.modules.len()];
    link.live
        .functions
        .iter()
        .for_each(|&function| has_code[program.function_symbol(function).module] = true);
    let inputs = program.modules.iter().zip(has_code).map(|(module, has_code)| compat::Input {
        records: module.compat,
        has_code,
        is_retargeted: module.arch_number != link.options.arch.number,
    });
    compat::merge(link.format, inputs)
}
