//! `warpld generate`: the man page and shell completions, from the same definitions as `--help`.

use std::io::{self, Write};

use clap::{Arg, ArgAction, Command, CommandFactory, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::SUBCOMMANDS;
use crate::base::diagnostics::{Diagnostics, Outcome};

const ENVIRONMENT: [(&str, &str); 6] = [
    ("WARPLD_FLAGS", "More arguments for each link."),
    ("WARPLD_PIPELINE", "The pipeline, unless --pipeline names one."),
    ("WARPLD_LOG", "Print the events of warpld and its plugins from this level up."),
    ("CUDA_HOME, CUDA_PATH", "The toolkit, unless an option or the overlay names one."),
    ("MAKEFLAGS", "The jobserver that it names limits the threads."),
    ("NO_COLOR", "Messages have no colour."),
];

/// Print the man page, or the completions for a shell.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld generate")]
pub struct Arguments {
    #[arg(ignore_case = true)]
    what: Product,
}

#[derive(Clone, Copy, ValueEnum)]
enum Product {
    Man,
    Bash,
    Zsh,
    Fish,
}

pub fn run(Arguments { what }: Arguments, diagnostics: &Diagnostics<'_>) -> Outcome {
    let mut text = Vec::new();
    let mut complete = |shell| clap_complete::generate(shell, &mut everything(), "warpld", &mut text);
    match what {
        Product::Bash => complete(Shell::Bash),
        Product::Zsh => complete(Shell::Zsh),
        Product::Fish => complete(Shell::Fish),
        Product::Man => man_page(&mut text).expect("memory can be written"),
    }
    super::print(&text, diagnostics)
}

/// The link's options, and the subcommands with theirs.
pub fn everything() -> Command {
    let subcommands = SUBCOMMANDS.iter().map(|subcommand| (subcommand.syntax)().name(subcommand.name));
    // clap's own would point to a longer form.
    let help = Arg::new("help").short('h').long("help").action(ArgAction::HelpShort).help("Print help");
    let link = super::arguments::Arguments::command().disable_help_flag(true).arg(help);
    link.subcommands(subcommands).disable_help_subcommand(true)
}

/// One page for everything.
fn man_page(out: &mut Vec<u8>) -> io::Result<()> {
    let mut command = everything();
    command.build();
    let man = Man::new(command.clone());
    man.render_title(out)?;
    man.render_name_section(out)?;
    let mut roff = Roff::new();
    roff.control("SH", ["SYNOPSIS"]);
    for line in command.render_usage().to_string().trim_start_matches("Usage:").lines() {
        roff.text([roman(line.trim())]).control("br", []);
    }
    roff.control("SH", ["DESCRIPTION"])
        .text([roman(command.get_after_help().unwrap_or_default().to_string())]);
    roff.to_writer(out)?;
    man.render_options_section(out)?;

    let mut roff = Roff::new();
    roff.control("SH", ["COMMANDS"]);
    for subcommand in command.get_subcommands_mut() {
        roff.control("SS", [subcommand.get_name()]).control("nf", []);
        for line in subcommand.render_help().to_string().lines() {
            roff.text([roman(line)]);
        }
        roff.control("fi", []);
    }
    roff.control("SH", ["ENVIRONMENT"]);
    for (name, meaning) in ENVIRONMENT {
        roff.control("TP", []).text([bold(name)]).text([roman(meaning)]);
    }
    roff.control("SH", ["EXIT STATUS"])
        .text([roman("0 on success, 255 after errors, and 1 after a fatal error.")]);
    out.write_all(roff.to_roff().as_bytes())
}
