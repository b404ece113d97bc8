//! `warpld overlay`: a toolkit of symbolic links in which `bin/nvlink` is warpld.
//!
//! nvcc puts its own `bin` first on `PATH`, so this is the only way to make it run another linker.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::diagnostics::{Diagnostic, Diagnostics, Outcome, catalogue, cause};
use crate::toolkit::Toolkit;

/// A link to the real toolkit. It marks a folder as an overlay.
const MARKER: &str = ".warpld-toolkit";

/// Make DIR a CUDA toolkit of symbolic links, so that DIR/bin/nvcc links with warpld.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld overlay")]
pub struct Arguments {
    /// A new folder, an empty one, or an earlier overlay
    dir: PathBuf,
    /// The real toolkit [default: CUDA_HOME, CUDA_PATH, or the one of nvcc on PATH]
    #[arg(long, value_name = "ROOT")]
    cuda: Option<PathBuf>,
}

pub fn run(Arguments { dir, cuda }: Arguments, diagnostics: &Diagnostics) -> Outcome {
    make(&dir, cuda).map_err(|problem| diagnostics.fatal(problem))
}

fn make(dir: &Path, cuda: Option<PathBuf>) -> Result<(), Diagnostic> {
    let failed = |why: String| {
        catalogue::OVERLAY_FAILED.with(format!("Could not make an overlay in '{}': {why}", dir.display()))
    };
    let toolkit = Toolkit::new(cuda)?;
    let found = toolkit.root()?;
    // Users put an overlay on PATH, so the toolkit that is found may be one.
    let root = found
        .join(MARKER)
        .canonicalize()
        .or_else(|_| found.canonicalize())
        .map_err(|error| failed(cause(&error)))?;
    if !root.join("bin/nvcc").is_file() {
        return Err(failed(format!("the toolkit '{}' has no bin/nvcc", root.display())));
    }
    if root.join("bin/nvcc").canonicalize().is_ok_and(|nvcc| !nvcc.with_file_name("nvcc.profile").exists()) {
        let problem = failed(format!("'{}' has no nvcc.profile beside its nvcc", root.display()));
        return Err(
            problem.note("that nvcc may be a wrapper script; name the toolkit that it runs with --cuda")
        );
    }
    let old_links = match dir.exists().then(|| old_links(dir)) {
        None => Vec::new(),
        Some(Ok(Some(links))) => links,
        Some(Ok(None)) => return Err(failed("it holds files that are not part of an overlay".into())),
        Some(Err(error)) => return Err(failed(cause(&error))),
    };
    fill(dir, &root, &old_links).map_err(|error| failed(cause(&error)))
}

/// The links of the overlay in `dir`, or `None` if it holds anything else.
fn old_links(dir: &Path) -> io::Result<Option<Vec<PathBuf>>> {
    let bin = dir.join("bin");
    let mut paths = entries(dir)?;
    let is_overlay = paths.is_empty() || dir.join(MARKER).is_symlink();
    if bin.is_dir() && !bin.is_symlink() {
        paths.retain(|path| *path != bin);
        paths.extend(entries(&bin)?);
    }
    Ok((is_overlay && paths.iter().all(|path| path.is_symlink())).then_some(paths))
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn fill(dir: &Path, root: &Path, old_links: &[PathBuf]) -> io::Result<()> {
    let bin = dir.join("bin");
    let mut links = vec![(root.to_owned(), dir.join(MARKER)), (std::env::current_exe()?, bin.join("nvlink"))];
    for (from, to, replaced) in [(root.to_owned(), dir, "bin"), (root.join("bin"), &bin, "nvlink")] {
        for target in entries(&from)? {
            let name = target.file_name().unwrap_or_default();
            if name != replaced {
                links.push((target.clone(), to.join(name)));
            }
        }
    }
    fs::create_dir_all(&bin)?;
    old_links.iter().try_for_each(fs::remove_file)?;
    // The marker is first, so an interrupted run can be repeated.
    links.into_iter().try_for_each(|(target, link)| symlink(target, link))
}
