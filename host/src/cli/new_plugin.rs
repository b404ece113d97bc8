//! `warpld new-plugin`: a working plugin, with its own copy of the SDK.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::diagnostics::{Diagnostics, Outcome, catalogue, cause};
use crate::link::Phase;
use crate::plugin::Registry;

const RUST: [(&str, &str); 3] = [
    ("Cargo.toml", include_str!("templates/Cargo.toml.in")),
    ("src/lib.rs", include_str!("templates/lib.rs.in")),
    (".gitignore", "/target\n"),
];
const C: [(&str, &str); 2] = [
    ("Makefile", include_str!("templates/Makefile.in")),
    ("plugin.c", include_str!("templates/plugin.c.in")),
];
const PIPELINE: (&str, &str) = ("pipeline.toml", include_str!("templates/pipeline.toml.in"));

/// Write a plugin with one pass, which is named after DIR.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld new-plugin")]
pub struct Arguments {
    /// A new or empty folder
    dir: PathBuf,
    #[arg(long, value_enum, default_value = "rust", ignore_case = true)]
    lang: Language,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Rust,
    C,
}

pub fn run(Arguments { dir, lang }: Arguments, diagnostics: &Diagnostics) -> Outcome {
    let fail = |why: String| {
        diagnostics.fatal(
            catalogue::SCAFFOLD_FAILED.with(format!("Could not make a plugin in '{}': {why}", dir.display())),
        )
    };
    let advice = scaffold(&dir, lang).map_err(fail)?;
    super::print(format!("{advice}\n").as_bytes(), diagnostics)
}

/// Returns what the user is to do next.
fn scaffold(dir: &Path, language: Language) -> Result<String, String> {
    let absolute = std::path::absolute(dir).map_err(|error| cause(&error))?;
    let name = absolute.file_name().unwrap_or_default().to_string_lossy();
    if !name.starts_with(|first: char| first.is_ascii_alphabetic())
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    {
        return Err(
            "the pass is named after the folder, which must be a letter and then letters, digits, '-' or '_'"
                .into(),
        );
    }
    if Phase::named(&name).is_some() || Registry::built_in().find(&name).is_some() {
        return Err(format!("warpld has a step named '{name}' already"));
    }
    if fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err("it is not empty".into());
    }
    let stem = name.replace('-', "_");
    let (templates, sdk, build, library) = match language {
        Language::Rust => (
            &RUST[..],
            &warpld_plugin::FILES[..],
            "cargo build --release",
            format!("target/release/lib{stem}.so"),
        ),
        Language::C => (&C[..], &warpld_plugin::FILES[..1], "make", format!("lib{stem}.so")),
    };
    let of_plugin = templates
        .iter()
        .chain([&PIPELINE])
        .map(|(file, text)| (dir.join(file), text.replace("@NAME@", &name).replace("@LIBRARY@", &library)));
    for (path, text) in
        of_plugin.chain(sdk.iter().map(|(file, text)| (dir.join("sdk").join(file), text.to_string())))
    {
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, text))
            .map_err(|error| cause(&error))?;
    }
    let dir = dir.display();
    Ok(format!(
        "Build it with:  cd {dir} && {build}\nLink with:      --pipeline {dir}/pipeline.toml\nor:             --load-plugin {dir}/{library} --pass {name}"
    ))
}
