//! Gets the stand-in library into a program.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use cubin::container::Container;
use cubin::stamp::TOOL_LIBRARY_SUFFIX;
use object::{Object, ObjectSymbol};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::Failure;

const LIBRARIES: [&[u8]; 2] = [
    include_bytes!(concat!(env!("OUT_DIR"), "/libcudart.so.13")),
    include_bytes!(concat!(env!("OUT_DIR"), "/libcudart.so.12")),
];
const FUNCTIONS: &str = include_str!("../stand-in/functions.txt");
/// Every program that has a fatbin calls such functions, even if the fatbin is only the empty one of nvcc's link.
const REGISTRATION: &str = "__cuda";

/// An empty file in memory, and a path by which the user's other processes can open it while it is alive.
pub fn shared_file() -> io::Result<(File, String)> {
    let file = File::from(memfd_create("warpld-run", MemfdFlags::CLOEXEC)?);
    let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
    Ok((file, path))
}

/// The libraries with tools' host code that lie beside a program which needs them. They have to come before the runtime.
fn tool_libraries(program: &Path) -> Vec<PathBuf> {
    let image = std::fs::read(program).unwrap_or_default();
    let needed =
        Container::parse(&image).and_then(|file| file.needed_libraries()).ok().flatten().unwrap_or_default();
    let (program, mut paths) = (program.canonicalize().unwrap_or_default(), Vec::new());
    for name in needed.into_iter().filter(|name| name.ends_with(TOOL_LIBRARY_SUFFIX.as_bytes())) {
        let named = Path::new(OsStr::from_bytes(name));
        let beside = program.with_file_name(named.file_name().unwrap_or_default());
        // The loader says so if one is missing.
        paths.extend([named.to_owned(), beside].into_iter().find(|path| path.is_file()));
    }
    paths
}

/// The files must outlive the program. A preloaded library wins even over a path that the program has built in.
pub fn add_libraries(command: &mut Command) -> io::Result<Vec<File>> {
    let (mut files, mut list) = (Vec::new(), std::env::var_os("LD_PRELOAD").unwrap_or_default());
    for path in tool_libraries(command.get_program().as_ref()) {
        let file = File::open(path)?;
        list.push(format!(
            "{}/proc/{}/fd/{}",
            if list.is_empty() { "" } else { ":" },
            std::process::id(),
            file.as_raw_fd()
        ));
        files.push(file);
    }
    for library in LIBRARIES {
        let (mut file, path) = shared_file()?;
        file.write_all(library)?;
        files.push(file);
        list.push(OsString::from(if list.is_empty() { path } else { format!(":{path}") }));
    }
    command.env("LD_PRELOAD", list);
    Ok(files)
}

/// Finds what keeps a program from using the stand-in at all. A script, or any other file that is not ELF, passes.
pub fn check_program(image: &[u8]) -> Result<(), Failure> {
    let Ok(file) = object::File::parse(image) else { return Ok(()) };
    let imports: Vec<_> = file
        .dynamic_symbols()
        .filter(|symbol| symbol.is_undefined())
        .filter_map(|symbol| symbol.name().ok())
        .collect();
    if !imports.iter().any(|name| name.starts_with(REGISTRATION)) {
        let has_device_code = file.section_by_name(".nvFatBinSegment").is_some();
        return if has_device_code { Err(Failure::StaticRuntime) } else { Ok(()) };
    }
    // Functions of a later release than the stand-in knows would keep the program from being loaded.
    let needed = file
        .imports()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|import| import.library().starts_with(b"libcudart."));
    for import in needed {
        let object::NameOrOrdinal::Name(name) = import.name() else { continue };
        let name = String::from_utf8_lossy(name);
        let plain = name.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        if !FUNCTIONS.split_whitespace().any(|known| known == plain) {
            return Err(Failure::Missing(format!("the function {name}")));
        }
    }
    Ok(())
}
