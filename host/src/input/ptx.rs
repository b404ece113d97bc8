//! Compiles PTX with the toolkit's `ptxas`.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use cubin::Arch;
use cubin::note;

use crate::base::cache::{Compiled, Key};
use crate::base::diagnostics::{Diagnostic, catalogue, cause};
use crate::base::{Context, child};

/// One PTX module.
pub struct Ptx<'p> {
    /// The input that holds it.
    pub file: &'p str,
    pub text: &'p [u8],
    /// The ptxas options that go with it. Those of the command line take precedence.
    pub options: &'p [u8],
    pub arch: Arch,
    /// Whether it is the whole program, so that ptxas gives a linked cubin.
    pub is_whole: bool,
    /// Whether nothing else is compiled meanwhile, so that ptxas may have the other threads.
    pub is_alone: bool,
}

/// What stands for the input's name in the remarks that are kept.
const INPUT: &str = "\0";
/// Less PTX than this is compiled before more threads would pay.
const PARALLEL_SIZE: usize = 32 << 10;
const SPLIT: &str = "-split-compile";

/// Returns the cubin. What ptxas says on the way is added to `messages`.
pub fn compile(
    ptx: &Ptx<'_>,
    context: Context<'_>,
    messages: &mut Vec<Diagnostic>,
) -> Result<Vec<u8>, Diagnostic> {
    let (file, options) = (ptx.file, context.options);
    let ptxas = options.toolkit.ptxas();
    let ptxas = ptxas.map_err(|problem| problem.note(format!("ptxas is needed for the PTX in '{file}'")))?;
    let ptxas = std::path::absolute(ptxas).unwrap_or_default();
    let text = &ptx.text[..memchr::memchr(0, ptx.text).unwrap_or(ptx.text.len())];
    let arguments = arguments(ptx, context);

    let compile = || {
        let is_split = arguments.iter().any(|word| word.to_string_lossy().contains(SPLIT));
        if ptx.is_alone && text.len() >= PARALLEL_SIZE && !is_split {
            return context.workers.lend_threads(|threads| run_split(&ptxas, &arguments, text, threads));
        }
        run(&ptxas, &arguments, text)
    };
    let key = || {
        let mut key = Key::new(&ptxas, &arguments)?;
        // That of the real program, if this one is a wrapper.
        key.add(options.toolkit.ask_release().answer()?.to_string().as_bytes());
        key.add(&[ptx.is_alone.into()]);
        key.add(text);
        Some(key)
    };
    let compiled = match options.compilers.cache.as_ref().and_then(|cache| Some((cache, key()?))) {
        Some((cache, key)) => cache.fetch(&key, compile),
        None => compile(),
    };

    let named = |lines: Vec<String>| Vec::from_iter(lines.iter().map(|line| line.replace(INPUT, file)));
    let Compiled { product, remarks } = compiled.map_err(|causes| {
        let text = format!("Could not compile the PTX in '{file}' for {}", ptx.arch);
        catalogue::COMPILER_FAILED.with(text).notes(named(causes))
    })?;
    let said = named(remarks);
    if said.iter().any(|line| line.contains("warning :")) {
        messages.push(
            catalogue::COMPILER_WARNING.with(format!("ptxas warned about the PTX in '{file}'")).notes(said),
        );
    } else if !said.is_empty() {
        messages
            .push(catalogue::COMPILER_INFO.with(format!("ptxas compiled the PTX in '{file}'")).notes(said));
    }
    Ok(product)
}

/// All but the files.
fn arguments(ptx: &Ptx<'_>, context: Context<'_>) -> Vec<OsString> {
    let given = &context.options.compilers;
    let mut arguments = Vec::new();
    for word in ptx.options.split(|&byte| byte == 0 || byte.is_ascii_whitespace()) {
        if !(word.is_empty() || given.max_registers.is_some() && word.starts_with(b"-maxrregcount=")) {
            arguments.push(OsStr::from_bytes(word).to_owned());
        }
    }
    arguments.extend(given.ptxas.iter().map(OsString::from));
    arguments.extend(given.max_registers.map(|count| format!("-maxrregcount={count}").into()));
    arguments.extend([format!("-arch={}", ptx.arch).into(), "-m64".into()]);
    if !ptx.is_whole {
        arguments.push("-c".into());
    }
    arguments
}

/// ptxas gives the same code on any number of threads, but notes that number in the cubin. So the number is kept to one
/// digit, which is then overwritten.
fn run_split(
    ptxas: &Path,
    arguments: &[OsString],
    text: &[u8],
    threads: usize,
) -> Result<Compiled, Vec<String>> {
    const ALL_CORES: usize = 0;
    let has_all_cores = std::thread::available_parallelism().is_ok_and(|cores| threads >= cores.get());
    let count = if threads > 9 && has_all_cores { ALL_CORES } else { threads.min(9) };
    let mut compiled = run(ptxas, &[arguments, &[format!("{SPLIT}={count}").into()]].concat(), text)?;
    note::replace_option(&mut compiled.product, &format!("{SPLIT} {count}"), &format!("{SPLIT} 1"));
    Ok(compiled)
}

/// An error is the lines that give its cause.
fn run(ptxas: &Path, arguments: &[OsString], text: &[u8]) -> Result<Compiled, Vec<String>> {
    let could_not_run = |error: io::Error| vec![format!("running {}: {}", ptxas.display(), cause(&error))];
    // Files in memory need no TMPDIR, and not even a kill leaves them behind.
    let mut command = Command::new(ptxas);
    let (mut input, input_path) = child::share_file(&mut command).map_err(could_not_run)?;
    let (mut output, output_path) = child::share_file(&mut command).map_err(could_not_run)?;
    input.write_all(text).map_err(could_not_run)?;
    command.args(arguments).args([&input_path, "-o", &output_path]);
    let run = child::end_with_us(&mut command).output().map_err(could_not_run)?;

    let said = [run.stdout, run.stderr].concat();
    let mut remarks: Vec<_> =
        String::from_utf8_lossy(&said).lines().map(|line| line.replace(&input_path, INPUT)).collect();
    if !run.status.success() {
        if remarks.is_empty() {
            remarks.push(format!("ptxas ended with {}", run.status));
        }
        return Err(remarks);
    }
    let mut product = Vec::new();
    output.read_to_end(&mut product).map_err(could_not_run)?;
    Ok(Compiled { product, remarks })
}
