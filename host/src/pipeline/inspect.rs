//! `--print-after` and `--verify-each`.

use std::io::{self, Write};

use warpld_plugin::abi;

use super::Step;
use crate::code;
use crate::code::listing::{Details, Listing};
use crate::diagnostics::{Diagnostic, catalogue};
use crate::link::Link;
use crate::link::layout::shared;
use crate::plugin::STAGES;
use crate::plugin::view::View;

/// Prints what a pass at this point would see, to standard error.
pub fn print(link: &Link<'_>, step: &Step<'_>) {
    // With standard error closed there is nobody to tell.
    let mut out = io::BufWriter::new(io::stderr());
    let _ = describe(&View::new(link, step.stage()), step, &mut out);
    if let (abi::STAGE_CODE, Ok(isa)) = (step.stage(), code::isa(link.options.arch.number)) {
        let listing = Listing::new(
            &link.program,
            isa,
            &link.live.functions,
            Details { control: true, ..Details::default() },
            link.workers,
        );
        let _ = link.live.functions.iter().try_for_each(|&id| out.write_all(listing.function(id).as_bytes()));
    }
}

fn describe(view: &View<'_, '_>, step: &Step<'_>, out: &mut impl Write) -> io::Result<()> {
    let (modules, symbols, functions) = (
        view.modules().unwrap_or_default(),
        view.symbols().unwrap_or_default(),
        view.functions().unwrap_or_default(),
    );
    let name = |symbol: u32| symbols[symbol as usize].name.to_string().escape_debug().to_string();
    writeln!(out, "# after {} (stage {})", step.name(), STAGES[step.stage() as usize])?;
    for (id, function) in (0..).zip(functions) {
        let is_dead = step.stage() >= abi::STAGE_PRUNED && function.flags & abi::IS_LIVE == 0;
        let kind = if function.flags & abi::IS_KERNEL != 0 { "kernel" } else { "function" };
        let file = modules[symbols[function.symbol as usize].module as usize].name;
        let (registers, frame, state) =
            (function.registers, function.frame_size, if is_dead { ", removed" } else { "" });
        writeln!(
            out,
            "{kind} {} from {file}: {registers} registers, {frame} frame{state}",
            name(function.symbol)
        )?;
        for call in view.calls(id).unwrap_or_default() {
            writeln!(
                out,
                "  {} {}",
                ["calls", "may call", "takes the address of"][call.kind as usize],
                name(call.symbol)
            )?;
        }
    }
    let is_variable = |&(id, symbol): &(u32, &abi::Symbol<'_>)| {
        symbol.kind == abi::SYMBOL_VARIABLE && [id, abi::NONE].contains(&symbol.definition)
    };
    for (id, symbol) in (0..).zip(symbols).filter(is_variable) {
        let place =
            if symbol.offset == abi::NO_OFFSET { String::new() } else { format!(" at {:#x}", symbol.offset) };
        writeln!(
            out,
            "{} variable {}: {} bytes{place}",
            ["other", "global", "shared", "constant"][symbol.space as usize],
            name(id),
            symbol.size
        )?;
    }
    for kernel in view.kernels().unwrap_or_default() {
        let stack = if kernel.stack == abi::NONE { "unknown".into() } else { kernel.stack.to_string() };
        let function = name(functions[kernel.function as usize].symbol);
        writeln!(
            out,
            "resources {function}: {} registers, {} barriers, {stack} stack",
            kernel.registers, kernel.barriers
        )?;
    }
    for section in view.output_sections().unwrap_or_default() {
        writeln!(
            out,
            "section {}: {} bytes, aligned to {}",
            section.name.to_string().escape_debug(),
            section.size,
            section.align
        )?;
    }
    out.flush()
}

/// Checks what later phases rely on, as far as the link has come.
pub fn verify(link: &Link<'_>, step: &Step<'_>) -> Result<(), Diagnostic> {
    let problem = |fault| {
        catalogue::INTERNAL_ERROR.with(format!("The model is inconsistent after '{}': {fault}", step.name()))
    };
    check_model(link, step.stage()).map_err(problem)
}

fn check_model(link: &Link<'_>, stage: u32) -> Result<(), String> {
    let (program, layout) = (&link.program, &link.layout);
    for section in &program.sections {
        let fits = |relocation: &cubin::elf::Relocation<_>| {
            let end = relocation.kind.action().map(|action| relocation.offset + action.extent());
            program.symbols.get::<crate::model::SymbolId>(relocation.symbol).is_some()
                && end.is_some_and(|end| end <= section.contents.len() as u64)
        };
        if !section.relocations.iter().all(fits) {
            return Err(format!(
                "a relocation from '{}' is out of range",
                program.modules[section.module].name
            ));
        }
    }
    for &caller in &link.live.functions {
        let mut callees = program.functions[caller]
            .calls
            .iter()
            .filter_map(|&callee| link.resolution.function(program, callee));
        if let Some(callee) = callees.find(|&callee| !link.live.contains(callee)) {
            return Err(format!("'{}' is called but removed", program.function_symbol(callee).text()));
        }
    }
    for output in &layout.sections {
        let end = output.parts.iter().try_fold(0, |end, &part| {
            let (input, offset) = (&program.sections[part], layout.section_offsets[part]?);
            (offset >= end && offset.is_multiple_of(input.align)).then_some(offset + input.size)
        });
        if end.is_none_or(|end| end > output.size) {
            return Err(format!("the parts of the section for {:?} overlap or are misaligned", output.role));
        }
    }
    if stage >= abi::STAGE_RESOURCES { shared::check(link, &shared::preview(link)) } else { Ok(()) }
}
