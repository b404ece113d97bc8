//! The options for link-time optimisation, and for the compilers that a link may run.

use std::path::PathBuf;

use crate::base::cache::Cache;
use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::base::options::{CompilerOptions, LtoScope};

#[derive(clap::Args)]
#[command(next_help_heading = "LTO and PTX")]
pub struct Compilers {
    /// Optimise across the inputs that hold LTO IR
    #[arg(long, visible_aliases = ["lto", "link-time-opt"])]
    dlto: bool,
    /// With -dlto, write the optimised PTX in place of a cubin
    #[arg(long)]
    emit_ptx: bool,
    /// With -dlto, keep functions visible even if no other input has code
    #[arg(long, conflicts_with = "force_whole_lto")]
    force_partial_lto: bool,
    /// With -dlto, compile the whole program as one if all of it is LTO IR (the default)
    #[arg(long)]
    force_whole_lto: bool,
    /// The nvvm folder of the toolkit to use
    #[arg(long, value_name = "DIR")]
    pub nvvmpath: Option<PathBuf>,
    /// With -dlto, trade the speed of the code for that of compiling it
    #[arg(long = "Ofast-compile", visible_alias = "Ofc", value_name = "LEVEL", value_parser = ["0", "min", "mid", "max"])]
    fast_compile: Option<String>,
    /// Options for the compiler of LTO IR
    #[arg(long = "Xnvvm", value_name = "OPTIONS", value_delimiter = ',')]
    nvvm: Vec<String>,
    /// Options for ptxas
    #[arg(long = "Xptxas", value_name = "OPTIONS", value_delimiter = ',')]
    ptxas: Vec<String>,
    /// The most registers that compiled code may use
    #[arg(long, value_name = "N")]
    maxrregcount: Option<u32>,
    /// How many threads each compiler may use; 0 is one for each core
    #[arg(long, value_name = "N")]
    split_compile: Option<u32>,
    /// The same as --split-compile
    #[arg(long, value_name = "N")]
    split_compile_extended: Option<u32>,
    /// Whether compiled code gets stack canaries [default: as ptxas decides]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    device_stack_protector: Option<bool>,
    /// The smallest frame that gets a canary
    #[arg(long, value_name = "BYTES")]
    device_stack_protector_frame_size_threshold: Option<u32>,
    /// With -g, leave the debug sections out of compiled code
    #[arg(long)]
    suppress_debug_info: bool,
    /// Keep what the compilers make of PTX and LTO IR in this folder, and reuse it
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// The most that the cache may hold, in bytes or with K, M or G [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    cache_size: Option<u64>,
}

const DEFAULT_CACHE_SIZE: u64 = 1 << 30;

fn size(text: &str) -> Result<u64, &'static str> {
    let (number, unit) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim().to_uppercase().trim_end_matches("IB").trim_end_matches('B') {
        "" => Some(1),
        "K" => Some(1 << 10),
        "M" => Some(1 << 20),
        "G" => Some(1 << 30),
        _ => None,
    };
    let size = number.parse::<u64>().ok().zip(unit).and_then(|(number, unit)| number.checked_mul(unit));
    size.filter(|&size| size != 0).ok_or("expected a whole size above 0, such as 500M or 2G")
}

/// nvcc passes several options in one word.
fn words(values: &[String]) -> impl Iterator<Item = &str> {
    values.iter().flat_map(|value| value.split_whitespace())
}

impl Compilers {
    pub fn into_options(self, debug: bool) -> Result<CompilerOptions, Diagnostic> {
        let fast_compile = self.fast_compile.filter(|level| level != "0");
        let unmet = [
            (self.emit_ptx && !self.dlto, "-emit-ptx", "-dlto"),
            (self.force_partial_lto && !self.dlto, "-force-partial-lto", "-dlto"),
            (self.force_whole_lto && !self.dlto, "-force-whole-lto", "-dlto"),
            (fast_compile.is_some() && !self.dlto, "--Ofast-compile", "-dlto"),
            (self.suppress_debug_info && !debug, "-suppress-debug-info", "-g"),
            (self.cache_size.is_some() && self.cache.is_none(), "--cache-size", "--cache"),
        ];
        if let Some((_, option, needed)) = unmet.into_iter().find(|&(is_unmet, ..)| is_unmet) {
            return Err(
                catalogue::BAD_OPTION.with(format!("Conflicting options '{option}' and 'no {needed}'"))
            );
        }
        let split = self
            .split_compile
            .or(self.split_compile_extended)
            .map(|threads| format!("-split-compile={threads}"));
        let nvvm = words(&self.nvvm)
            .map(String::from)
            .chain(fast_compile.iter().map(|level| format!("-Ofast-compile={level}")));
        let ptxas = [
            split.clone(),
            fast_compile.as_ref().map(|level| format!("-Ofc={level}")),
            self.device_stack_protector.map(|on| format!("--device-stack-protector={on}")),
            self.device_stack_protector_frame_size_threshold
                .map(|size| format!("--device-stack-protector-frame-size-threshold={size}")),
            self.suppress_debug_info.then(|| "--suppress-debug-info".into()),
        ];
        Ok(CompilerOptions {
            lto: self.dlto.then_some(if self.force_partial_lto {
                LtoScope::Partial
            } else {
                LtoScope::WholeIfPossible
            }),
            emit_ptx: self.emit_ptx,
            max_registers: self.maxrregcount,
            nvvm: nvvm.map(|option| format!("-Xnvvm={option}")).chain(split).collect(),
            ptxas: words(&self.ptxas).map(String::from).chain(ptxas.into_iter().flatten()).collect(),
            cache: self.cache.map(|folder| Cache::new(folder, self.cache_size.unwrap_or(DEFAULT_CACHE_SIZE))),
        })
    }
}
