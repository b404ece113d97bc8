//! `warpld overlay`: a toolkit of symbolic links in which `bin/nvlink` and `bin/ptxas` run warpld.
//!
//! nvcc puts its toolkit's folders first on `PATH`, so this is the only way to make it run another linker.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use super::host_object;
use crate::base::diagnostics::{Diagnostic, Diagnostics, Outcome, catalogue, cause, text};
use crate::base::toolkit::{OVERLAY_MARKER, Toolkit};

/// A link to warpld, under the name that makes it speak as nvlink.
const PROGRAM: &str = ".warpld/nvlink";
/// A link to `bin/nvlink`, in the folder that nvcc is told to search first.
const FIRST_ON_PATH: &str = ".warpld-path/nvlink";
const SCRIPT: &str = "bin/nvlink";
/// The same three for ptxas.
const PTXAS_PROGRAM: &str = ".warpld/ptxas";
const PTXAS_FIRST_ON_PATH: &str = ".warpld-path/ptxas";
const PTXAS_SCRIPT: &str = "bin/ptxas";
const PROFILE: &str = "bin/nvcc.profile";
/// Each file that is not a link has this line.
const SIGNATURE: &str = "# Written by warpld overlay.";

/// A shell passes over a dangling link and runs the next nvlink on `PATH`. A script can fail.
const SCRIPT_BODY: &str = r#"warpld=${0%/*}/../.warpld/nvlink
[ -x "$warpld" ] && exec "$warpld" "$@"
echo "nvlink fatal   : The warpld of the overlay '${0%/*/*}' has been moved or removed" >&2
echo "nvlink         . make the overlay again with warpld overlay [overlay-failed]" >&2
exit 1
"#;
/// Without a pipeline in the environment there is nothing to do, and starting warpld would only take time.
const PTXAS_SCRIPT_BODY: &str = r#"[ -n "$WARPLD_PIPELINE$WARPLD_FLAGS" ] || exec "${0%/*}/../.warpld-toolkit/bin/ptxas" "$@"
warpld=${0%/*}/../.warpld/ptxas
[ -x "$warpld" ] && exec "$warpld" "$@"
echo "warpld fatal   : The warpld of the overlay '${0%/*/*}' has been moved or removed" >&2
echo "warpld         . make the overlay again with warpld overlay [overlay-failed]" >&2
exit 1
"#;
/// In conda's and Debian's profiles the real toolkit comes before nvcc's own folder. `+=` prepends.
const PROFILE_ADDITION: &str = "PATH += $(_HERE_)/../.warpld-path:\n";
/// Debian's `bin/nvcc` is a script that runs the one in here.
const DEBIAN_FOLDER: &str = "lib/nvidia-cuda-toolkit/bin";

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
    let warning = make(&dir, cuda).map_err(|problem| diagnostics.fatal(problem))?;
    diagnostics.emit_all(warning)
}

fn make(dir: &Path, cuda: Option<PathBuf>) -> Result<Option<Diagnostic>, Diagnostic> {
    let failed = |why: String| {
        catalogue::OVERLAY_FAILED.with(format!("Could not make an overlay in '{}': {why}", dir.display()))
    };
    let failed_by = |error: io::Error| failed(cause(&error));
    let root = Toolkit::new(cuda)?.real_root()?.canonicalize().map_err(failed_by)?;
    if !root.join("bin/nvcc").is_file() {
        return Err(failed(format!("the toolkit '{}' has no bin/nvcc", root.display())));
    }
    let Some(nvcc_folder) = nvcc_folder(&root) else {
        let problem = failed(format!("'{}' has no nvcc.profile beside its nvcc", root.display()));
        return Err(
            problem.cure("that nvcc may be a wrapper script; name the toolkit that it runs with --cuda")
        );
    };
    let old_files = if dir.exists() { old_files(dir).map_err(failed_by)? } else { Some(Vec::new()) };
    let old_files =
        old_files.ok_or_else(|| failed("it holds files that are not part of an overlay".into()))?;
    fill(dir, &root, &nvcc_folder, &old_files).map_err(failed_by)?;

    let dir = dir.canonicalize().map_err(failed_by)?;
    match linker_of_nvcc(&dir) {
        Ok(linker)
            if linker.canonicalize().is_ok_and(|linker| linker == dir.join(SCRIPT)) && is_warpld(&linker) =>
        {
            Ok(None)
        }
        Ok(linker) => {
            // Without nvcc the overlay cannot be used by mistake.
            fs::remove_file(dir.join("bin/nvcc")).map_err(failed_by)?;
            let problem =
                failed(format!("its nvcc would run '{}', and that does not start warpld", linker.display()));
            Err(problem.cure(
                "name a toolkit whose bin/nvcc is NVIDIA's own, and a folder in which programs may run",
            ))
        }
        Err(said) => {
            let text = format!("Could not check that the nvcc in '{}' runs warpld", dir.display());
            Ok(Some(catalogue::OVERLAY_UNCHECKED.with(text).notes(said)))
        }
    }
}

