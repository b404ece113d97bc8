//! The overlay's parts for the steps of `nvcc -dlink` that follow the link: `fatbinary`, and the stub from which the
//! host's compiler makes the object. Each hands what it does not know to NVIDIA's.

mod caller;
pub mod fatbinary;

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::{env, fs, io};

use cubin::Release;

pub const STUB: &str = "bin/crt/link.stub";
const STUB_BODY: &str = "bin/crt/warpld-link.h";
const SCRIPT: &str = "bin/fatbinary";
/// The files that are not links.
pub const WRITTEN: [&str; 3] = [STUB, STUB_BODY, SCRIPT];

const NVIDIAS_STUB: &str = "bin/crt/nvidia-link.stub";
/// These are links to warpld and to NVIDIA's program, side by side.
const PROGRAM: &str = ".warpld/fatbinary";
const NVIDIAS_PROGRAM: &str = ".warpld/nvidia-fatbinary";
const FIRST_ON_PATH: &str = ".warpld-path/fatbinary";

/// Every compilation runs it, and only a device link needs warpld.
const SCRIPT_TEXT: &str = r#"#!/bin/sh
# Written by warpld overlay.
programs=${0%/*}/../.warpld
case " $* " in *" -link "*) [ -x "$programs/fatbinary" ] && exec "$programs/fatbinary" "$@" ;; esac
exec "$programs/nvidia-fatbinary" "$@"
"#;

/// Adds both to the overlay in `dir`. NVIDIA's are in the first of `folders` that has them.
pub fn install(dir: &Path, folders: &[&Path]) -> io::Result<()> {
    let find = |name: &str| folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
    if let Some(original) = find("crt/link.stub") {
        let stub = include_str!("link_stub.cpp")
            .replace("@OLDEST@", &Release::OLDEST_KNOWN.0.to_string())
            .replace("@NEWEST@", &Release::NEWEST_KNOWN.0.to_string());
        fs::write(dir.join(STUB), stub)?;
        fs::write(dir.join(STUB_BODY), include_str!("link_stub.h"))?;
        for entry in fs::read_dir(original.with_file_name(""))? {
            let path = entry?.path();
            let beside_stub = dir.join(STUB).with_file_name(path.file_name().unwrap_or_default());
            symlink(&path, if path == original { dir.join(NVIDIAS_STUB) } else { beside_stub })?;
        }
    }
    if let Some(original) = find("fatbinary") {
        symlink(original, dir.join(NVIDIAS_PROGRAM))?;
        symlink(env::current_exe()?, dir.join(PROGRAM))?;
        symlink(Path::new("..").join(SCRIPT), dir.join(FIRST_ON_PATH))?;
        fs::write(dir.join(SCRIPT), SCRIPT_TEXT)?;
        fs::set_permissions(dir.join(SCRIPT), fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}
