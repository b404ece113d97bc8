//! Link-time optimisation: all inputs' LTO IR becomes one piece of PTX, and that becomes one cubin.

mod declarations;
mod nvjitlink;
mod recorded;

use std::collections::{BTreeMap, BTreeSet};

use cubin::host::ReferenceList;

pub use declarations::Declaration;
use nvjitlink::Compiler;

use super::ptx::{self, Ptx};
use crate::base::diagnostics::{Diagnostic, catalogue, text};
use crate::base::options::{KeptKernels, LtoScope};
use crate::input::Loaded;
use crate::model::is_driver_function;

/// What messages call the result.
pub const NAME: &str = "lto.cubin";

/// One translation unit.
pub struct Ir {
    /// The input that holds it.
    pub file: String,
    pub container: Container,
    pub bytes: Vec<u8>,
    pub options: String,
    /// Those that ptxas would get for the same code without LTO, if the input has it as PTX too.
    pub ptxas_options: String,
    /// Empty unless the input has the same code as PTX or as a cubin too.
    pub declarations: Vec<Declaration>,
}

/// How the IR is packed.
#[derive(Clone, Copy)]
pub enum Container {
    /// As a fatbin's only entry.
    Fatbin,
    /// As `nvcc -ltoir` and NVRTC write it.
    Bare,
}

impl Ir {
    pub fn new(file: &str, container: Container, bytes: Vec<u8>) -> Self {
        let (options, ptxas_options) = (String::new(), String::new());
        Self { file: file.into(), container, bytes, options, ptxas_options, declarations: Vec::new() }
    }
}

pub enum Product {
    /// The output itself: the PTX that was asked for, or ptxas's cubin of the whole program.
    Finished(Vec<u8>),
    /// A cubin to link with the other inputs.
    Relocatable(Vec<u8>),
}

/// `is_all_code` says that no other input has device code. What the compilers say is added to `messages`.
pub fn compile(
    loaded: &Loaded<'_>,
    inputs: &[Ir],
    is_all_code: bool,
    has_passes: bool,
    messages: &mut Vec<Diagnostic>,
) -> Result<Product, Diagnostic> {
    let (options, arch) = (loaded.options, loaded.options.arch);
    let spread = recorded::reconcile(inputs, options.compilers.max_registers, messages)?;
    messages.extend(declarations::mismatches(inputs));
    let root = options.toolkit.root().map_err(|problem| problem.note("-dlto needs its compilers"))?;
    let compiler = Compiler::find(root);
    let mut common = vec![format!("-arch={arch}"), "-lto".into(), "-ptx".into(), "-no-cache".into()];
    common.extend(spread.max_registers.map(|count| format!("-maxrregcount={count}")));
    common.extend(spread.line_info.then(|| "-lineinfo".into()));
    common.extend(options.debug.then(|| "-g".into()));
    common.extend(options.compilers.nvvm.iter().cloned());
    let run = |more: Vec<String>| {
        compiler.compile(inputs, &[common.clone(), more].concat(), options.compilers.cache.as_ref())
    };

    let may_be_whole =
        is_all_code && !options.relocatable && options.compilers.lto == Some(LtoScope::WholeIfPossible);
    let whole = may_be_whole
        .then(|| run(used_names(loaded)))
        .transpose()?
        .filter(|compiled| stands_alone(&compiled.product));
    let is_whole = whole.is_some() && !has_passes && !options.needs_own_link();
    let compiled = whole.map_or_else(|| run(vec!["-Xnvvm=--force-device-c".into()]), Ok)?;
    if !compiled.remarks.is_empty() {
        let is_warning = compiled.remarks.iter().any(|line| line.to_lowercase().contains("warning"));
        let kind = if is_warning { &catalogue::COMPILER_WARNING } else { &catalogue::COMPILER_INFO };
        messages.push(kind.with("NVVM remarked on the LTO IR").notes(compiled.remarks));
    }
    messages.extend(recorded::losses(inputs, &options.compilers.ptxas, is_whole));
    if options.compilers.emit_ptx {
        return Ok(Product::Finished(compiled.product));
    }

    let mut flags: Vec<_> =
        spread.max_registers.map(|count| format!("-maxrregcount={count}")).into_iter().collect();
    flags.extend(options.debug.then(|| "-g".into()));
    // No link follows that could report the kernels' resources.
    flags.extend((is_whole && options.verbose).then(|| "-v".into()));
    let flags = flags.join(" ");
    let cubin = ptx::compile(
        &Ptx {
            file: "lto.ptx",
            text: &compiled.product,
            options: flags.as_bytes(),
            arch,
            is_whole,
            is_alone: true,
        },
        loaded.context,
        messages,
    )?;
    if !is_whole {
        return Ok(Product::Relocatable(cubin));
    }
    let marked = cubin::stamp::add(&cubin, crate::base::STAMP)
        .map_err(|cause| catalogue::COMPILER_FAILED.with(format!("Could not read ptxas's cubin: {cause}")))?;
    Ok(Product::Finished(marked))
}

/// The options that let the compiler remove the kernels and variables that the host does not use.
fn used_names(loaded: &Loaded<'_>) -> Vec<String> {
    match (&loaded.options.kept_kernels, &loaded.inputs.references) {
        (KeptKernels::Matching { kernels, variables }, _) => {
            let mut options: Vec<_> = kernels.iter().map(|part| format!("-kernels-used=*{part}*")).collect();
            options.extend(variables.iter().map(|part| format!("-variables-used=*{part}*")));
            // The compiler refuses this beside a list of variables, which implies it.
            if variables.is_empty() {
                options.push("-optimize-unused-variables".into());
            }
            options
        }
        // -kernels-used and -variables-used would also keep each name that merely contains a pattern.
        (KeptKernels::NamedByHost, Some(references)) => {
            let mut lists: BTreeMap<ReferenceList, BTreeSet<_>> = BTreeMap::new();
            for (list, pattern) in references {
                lists.entry(*list).or_default().insert(text(pattern));
            }
            let mut options = vec!["-Xnvvm=-has-global-host-info".to_owned()];
            for (list, patterns) in lists {
                options.push(format!("-Xnvvm={}={}", list_option(list), Vec::from_iter(patterns).join(",")));
            }
            options
        }
        _ => Vec::new(),
    }
}

fn list_option(list: ReferenceList) -> &'static str {
    match list {
        ReferenceList::Kernels => "-host-ref-ek",
        ReferenceList::StaticKernels => "-host-ref-ik",
        ReferenceList::Variables => "-host-ref-eg",
        ReferenceList::StaticVariables => "-host-ref-ig",
        ReferenceList::Constants => "-host-ref-ec",
        ReferenceList::StaticConstants => "-host-ref-ic",
    }
}

/// Whether the PTX has a kernel, and needs nothing that the driver does not supply.
fn stands_alone(ptx: &[u8]) -> bool {
    let declarations = || {
        ptx.split(|&byte| byte == b'\n')
            .filter(|line| line.starts_with(b"."))
            .map(|line| line.split(u8::is_ascii_whitespace))
    };
    let is_supplied = |mut words: std::slice::Split<'_, u8, _>| {
        words.any(|word: &[u8]| {
            word == b".shared" || is_driver_function(word.strip_suffix(b"(").unwrap_or(word))
        })
    };
    declarations().any(|mut words| words.any(|word| word == b".entry"))
        && declarations().filter(|words| words.clone().next() == Some(b".extern")).all(is_supplied)
}