/// The folder of nvcc itself, which has its profile.
fn nvcc_folder(root: &Path) -> Option<PathBuf> {
    let behind_link = root.join("bin/nvcc").canonicalize().ok()?.parent()?.to_owned();
    let candidates = [root.join(DEBIAN_FOLDER), root.join("bin"), behind_link];
    candidates
        .into_iter()
        .find(|folder| folder.join("nvcc").is_file() && folder.join("nvcc.profile").is_file())
}

/// The files of the overlay in `dir`, or `None` if it holds anything else.
fn old_files(dir: &Path) -> io::Result<Option<Vec<PathBuf>>> {
    let mut paths = entries(dir)?;
    if !paths.is_empty() && !dir.join(OVERLAY_MARKER).is_symlink() {
        return Ok(None);
    }
    for folder in own_folders(dir) {
        if folder.is_dir() && !folder.is_symlink() {
            paths.retain(|path| *path != folder);
            paths.extend(entries(&folder)?);
        }
    }
    let is_written_by_us = |path: &PathBuf| {
        [SCRIPT, PTXAS_SCRIPT, PROFILE]
            .iter()
            .chain(&host_object::WRITTEN)
            .any(|name| *path == dir.join(name))
            && fs::read(path).is_ok_and(|contents| contents.is_empty() || text(&contents).contains(SIGNATURE))
    };
    Ok(paths.iter().all(|path| path.is_symlink() || is_written_by_us(path)).then_some(paths))
}

fn own_folders(dir: &Path) -> [PathBuf; 4] {
    [SCRIPT, PROGRAM, FIRST_ON_PATH, host_object::STUB].map(|file| dir.join(file).with_file_name(""))
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn fill(dir: &Path, root: &Path, nvcc_folder: &Path, old_files: &[PathBuf]) -> io::Result<()> {
    let mut profile = fs::read(nvcc_folder.join("nvcc.profile"))?;
    profile.extend(format!("\n{SIGNATURE}\n{PROFILE_ADDITION}").bytes());
    let (marker, bin) = (dir.join(OVERLAY_MARKER), dir.join("bin"));

    // The marker goes last and comes first, so an interrupted run can be repeated.
    for file in old_files.iter().filter(|&file| *file != marker) {
        fs::remove_file(file)?;
    }
    if marker.is_symlink() {
        fs::remove_file(&marker)?;
    }
    fs::create_dir_all(dir)?;
    symlink(root, marker)?;
    for folder in own_folders(dir) {
        fs::create_dir_all(folder)?;
    }
    fs::write(dir.join(PROFILE), profile)?;
    for (program, first_on_path, script, body) in [
        (PROGRAM, FIRST_ON_PATH, SCRIPT, SCRIPT_BODY),
        (PTXAS_PROGRAM, PTXAS_FIRST_ON_PATH, PTXAS_SCRIPT, PTXAS_SCRIPT_BODY),
    ] {
        symlink(env::current_exe()?, dir.join(program))?;
        symlink(Path::new("..").join(script), dir.join(first_on_path))?;
        fs::write(dir.join(script), format!("#!/bin/sh\n{SIGNATURE}\n{body}"))?;
        fs::set_permissions(dir.join(script), fs::Permissions::from_mode(0o755))?;
    }
    host_object::install(dir, &[nvcc_folder, &root.join("bin")])?;

    // The first to have a name keeps it.
    for (from, to) in [(root, dir), (nvcc_folder, &bin), (&root.join("bin"), &bin)] {
        for target in entries(from)? {
            let link = to.join(target.file_name().unwrap_or_default());
            if link.symlink_metadata().is_err() {
                symlink(target, link)?;
            }
        }
    }
    Ok(())
}

/// The nvlink that the overlay's nvcc would run. An error is what nvcc said in place of an answer.
fn linker_of_nvcc(dir: &Path) -> Result<PathBuf, Vec<String>> {
    // Even for a dry run nvcc asks a host compiler about itself.
    let mut path = env::var_os("PATH").unwrap_or_default();
    path.push(":/usr/bin:/bin");
    let mut nvcc = Command::new(dir.join("bin/nvcc"));
    let run = nvcc.args(["--dryrun", "-dlink", "any.o"]).env("PATH", path).output();
    let said = run.map_err(|error| vec![cause(&error)])?.stderr;
    let mut lines = said.split(|&byte| byte == b'\n');
    let Some(path) = lines.rfind(|line| line.starts_with(b"#$ PATH=")).map(|line| &line["#$ PATH=".len()..])
    else {
        return Err(text(&said).lines().map(String::from).collect());
    };
    let path = OsStr::from_bytes(path);
    let mut candidates = env::split_paths(path).map(|folder| folder.join("nvlink"));
    Ok(candidates.find(|program| program.is_file()).unwrap_or_else(|| "nvlink".into()))
}

fn is_warpld(program: &Path) -> bool {
    let run = Command::new(program).arg("--version").env_remove("WARPLD_FLAGS").output();
    run.is_ok_and(|run| run.stdout.starts_with(crate::base::STAMP.as_bytes()))
}
