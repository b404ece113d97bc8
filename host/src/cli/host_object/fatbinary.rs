//! `fatbinary -link`: packs the cubins of a device link into a fatbin, and writes the C file that embeds it.
//!
//! NVIDIA's spells the fatbin out as text, which the host's compiler and assembler then have to read. This one compresses
//! on several threads, and has the assembler copy the bytes from a file.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use cubin::linked_fatbin::{self, Packing, Settings};
use cubin::{Arch, Release};

use super::{NVIDIAS_PROGRAM, caller};
use crate::base::diagnostics::{Diagnostics, Outcome, catalogue, cause};
use crate::base::storage::{Access, Storage};
use crate::base::toolkit::Toolkit;
use crate::base::workers::Workers;
use crate::output::StagedFile;

/// Earlier releases compress with LZ4.
const FIRST_RELEASE: Release = Release(130);

#[derive(Default)]
struct Request {
    images: Vec<(Arch, PathBuf)>,
    fatbin: Option<PathBuf>,
    c_file: Option<PathBuf>,
    settings: Settings,
}

/// `program` is the overlay's link to warpld.
pub fn run(program: &Path, words: Vec<OsString>, diagnostics: &Diagnostics<'_>) -> Outcome {
    let overlay = program.with_file_name("..");
    if let Some(files) = understand(&words).and_then(|request| make(request, &overlay)) {
        return StagedFile::commit_all(files.into_iter()).map_err(|problem| diagnostics.fatal(problem));
    }
    tracing::info!("NVIDIA's fatbinary takes over");
    let nvidias = overlay.join(NVIDIAS_PROGRAM);
    let error = Command::new(&nvidias).arg0("fatbinary").args(words).exec();
    let problem = catalogue::NO_TOOLKIT.with(format!("Could not run '{}'", nvidias.display()));
    Err(diagnostics.fatal(problem.note(cause(&error)).cure("make the overlay again with warpld overlay")))
}

/// `None` unless each word is one that nvcc passes, in the form in which it does.
fn understand(words: &[OsString]) -> Option<Request> {
    let mut request = Request::default();
    let mut seen = Vec::new();
    for word in words {
        let word = word.to_str()?;
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        if seen.contains(&name) && name != "--image3" {
            return None;
        }
        seen.push(name);
        let mut packing = None;
        match (name, value) {
            // The options of ptxas are recorded with PTX only.
            ("-64" | "-link", None) | ("--cmdline", Some(_)) => {}
            ("-g", None) => request.settings.is_debug = true,
            ("--ident", Some(sources)) if !sources.is_empty() => request.settings.sources = sources.into(),
            ("-compress-all" | "--compress-all", None) => packing = Some(Packing::Always),
            ("-compress" | "--compress", Some("false")) | ("--compress-mode", Some("none")) => {
                packing = Some(Packing::Never)
            }
            ("--create", Some(path)) => request.fatbin = Some(path.into()),
            ("--embedded-fatbin", Some(path)) => request.c_file = Some(path.into()),
            ("--image3", Some(image)) => {
                let (arch, path) = image.strip_prefix("kind=elf,sm=")?.split_once(",file=")?;
                if path.contains(',') {
                    return None;
                }
                request.images.push((Arch::from_suffix(arch)?, path.into()));
            }
            _ => return None,
        }
        if let Some(packing) = packing {
            if request.settings.packing != Packing::IfWorthwhile {
                return None;
            }
            request.settings.packing = packing;
        }
    }
    (seen.contains(&"-64") && seen.contains(&"-link") && !request.images.is_empty()).then_some(request)
}

/// `None` leaves the work to NVIDIA's program, and with it any message about the inputs.
fn make(request: Request, overlay: &Path) -> Option<Vec<StagedFile>> {
    let release = Toolkit::new(Some(overlay.into())).ok()?.ask_release().answer()?;
    if !(FIRST_RELEASE..=Release::NEWEST_KNOWN).contains(&release)
        || request.c_file.is_some() && !caller::assembles_at_once()
    {
        return None;
    }
    let storage = Storage::new(Access::Map);
    let mut images = Vec::new();
    for (arch, path) in &request.images {
        images.push((*arch, storage.open(path).ok()?.data));
    }
    let pack = |threads| linked_fatbin::write(&images, &request.settings, threads);
    let fatbin = Workers::new(None).lend_threads(pack).ok()?;

    let Some(c_file) = request.c_file else {
        return Some(vec![StagedFile::holding(&request.fatbin?, fatbin)]);
    };
    // nvcc removes all files whose names start as those of its own temporary files do.
    let path = request.fatbin.unwrap_or_else(|| c_file.with_added_extension("bin"));
    let text = embedding(&path, fatbin.len());
    Some(vec![StagedFile::holding(&path, fatbin), StagedFile::holding(&c_file, text.into_bytes())])
}

/// The names in it are those that the link stub uses.
fn embedding(fatbin: &Path, size: usize) -> String {
    let mut path = String::new();
    for &byte in fatbin.as_os_str().as_bytes() {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            path.push(byte.into());
        } else {
            // An escape for the assembler, within a string for the compiler.
            path += &format!(r"\\{byte:03o}");
        }
    }
    let words = size / size_of::<u64>();
    format!(
        r#"// Written by warpld.
#include "fatbinary_section.h"
__asm__(".pushsection .nv_fatbin, \"a\"\n.balign 8\nfatbinData:\n.incbin \"{path}\"\n.popsection\n");
extern "C" const unsigned long long fatbinData[{words}];
static const __fatBinC_Wrapper_t __fatDeviceText __attribute__((aligned(8), section(".nvFatBinSegment"))) = {{
    FATBINC_MAGIC, FATBINC_LINK_VERSION, fatbinData, __cudaPrelinkedFatbins}};
"#
    )
}
