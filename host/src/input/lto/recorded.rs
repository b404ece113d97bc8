//! The compiler options that each piece of LTO IR carries, and that have to agree.

use super::Ir;
use crate::base::diagnostics::{Diagnostic, catalogue};

/// They change what floating-point code computes.
const MUST_MATCH: [&str; 4] = ["-ftz", "-prec_div", "-prec_sqrt", "-fmad"];
const MAX_REGISTERS: &str = "-maxreg";
const LINE_INFO: &str = "-generate-line-info";

/// What all of the program is compiled with, because some of it asked.
pub struct Spread {
    pub max_registers: Option<u32>,
    pub line_info: bool,
}

impl Ir {
    /// The option's value, which follows `=` or a space.
    fn option(&self, name: &str) -> Option<&str> {
        let mut words = self.options.split([' ', '=', '\0']).skip_while(|&word| word != name);
        words.next().map(|_| words.next().unwrap_or_default())
    }
}

/// `max_registers` is the command line's, which takes precedence.
pub fn reconcile(
    inputs: &[Ir],
    max_registers: Option<u32>,
    messages: &mut Vec<Diagnostic>,
) -> Result<Spread, Diagnostic> {
    let agreed = |name: &str, shown_as: &str| {
        let mut values = inputs.iter().filter_map(|input| Some((&input.file, input.option(name)?)));
        let Some((file, value)) = values.next() else { return Ok(None) };
        values.find(|&(_, other)| other != value).map_or(Ok(Some(value)), |(other_file, other)| {
            let problem = catalogue::LTO_OPTION_MISMATCH
                .with(format!("Cicc option values for '{shown_as}' do not match"));
            Err(problem.note(format!("it is {value} in '{file}' and {other} in '{other_file}'")))
        })
    };
    let mut spread = |name: &str, shown_as: &str, setting: &str| {
        let count = inputs.iter().filter(|input| input.option(name).is_some()).count();
        if (1..inputs.len()).contains(&count) {
            let text = format!(
                "Some objects do not have '{shown_as}' specified but others do; will build everything with '{shown_as}{setting}'"
            );
            messages.push(catalogue::LTO_OPTION_SPREAD.with(text));
        }
        count != 0
    };
    let line_info = spread(LINE_INFO, "-lineinfo", "");
    let mut max_registers = max_registers;
    if max_registers.is_none() {
        max_registers = agreed(MAX_REGISTERS, "-maxrregcount")?.and_then(|count| count.parse().ok());
        if let Some(count) = max_registers {
            spread(MAX_REGISTERS, "-maxrregcount", &format!("={count}"));
        }
    }
    for name in MUST_MATCH {
        agreed(name, &name.replace('_', "-"))?;
    }
    Ok(Spread { max_registers, line_info })
}

/// Warnings for the protection and the instrumentation that inputs asked for, and that ptxas will not add.
pub fn losses(inputs: &[Ir], given: &[String], is_whole: bool) -> Vec<Diagnostic> {
    fn value<'w>(words: impl Iterator<Item = &'w str>, option: &str) -> Option<&'w str> {
        let mut words = words
            .flat_map(|word| word.split([' ', '=', '\0']))
            .skip_while(|word| word.trim_start_matches('-') != option);
        words.nth(1).filter(|&value| value != "false")
    }
    let features = [
        (
            "device-stack-protector",
            "stack protection",
            is_whole,
            "link with -Xnvlink --force-partial-lto,--device-stack-protector=true",
        ),
        ("sanitize", "instrumentation", false, "link with -Xnvlink -Xptxas=-sanitize=memcheck"),
    ];
    let lost = |(option, feature, is_impossible, cure): (&str, &str, bool, &str)| {
        let asker = inputs.iter().find(|input| value([&*input.ptxas_options].into_iter(), option).is_some());
        let is_given = value(given.iter().map(String::as_str), option).is_some();
        let asker =
            asker.map(|input| format!("'{}'", input.file)).or(is_given.then(|| "the command line".into()))?;
        let warning =
            catalogue::LTO_DROPS_CHECKS.with(format!("LTO drops the {feature} that {asker} asks for"));
        (is_impossible || !is_given)
            .then(|| warning.cure(format!("to keep it, {cure}, or compile without -dlto")))
    };
    features.into_iter().filter_map(lost).collect()
}
