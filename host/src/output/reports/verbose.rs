//! The `-v` report, in nvlink's words.

use cubin::elf::SymbolType;
use cubin::info::UNKNOWN_STACK;

use crate::base::diagnostics::catalogue;
use crate::link::Linked;
use crate::model::Role;

pub fn print(link: &Linked<'_, '_>) {
    let (program, layout) = (&link.program, &link.layout);
    let say = |text: String| link.diagnostics.emit(catalogue::RESOURCE_USAGE.with(text));
    let size = |role| layout.size(role).unwrap_or(0);
    // With a capsule, the banks and the reserved shared memory are for the driver to decide.
    let has_banks = !link.format.has_capsule;
    let part = |amount: u64, what: &str| {
        if amount == 0 || !has_banks { String::new() } else { format!(", {amount} {what}") }
    };
    let images = [
        (SymbolType::TEXTURE, "textures"),
        (SymbolType::SURFACE, "surfaces"),
        (SymbolType::SAMPLER, "samplers"),
    ];
    let images = images.map(|(kind, what)| part(layout.image_count(program, kind) as u64, what)).concat();

    say(format!(
        "{} bytes gmem{}",
        size(Role::Global) + size(Role::GlobalInit),
        part(size(Role::UserConstants), "bytes cmem[3]")
    ));
    for (&kernel, needs) in link.live.kernels.iter().zip(&link.resources.kernels).rev() {
        let stack =
            if needs.stack == UNKNOWN_STACK { program.functions[kernel].stack_size() } else { needs.stack };
        let shared =
            size(Role::KernelShared(kernel)).saturating_sub(if has_banks || link.format.is_relocatable {
                0
            } else {
                link.options.arch.reserved_shared()
            });
        say(format!("Function properties for '{}':", program.function_symbol(kernel).text()));
        say(format!(
            "used {} registers, used {} barriers, {stack} stack, {shared} bytes smem{}{}, 0 bytes lmem{}",
            needs.registers,
            needs.barriers,
            part(size(Role::Parameters(kernel)), "bytes cmem[0]"),
            part(size(Role::Pool(kernel)), "bytes cmem[2]"),
            if layout.has_slots(kernel) { &images } else { "" },
        ));
    }
}
