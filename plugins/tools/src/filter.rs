//! Which functions a tool works on.

use warpld_plugin::abi::{Descriptor, Setting};
use warpld_plugin::{Function, Link, Result, SettingType, Severity};
use wildmatch::WildMatch;

pub const FUNCTIONS: Setting<'static> = Setting::of(
    SettingType::String,
    "functions",
    "Only functions whose names match one of these patterns, with commas between",
);
pub const SKIP: Setting<'static> =
    Setting::of(SettingType::String, "skip", "Leave out functions whose names match one of these patterns");

pub const LEFT_OUT: Descriptor<'static> = Descriptor::of(
    Severity::Warning,
    "left-out",
    "Code cannot be inserted into this function, so the tool does not see what happens in it.",
);
pub const NO_LINES: Descriptor<'static> = Descriptor::of(
    Severity::Warning,
    "no-lines",
    "The inputs have no line tables, so the tool cannot name source lines. Compile them with -lineinfo or -G.",
);

pub fn patterns(link: &Link<'_>, option: &str) -> Option<Vec<WildMatch>> {
    let list = link.option(option).as_str()?;
    Some(list.split(',').map(str::trim).filter(|pattern| !pattern.is_empty()).map(WildMatch::new).collect())
}

/// A pattern may match the symbol's name, the demangled name, or that without its result and parameters.
fn matches(link: &Link<'_>, patterns: &[WildMatch], function: Function<'_>) -> bool {
    let readable = link.demangle(function.name());
    let qualified =
        readable.split(['(', '<']).next().and_then(|name| name.rsplit(' ').next()).unwrap_or_default();
    let names = [&*function.to_string(), &readable, qualified];
    patterns.iter().any(|pattern| names.iter().any(|name| pattern.matches(name)))
}

#[derive(Default)]
pub struct Filter {
    wanted: Option<Vec<WildMatch>>,
    unwanted: Option<Vec<WildMatch>>,
}

impl Filter {
    pub fn from_options(link: &Link<'_>) -> Self {
        Self { wanted: patterns(link, "functions"), unwanted: patterns(link, "skip") }
    }

    pub fn allows(&self, link: &Link<'_>, function: Function<'_>) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| matches(link, wanted, function))
            && !self.unwanted.as_ref().is_some_and(|unwanted| matches(link, unwanted, function))
    }
}

/// Whether it is not a tool's, not left out by the user, and not part of NVIDIA's device runtime, which uses memory that
/// only the driver knows.
pub fn is_of_program(function: Function<'_>) -> bool {
    let symbol = function.symbol();
    !symbol.is_added() && !symbol.is_left_out() && !symbol.file().to_string().contains("libcudadevrt.a:")
}

/// The program's own live functions that pass the filter. It warns of those into which nothing can be inserted.
pub fn chosen<'l>(link: &'l Link<'_>, filter: &Filter) -> Result<Vec<Function<'l>>> {
    let (mut functions, mut has_matched) = (Vec::new(), false);
    for function in
        link.live_functions().filter(|&function| is_of_program(function) && filter.allows(link, function))
    {
        has_matched = true;
        match function.why_immovable() {
            Some(why) => {
                link.emit(LEFT_OUT, format!("'{}' is left out: {why}", link.demangle(function.name())))
            }
            None => functions.push(function),
        }
    }
    // Without -rdc the function may well be in another file, and the link then has no code at all.
    let is_all_code =
        link.live_functions().any(|function| is_of_program(function) && !function.symbol().is_fixed());
    if filter.wanted.is_some() && !has_matched && is_all_code {
        return Err("no function of the program matches the option 'functions'".into());
    }
    if !functions.is_empty() && functions.iter().all(|function| function.frames(0).is_empty()) {
        link.emit(NO_LINES, "the program has no line tables; compile it with -lineinfo");
    }
    Ok(functions)
}
