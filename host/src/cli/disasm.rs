//! `warpld disasm`: the machine code in a file, as text.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use cubin::Arch;
use sass::{Control, Instruction, Isa};

use crate::base::Context;
use crate::base::diagnostics::{
    Diagnostic, Diagnostics, Outcome, Severity, catalogue, cause, printable, qualified,
};
use crate::base::options::Options;
use crate::base::storage::{Access, Storage};
use crate::base::workers::Workers;
use crate::input::{self, Packed};
use crate::model::{Code, FunctionId, Program, isa, offset_of};
use crate::output::listing::{Details, Listing};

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
    /// Also assemble each instruction's text again, and fail unless that gives its bits and they can be issued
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
    let workers = Workers::new(arguments.threads);
    for path in &arguments.files {
        let (storage, mut has_code) = (Storage::new(Access::Map), false);
        let cubins = input::cubins(&storage, path).map_err(|problem| diagnostics.fatal(problem))?;
        for cubin in
            cubins.iter().filter(|cubin| arguments.arch.is_none_or(|arch| arch.number == cubin.arch_number))
        {
            match arguments
                .print(cubin, &workers, diagnostics)
                .map_err(|problem| diagnostics.fatal(problem))?
            {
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
    fn print(
        &self,
        packed: &Packed<'_>,
        workers: &Workers,
        diagnostics: &Diagnostics<'_>,
    ) -> Result<Printed, Diagnostic> {
        let isa = match isa(packed.arch_number) {
            Ok(isa) => isa,
            Err(why) => {
                diagnostics.emit(
                    catalogue::UNKNOWN_ARCH.with(format!("Skipped a cubin in '{}': {why}", packed.name)),
                );
                return Ok(Printed::Functions(0));
            }
        };
        let options = Options::for_rewrite(Arch::plain(packed.arch_number), None, self.threads);
        let storage = Storage::new(Access::Map);
        let program =
            packed.load(Context { options: &options, diagnostics, storage: &storage, workers })?.program;
        let is_wanted = |&id: &FunctionId| {
            let name = program.function_symbol(id).name;
            self.function.is_empty()
                || self.function.iter().any(|wanted| name == wanted.as_bytes() || qualified(name) == *wanted)
        };
        let functions: Vec<_> = program.functions.indices().filter(is_wanted).collect();
        let listing = Listing::new(&program, isa, &functions, self.details, workers);
        let heading = format!("// {}\n\t.target\tsm_{}\n", printable(&packed.name), packed.arch_number);
        match write_listing(&heading, &listing, &functions, workers) {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(Printed::ToClosedPipe),
            Err(error) => {
                return Err(catalogue::UNWRITABLE_OUTPUT
                    .with("Could not write the listing")
                    .note(cause(&error)));
            }
        }
        if self.self_check {
            for problem in
                workers.map(&functions, 1, |&id| self_check(&program, id, isa)).into_iter().flatten()
            {
                diagnostics.emit(problem);
            }
        }
        Ok(Printed::Functions(functions.len()))
    }
}

fn write_listing(
    heading: &str,
    listing: &Listing<'_, '_>,
    functions: &[FunctionId],
    workers: &Workers,
) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if !functions.is_empty() {
        out.write_all(heading.as_bytes())?;
    }
    for batch in functions.chunks(BATCH) {
        for text in workers.map(batch, 1, |&id| listing.function(id)) {
            out.write_all(text.as_bytes())?;
        }
    }
    Ok(())
}

fn self_check(program: &Program<'_>, id: FunctionId, isa: &'static Isa) -> Vec<Diagnostic> {
    let (name, mut problems) = (program.function_symbol(id).text(), Vec::new());
    for (index, instruction) in Code::new(program, id, isa).instructions.into_iter().enumerate() {
        let offset = offset_of(index);
        if let Some(why) = isa.round_trip(instruction.word, offset).err().or_else(|| objection(instruction)) {
            let text = format!("The self-check failed at offset {offset:#x} of '{name}': {why}");
            problems.push(catalogue::INTERNAL_ERROR.with(text));
        }
    }
    problems
}

/// Why a pass would not be allowed to write this instruction. Nothing is known of a word without a form.
fn objection(instruction: Instruction<'_>) -> Option<String> {
    instruction.form?;
    let objection = Control::of(instruction.word).objection().or_else(|| instruction.register_objection())?;
    Some(format!("it {objection}"))
}
