//! `--time-passes`, `--print-after` and `--verify-each`.

use std::io::{self, Write};

use warpld_plugin::abi;

use super::pipeline::{Origin, Step};
use super::runner::Running;
use crate::base::diagnostics::{Diagnostic, Outcome, catalogue};
use crate::edit::Editor;
use crate::link::layout::{Layout, shared};
use crate::link::{Pruned, Stage};
use crate::model::{Program, isa};
use crate::output::listing::{Details, Listing};
use crate::plugin::View;

/// Ways to look inside a run.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Looking inside a link")]
pub struct Inspection {
    /// Print the model after this phase or pass
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    print_after: Vec<String>,
    /// Check the model after each phase and pass
    #[arg(long)]
    verify_each: bool,
    /// Print the time that each phase and pass takes
    #[arg(long)]
    time_passes: bool,
}

impl Inspection {
    pub(super) fn is_printing(&self) -> bool {
        !self.print_after.is_empty()
    }

    /// An error for each name after `--print-after` that would have no effect.
    pub(super) fn unknown_steps(&self, steps: &[Step<'_>]) -> impl Iterator<Item = Diagnostic> {
        let names = || steps.iter().map(Step::name);
        let absent = self.print_after.iter().filter(move |name| !names().any(|step| step == *name));
        absent.map(move |name| Origin::Flag("--print-after").unknown("step", name, names()))
    }

    pub(super) fn after(&self, Running { step, start, .. }: &Running<'_>, state: &Editor<'_, '_>) -> Outcome {
        let (name, diagnostics) = (step.name(), state.loaded.diagnostics);
        if self.time_passes {
            let text = format!("{:9.3} ms  {name}", start.elapsed().as_secs_f64() * 1e3);
            diagnostics.emit(catalogue::PASS_TIME.with(text));
        }
        // A pass that replaces a phase has its name, and its decision shows only after the phase.
        let is_replacement = matches!(step, Step::Pass(invocation) if invocation.replaces().is_some());
        if !is_replacement && self.print_after.iter().any(|wanted| wanted == name) {
            // With standard error closed there is nobody to tell.
            let _ = print(state, name, &mut io::BufWriter::new(io::stderr()));
        }
        if self.verify_each
            && let Err(fault) = check_model(state)
        {
            let text = format!("The model is inconsistent after '{name}': {fault}");
            return Err(diagnostics.fatal(catalogue::INTERNAL_ERROR.with(text)));
        }
        Ok(())
    }
}

/// Prints what a pass at this point would see.
fn print(state: &Editor<'_, '_>, step: &str, out: &mut impl Write) -> io::Result<()> {
    let (view, loaded) = (View::new(state), &*state.loaded);
    writeln!(out, "# after {step} (stage {})", state.stage)?;
    print_functions(&view, state.stage, out)?;
    print_variables(&view, out)?;
    print_results(&view, out)?;
    if state.stage == Stage::Code
        && let Ok(isa) = isa(loaded.options.arch.number)
    {
        let details = Details { control: true, ..Details::default() };
        let listing = Listing::new(&loaded.program, isa, view.live_functions(), details, loaded.workers);
        for &id in view.live_functions() {
            out.write_all(listing.function(id).as_bytes())?;
        }
    }
    out.flush()
}

fn escaped(name: abi::Bytes<'_>) -> String {
    name.to_string().escape_debug().to_string()
}

fn print_functions(view: &View<'_, '_>, stage: Stage, out: &mut impl Write) -> io::Result<()> {
    let (modules, symbols) = (view.modules().unwrap_or_default(), view.symbols().unwrap_or_default());
    for (id, function) in (0..).zip(view.functions().unwrap_or_default()) {
        let abi::Function { name, symbol, flags, registers, frame_size, .. } = *function;
        let kind = if flags & abi::IS_KERNEL != 0 { "kernel" } else { "function" };
        let state = if stage >= Stage::Pruned && flags & abi::IS_LIVE == 0 { ", removed" } else { "" };
        let file = modules[symbols[symbol as usize].module as usize].name;
        writeln!(
            out,
            "{kind} {} from {file}: {registers} registers, {frame_size} frame{state}",
            escaped(name)
        )?;
        for call in view.calls(id).unwrap_or_default() {
            let verb = match call.kind {
                abi::CALL_DIRECT => "calls",
                abi::CALL_INDIRECT => "may call",
                _ => "takes the address of",
            };
            writeln!(out, "  {verb} {}", escaped(symbols[call.symbol as usize].name))?;
        }
    }
    Ok(())
}

fn print_variables(view: &View<'_, '_>, out: &mut impl Write) -> io::Result<()> {
    for (id, symbol) in (0..).zip(view.symbols().unwrap_or_default()) {
        if symbol.kind != abi::SYMBOL_VARIABLE || ![id, abi::NONE].contains(&symbol.definition) {
            continue;
        }
        let space = match symbol.space {
            abi::SPACE_GLOBAL => "global",
            abi::SPACE_SHARED => "shared",
            abi::SPACE_CONSTANT => "constant",
            _ => "other",
        };
        let place =
            if symbol.offset == abi::NO_OFFSET { String::new() } else { format!(" at {:#x}", symbol.offset) };
        writeln!(out, "{space} variable {}: {} bytes{place}", escaped(symbol.name), symbol.size)?;
    }
    Ok(())
}

fn print_results(view: &View<'_, '_>, out: &mut impl Write) -> io::Result<()> {
    let functions = view.functions().unwrap_or_default();
    for &abi::Kernel { function, registers, barriers, stack, .. } in view.kernels().unwrap_or_default() {
        let name = escaped(functions[function as usize].name);
        let stack = if stack == abi::NONE { "unknown".into() } else { stack.to_string() };
        writeln!(out, "resources {name}: {registers} registers, {barriers} barriers, {stack} stack")?;
    }
    for section in view.output_sections().unwrap_or_default() {
        writeln!(
            out,
            "section {}: {} bytes, aligned to {}",
            escaped(section.name),
            section.size,
            section.align
        )?;
    }
    Ok(())
}

/// Checks what later phases rely on, as far as the link has come.
fn check_model(state: &Editor<'_, '_>) -> Result<(), String> {
    check_relocations(&state.loaded.program)?;
    let Some(link) = state.results.pruned(state.loaded) else { return Ok(()) };
    check_calls(&link)?;
    if let Some(layout) = state.results.layout {
        check_layout(&link.program, layout)?;
    }
    if state.stage >= Stage::Resources {
        shared::check(&link, &shared::preview(&link, &state.decisions.layout))?;
    }
    Ok(())
}

fn check_relocations(program: &Program<'_>) -> Result<(), String> {
    for section in &program.sections {
        for relocation in &section.relocations {
            let end = relocation.kind.action().map(|action| relocation.offset + action.extent());
            let fits = end.is_some_and(|end| end <= section.contents.len() as u64);
            if !fits || relocation.symbol.index() >= program.symbols.len() {
                return Err(format!(
                    "a relocation from '{}' is out of range",
                    program.modules[section.module].name
                ));
            }
        }
    }
    Ok(())
}

fn check_calls(link: &Pruned<'_, '_>) -> Result<(), String> {
    let program = &link.program;
    for &caller in &link.live.functions {
        for &symbol in &program.functions[caller].calls {
            if let Some(callee) = link.resolution.function(program, symbol)
                && !link.live.contains(callee)
            {
                return Err(format!("'{}' is called but removed", program.function_symbol(callee).text()));
            }
        }
    }
    Ok(())
}

fn check_layout(program: &Program<'_>, layout: &Layout<'_>) -> Result<(), String> {
    for output in &layout.sections {
        let mut end = 0;
        for &part in &output.parts {
            let input = &program.sections[part];
            let fits = |&offset: &u64| {
                offset >= end && offset.is_multiple_of(input.align) && offset + input.size <= output.size
            };
            let Some(offset) = layout.section_offsets[part].filter(fits) else {
                return Err(format!(
                    "the parts of the section for {:?} overlap or are misaligned",
                    output.role
                ));
            };
            end = offset + input.size;
        }
    }
    Ok(())
}
