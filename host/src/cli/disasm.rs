//! `warpld disasm`: the machine code in a file, as text.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use cubin::Arch;
use sass::{Isa, SIZE};

use crate::code::listing::{Details, Listing};
use crate::code::{Code, isa};
use crate::diagnostics::{Diagnostic, Diagnostics, Outcome, Severity, catalogue, printable, qualified};
use crate::input::{self, Packed, Storage, standalone};
use crate::model::{FunctionId, Names, Program};
use crate::workers::Workers;

/// How many functions are printed before the next are begun, which bounds the memory.
const BATCH: usize = 256;

/// Print the machine code in cubins, fatbins, objects, archives, libraries and programs.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld disasm")]
pub struct Arguments {
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only the code for this architecture
    #[arg(long, value_parser = parse_arch)]
    arch: Option<Arch>,
    /// Only this function, by its mangled name or without its parameters
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    #[command(flatten)]
    details: Details,
    /// Also assemble each instruction's text again, and fail unless that gives its bits
    #[arg(long)]
    self_check: bool,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

pub fn parse_arch(text: &str) -> Result<Arch, &'static str> {
    text.strip_prefix("sm_").and_then(Arch::from_suffix).ok_or("expected an architecture such as sm_90")
}

pub fn run(arguments: Arguments, diagnostics: &Diagnostics<'_>) -> Outcome {
    for path in &arguments.files {
        let (storage, mut has_code) = (Storage::default(), false);
        let cubins = input::cubins(&storage, path).map_err(|problem| diagnostics.fatal(problem))?;
        for cubin in
            cubins.iter().filter(|cubin| arguments.arch.is_none_or(|arch| arch.number == cubin.arch_number))
        {
            match arguments.print(cubin, diagnostics).map_err(|problem| diagnostics.fatal(problem))? {
                Printed::Functions(count) => has_code |= count != 0 || arguments.function.is_empty(),
                Printed::ToClosedPipe => return Ok(()),
            }
        }
        if !has_code {
            let held: std::collections::BTreeSet<_> =
                cubins.iter().map(|cubin| format!("sm_{}", cubin.arch_number)).collect();
            let problem = catalogue::BAD_INPUT.with(format!(
                "'{}' has no {}machine code",
                path.display(),
                if held.is_empty() { "" } else { "such " }
            ));
            return Err(diagnostics.fatal(problem.notes(
                (!held.is_empty()).then(|| format!("it has code for {}", Vec::from_iter(held).join(", "))),
            )));
        }
    }
    diagnostics.report_omissions();
    diagnostics.stop_at(Severity::Error)
}

enum Printed {
    Functions(usize),
    ToClosedPipe,
}

impl Arguments {
    fn print(&self, packed: &Packed<'_>, diagnostics: &Diagnostics<'_>) -> Result<Printed, Diagnostic> {
        let isa = match isa(packed.arch_number) {
            Ok(isa) => isa,
            Err(why) => {
                diagnostics.emit(
                    catalogue::UNKNOWN_ARCH.with(format!("Skipped a cubin in '{}': {why}", packed.name)),
                );
                return Ok(Printed::Functions(0));
            }
        };
        let (storage, names) = (Storage::default(), Names::default());
        let cubin = packed
            .unpack(&storage)
            .and_then(|image| standalone::read(image, &packed.name, &names, &storage.arena()));
        let program = cubin
            .map_err(|why| {
                catalogue::BAD_INPUT.with(format!("Could not read input file '{}': {why}", packed.name))
            })?
            .program;
        let is_wanted = |&id: &FunctionId| {
            let name = program.function_symbol(id).name;
            self.function.is_empty()
                || self.function.iter().any(|wanted| name == wanted.as_bytes() || qualified(name) == *wanted)
        };
        let (functions, workers): (Vec<_>, _) =
            (program.functions.indices().filter(is_wanted).collect(), Workers::or_all(self.threads));
        let listing = Listing::new(&program, isa, &functions, self.details, workers);
        let heading = format!("// {}\n\t.target\tsm_{}\n", printable(&packed.name), packed.arch_number);
        let texts =
            functions.chunks(BATCH).flat_map(|batch| workers.map(batch, 1, |&id| listing.function(id)));
        let mut out = std::io::stdout().lock();
        match [heading]
            .into_iter()
            .filter(|_| !functions.is_empty())
            .chain(texts)
            .try_for_each(|text| out.write_all(text.as_bytes()))
        {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => return Ok(Printed::ToClosedPipe),
            Err(error) => {
                return Err(catalogue::UNWRITABLE_OUTPUT
                    .with("Could not write the listing")
                    .note(crate::diagnostics::cause(&error)));
            }
            Ok(()) => {}
        }
        if self.self_check {
            workers
                .map(&functions, 1, |&id| self_check(&program, id, isa))
                .into_iter()
                .flatten()
                .for_each(|problem| diagnostics.emit(problem));
        }
        Ok(Printed::Functions(functions.len()))
    }
}

fn self_check(program: &Program<'_>, id: FunctionId, isa: &'static Isa) -> Vec<Diagnostic> {
    let instructions = (0..).step_by(SIZE as usize).zip(Code::new(program, id, isa).instructions);
    let failures = instructions
        .filter_map(|(offset, instruction)| Some((offset, isa.round_trip(instruction.word, offset).err()?)));
    let name = program.function_symbol(id).text();
    failures
        .map(|(offset, why)| {
            catalogue::INTERNAL_ERROR
                .with(format!("The self-check failed at offset {offset:#x} of '{name}': {why}"))
        })
        .collect()
}
