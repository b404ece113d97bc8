//! `warpld new-plugin`: a working plugin, with its own copy of the SDK.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::diagnostics::{Diagnostics, Outcome, catalogue, cause};
use crate::link::Phase;
use crate::plugin::Registry;

type Files = &'static [(&'static str, &'static str)];

const PIPELINE: (&str, &str) = ("pipeline.toml", include_str!("templates/pipeline.toml.in"));
const RUST: Files = &[
    ("Cargo.toml", include_str!("templates/Cargo.toml.in")),
    ("src/lib.rs", include_str!("templates/lib.rs.in")),
    (".gitignore", "/target\n"),
    PIPELINE,
];
const C: Files = &[
    ("Makefile", include_str!("templates/Makefile.in")),
    ("plugin.c", include_str!("templates/plugin.c.in")),
    PIPELINE,
];
const CUDA: Files = &[
    ("Makefile", include_str!("templates/tool.Makefile.in")),
    ("tool.cu", include_str!("templates/tool.cu.in")),
    ("pipeline.toml", include_str!("templates/tool.toml.in")),
];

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
    /// A tool for the pass instrument, which needs no plugin file
    Cuda,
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
    let sdk_file =
        |wanted: &str| warpld_plugin::FILES.into_iter().filter(|(file, _)| *file == wanted).collect();
    let (templates, sdk, build, library): (_, Vec<_>, _, _) = match language {
        Language::Rust => (
            RUST,
            warpld_plugin::FILES.into(),
            "cargo build --release",
            Some(format!("target/release/lib{stem}.so")),
        ),
        Language::C => (C, sdk_file("include/warpld.h"), "make", Some(format!("lib{stem}.so"))),
        Language::Cuda => (CUDA, sdk_file("include/warpld_tool.h"), "make", None),
    };
    for (file, text) in templates {
        let text = text.replace("@NAME@", &name).replace("@STEM@", &stem);
        write(&dir.join(file), &text.replace("@LIBRARY@", library.as_deref().unwrap_or_default()))?;
    }
    for (file, text) in sdk {
        write(&dir.join("sdk").join(file), text)?;
    }
    let dir = dir.display();
    let mut advice =
        format!("Build it with:  cd {dir} && {build}\nLink with:      --pipeline {dir}/pipeline.toml");
    if let Some(library) = library {
        advice += &format!("\nor:             --load-plugin {dir}/{library} --pass {name}");
    }
    Ok(advice)
}

fn write(path: &Path, text: &str) -> Result<(), String> {
    let folder = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(folder).and_then(|()| fs::write(path, text)).map_err(|error| cause(&error))
}
