//! `--nvlink=compare`: both linkers run, and the build goes on with nvlink's result.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Output;

use cubin::equivalence::Comparison;
use cubin::{elf, kernels};

use super::{holding_messages, relay, run};
use crate::base::diagnostics::{Diagnostic, Diagnostics, Message, Outcome, Severity, brief, catalogue, text};
use crate::base::options::Options;
use crate::cli::normalise::CommandLine;
use crate::cli::{diff, identify, no_temporary_folder};
use crate::output::{Products, StagedFile};

/// One link can differ in every function.
const SHOWN: usize = 30;
const SHOWN_NAMES: usize = 3;

/// `link` is warpld's own, which keeps its files in memory.
pub fn link(
    line: &CommandLine,
    options: &Options,
    diagnostics: &Diagnostics<'_>,
    link: impl FnOnce(&Diagnostics<'_>) -> Outcome<Products>,
) -> Outcome {
    let fatal = |problem| diagnostics.fatal(problem);
    let (run, theirs) = run_aside(line, options).map_err(fatal)?;
    let (ours, messages) = holding_messages(diagnostics, link);
    match (&ours, run.status.success()) {
        (Err(failure), false) => {
            diagnostics.replay(&messages);
            return Err(*failure);
        }
        (Ok(_), false) => {
            diagnostics.emit(catalogue::NVLINK_DIFFERS.with("warpld links this, and nvlink does not"));
            return relay(&run, diagnostics);
        }
        (Err(_), true) => {
            let errors = messages.iter().filter(|message| message.severity >= Severity::DeferredError);
            let causes = errors.take(SHOWN).map(|error| format!("{} ({})", error.text, error.code));
            diagnostics
                .emit(catalogue::NVLINK_DIFFERS.with("nvlink links this, and warpld does not").notes(causes));
            relay(&run, diagnostics)?;
        }
        (Ok(ours), true) => {
            diagnostics.replay(&messages);
            diagnostics.emit_all(missing_warnings(&run, &messages, options))?;
            diagnostics.emit_all(differences(&theirs, ours))?;
        }
    }
    diagnostics.stop_at(Severity::DeferredError)?;

    let files = [(&options.registration_file, theirs.registration), (&options.output, Some(theirs.cubin))];
    let staged =
        files.into_iter().filter_map(|(path, contents)| Some(StagedFile::holding(path.as_ref()?, contents?)));
    StagedFile::commit_all(staged).map_err(fatal)
}

/// Runs nvlink with its files in a folder of their own, so that a failure leaves the old ones.
fn run_aside(line: &CommandLine, options: &Options) -> Result<(Output, Products), Diagnostic> {
    let folder =
        tempfile::Builder::new().prefix("warpld-").tempdir().map_err(|error| no_temporary_folder(&error))?;
    let (cubin, registration) = (folder.path().join("out.cubin"), folder.path().join("registration.c"));
    let option = |name: &str, path: &Path| [OsString::from(name), path.into()];
    let mut arguments = line.for_nvlink(&["output-file", "register-link-binaries", "dot-file"]);
    arguments.extend(option("-o", &cubin));
    if let Some(path) = &options.registration_file {
        // The links for all architectures write one file, and each heeds what is there.
        if path.is_file() {
            fs::copy(path, &registration).map_err(|error| no_temporary_folder(&error))?;
        }
        arguments.extend(option("--register-link-binaries", &registration));
    }
    let run = run(&options.toolkit, &arguments)?;
    let products =
        Products { cubin: fs::read(cubin).unwrap_or_default(), registration: fs::read(registration).ok() };
    if run.status.success() && products.cubin.is_empty() {
        return Err(catalogue::NVLINK_FAILED.with("nvlink reported success, and wrote nothing"));
    }
    if identify::maker(&products.cubin)
        .is_ok_and(|maker| maker.is_some_and(|maker| maker.starts_with(cubin::stamp::PREFIX)))
    {
        return Err(catalogue::NVLINK_FAILED.with("The toolkit's nvlink is a copy of warpld"));
    }
    Ok((run, products))
}

/// nvlink ignores `-w`, so what warpld has been told to hide does not count.
fn missing_warnings(run: &Output, messages: &[Message], options: &Options) -> Vec<Diagnostic> {
    let (said, target) = (text(&run.stderr), format!(" (target: {})", options.arch));
    let mut missing: Vec<&str> =
        said.lines().filter_map(|line| line.strip_prefix("nvlink warning : ")).collect();
    missing.dedup();
    missing
        .retain(|warning| !messages.iter().any(|message| message.text == warning.trim_end_matches(&target)));
    missing
        .into_iter()
        .map(|warning| catalogue::NVLINK_SAID.with(format!("nvlink also warns: {warning}")))
        .collect()
}

fn differences(theirs: &Products, ours: &Products) -> Vec<Diagnostic> {
    let differs =
        |what: String| catalogue::NVLINK_DIFFERS.with(format!("nvlink and warpld differ in {what}"));
    let mut found = Vec::new();
    if ours.registration.is_some() && ours.registration != theirs.registration {
        let ids = |products: &Products| {
            text(products.registration.as_deref().unwrap_or_default()).replace('\n', " ")
        };
        let warning = differs("the modules that they register".into());
        found.push(warning.note(format!("nvlink: {}", ids(theirs))).note(format!("warpld: {}", ids(ours))));
    }
    if !theirs.cubin.starts_with(elf::MAGIC) {
        // Under -emit-ptx.
        let ptx = |products: &Products| text(&products.cubin).trim_end_matches(['\0', '\n']).to_owned();
        found.extend((ptx(theirs) != ptx(ours)).then(|| differs("their PTX".into())));
        return found;
    }
    let kernels_of = |products: &Products| kernels::read(&elf::File::parse(&products.cubin)?);
    let compared =
        || Ok((Comparison::new(&theirs.cubin, &ours.cubin)?, kernels_of(theirs)?, kernels_of(ours)?));
    let (comparison, their_kernels, our_kernels) = match compared() {
        Ok(compared) => compared,
        Err::<_, cubin::Error>(cause) => {
            found.push(differs("their cubins, which cannot be compared".into()).note(cause.to_string()));
            return found;
        }
    };

    for (name, &their_kernel) in &their_kernels {
        let Some(&our_kernel) = our_kernels.get(name) else { continue };
        if (kernels::Kernel { code: our_kernel.code, ..their_kernel }) != our_kernel {
            found.push(differs(diff::describe_kernel(name, their_kernel, our_kernel)));
        }
    }
    let (marks, others): (Vec<_>, Vec<_>) =
        comparison.differences.iter().partition(|difference| difference.is_finalizer_mark());
    found.extend(others.iter().map(|difference| differs(difference.describe("nvlink", "warpld"))));
    if found.len() > SHOWN {
        let more = found.split_off(SHOWN).len();
        found.push(
            differs(format!("{more} more ways"))
                .cure("warpld diff lists all, given the output of each linker"),
        );
    }
    if !marks.is_empty() {
        let text = format!("nvlink has marked {} sections of older code as regenerated", marks.len());
        found.push(catalogue::NVLINK_REGENERATED.with(text));
    }
    if !comparison.regenerated.is_empty() {
        let count = comparison.regenerated.len();
        let text =
            format!("nvlink has given {count} of the functions other instructions, which are not compared");
        let names = comparison
            .regenerated
            .iter()
            .take(SHOWN_NAMES)
            .map(|name| format!("one is {}", brief(name.as_bytes())));
        found.push(catalogue::NVLINK_REGENERATED.with(text).notes(names));
    }
    found
}
