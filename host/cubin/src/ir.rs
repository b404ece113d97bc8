//! Files of the compilers' intermediate code, which are told by how they start.

use memchr::memmem;

/// The first bytes of NVIDIA's container of intermediate code.
const CONTAINER: &[u8] = &0x7f4e_43ed_u32.to_le_bytes();
/// Where the container says what its code is for.
const PURPOSE: usize = 14;
const FOR_OPTIX: u8 = 2;
const LLVM_BITCODE: &[u8] = b"BC\xc0\xde";

/// What such a file holds.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs)]
pub enum Language {
    Ptx,
    LtoIr,
    OptixIr,
    /// LLVM bitcode for a GPU.
    DeviceBitcode,
    /// Any other LLVM bitcode, as `clang -flto` writes in place of an object.
    HostBitcode,
}

/// `None` if the file is none of these.
pub fn language(data: &[u8]) -> Option<Language> {
    if data.starts_with(CONTAINER) {
        Some(if data.get(PURPOSE) == Some(&FOR_OPTIX) { Language::OptixIr } else { Language::LtoIr })
    } else if data.starts_with(LLVM_BITCODE) {
        let is_for_gpu =
            memmem::find(data, b"nvptx64-").is_some() && !crate::host::mentions_relocatable_code(data);
        Some(if is_for_gpu { Language::DeviceBitcode } else { Language::HostBitcode })
    } else {
        starts_like_ptx(data).then_some(Language::Ptx)
    }
}

/// PTX opens with its version and its target, after any comments.
fn starts_like_ptx(text: &[u8]) -> bool {
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with(b"//"));
    [&b".version"[..], b".target"]
        .iter()
        .all(|start| lines.next().is_some_and(|line| line.starts_with(start)))
}
