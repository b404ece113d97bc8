//! What the output says about the tools that made it and the GPUs that can run it.

use cubin::note::{CudaNote, ToolNote};
use cubin::{compat, portable};

use index_vec::index_vec;

use crate::link::Linked;
use crate::model::ModuleId;

/// The lowest PTX target of the inputs.
pub fn virtual_arch(link: &Linked<'_, '_>) -> u16 {
    let of_inputs = link.program.modules.iter().map(|module| module.note.virtual_arch);
    of_inputs.min().unwrap_or(link.options.arch.number as u16)
}

/// warpld's own note, then each input's.
pub fn tools(link: &Linked<'_, '_>) -> Vec<u8> {
    let options = format!("-arch {}", link.options.arch);
    let of_warpld = ToolNote {
        tool: b"warpld",
        version: crate::base::STAMP.as_bytes(),
        options: options.as_bytes(),
        appendix: &[],
    };
    let mut notes = of_warpld.to_bytes(link.format.release);
    if !link.format.is_relocatable {
        for module in &link.program.modules {
            notes.extend(module.tool_notes);
        }
    }
    notes
}

pub fn cuda(link: &Linked<'_, '_>) -> Vec<u8> {
    CudaNote { virtual_arch: virtual_arch(link), release: link.format.release }.to_bytes()
}

pub fn compat(link: &Linked<'_, '_>) -> Vec<u8> {
    let fast_path = if link.format.has_capsule { fast_path(link) } else { 0 };
    compat::merge(link.format, link.program.modules.iter().map(|module| module.compat), fast_path)
}

/// The GPUs that can run all of the output's machine code as it is.
fn fast_path(link: &Linked<'_, '_>) -> u32 {
    let (program, arch) = (&link.program, link.options.arch);
    let mut code = index_vec![Vec::new(); program.modules.len()];
    for section in
        link.live.functions.iter().map(|&function| &program.sections[program.functions[function].code])
    {
        code[section.module].push(section.contents);
    }
    let mut function_counts = index_vec![0; program.modules.len()];
    for function in &program.functions {
        function_counts[program.sections[function.code].module] += 1;
    }
    let mask = |id: ModuleId| {
        let (module, stated) = (&program.modules[id], compat::fast_path(program.modules[id].compat));
        // What held the module back may have been removed.
        let may_improve =
            portable::is_partial(stated) && (stated.is_none() || code[id].len() < function_counts[id]);
        let found = may_improve.then(|| portable::family_mask(arch, code[id].iter().copied())).flatten();
        found.or(stated).filter(|_| module.arch_number == arch.number).unwrap_or(0)
    };
    program
        .modules
        .indices()
        .filter(|&id| !code[id].is_empty())
        .map(mask)
        .reduce(|left, right| left & right)
        .unwrap_or(0)
}
