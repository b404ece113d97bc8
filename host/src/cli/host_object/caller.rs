//! What the nvcc that has started this process is going to do with the fatbin's C file.
//!
//! That file names the fatbin for the assembler, and nvcc removes the fatbin when it ends. Under the host compiler's
//! `-flto` the assembler runs only in the final link, which is too late. No macro tells of that option.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs};

use memchr::memmem;

/// nvcc starts a shell, which may or may not replace itself with this program.
const GENERATIONS: usize = 2;
const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
/// As deep as nvcc reads options files.
const MAX_DEPTH: usize = 15;

/// Whether the caller is nvcc, and its host compiler is going to assemble at once.
pub fn assembles_at_once() -> bool {
    let Some(mut text) = command_line_of_nvcc() else { return false };
    for variable in FLAG_VARIABLES {
        text.push(b' ');
        text.extend(env::var_os(variable).unwrap_or_default().as_bytes());
    }
    is_free_of_host_lto(&text, 0)
}

fn command_line_of_nvcc() -> Option<Vec<u8>> {
    let mut process = std::os::unix::process::parent_id().to_string();
    for _ in 0..GENERATIONS {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        if field("Name:")? == "nvcc" {
            return fs::read(format!("/proc/{process}/cmdline")).ok();
        }
        process = field("PPid:")?.to_owned();
    }
    None
}

/// `text` holds options. If it names a file of more options that cannot be read, the answer is no.
fn is_free_of_host_lto(text: &[u8], depth: usize) -> bool {
    if depth > MAX_DEPTH || memmem::find(text, b"-flto").is_some() {
        return false;
    }
    let separates = |byte: &u8| byte.is_ascii_whitespace() || b"\0=\"'".contains(byte);
    let mut words = text.split(separates).filter(|word| !word.is_empty());
    let mut files = Vec::new();
    while let Some(word) = words.next() {
        if matches!(word, b"-optf" | b"--options-file") {
            files.extend(words.next().unwrap_or_default().split(|&byte| byte == b','));
        }
        files.extend(word.split(|&byte| byte == b',').filter_map(|part| part.strip_prefix(b"@")));
    }
    files
        .into_iter()
        .map(|file| Path::new(OsStr::from_bytes(file)))
        .all(|file| file.is_file() && fs::read(file).is_ok_and(|more| is_free_of_host_lto(&more, depth + 1)))
}
