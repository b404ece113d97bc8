//! NVIDIA's compiler from LTO IR to PTX, loaded at run time. It is never asked to link machine code.

#![expect(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use libloading::Library;

use super::{Container, Ir};
use crate::base::cache::{Cache, Compiled, Key};
use crate::base::diagnostics::{Diagnostic, catalogue};

type Handle = *mut c_void;
type Status = c_int;

const SUCCESS: Status = 0;
const LTO_IR_INPUT: c_int = 3;
const FATBIN_INPUT: c_int = 4;
/// From 13.4 the compiler logs this for each link.
const ROUTINE_REMARK: &str = "LTOIR Container created";
/// Where installations keep their libraries, from the toolkit's root.
const FOLDERS: [&str; 3] = ["lib64", "lib", "../nvjitlink/lib"];
const FILES: [&str; 3] = ["libnvJitLink.so", "libnvJitLink.so.13", "libnvJitLink.so.12"];

/// Where libnvJitLink is. It is loaded only for what the cache lacks.
pub struct Compiler {
    folders: [PathBuf; 3],
    in_toolkit: Option<PathBuf>,
}

struct Loaded(&'static Library);

impl Compiler {
    /// Looks in the toolkit. If it is not there, the system's is used.
    pub fn find(root: &Path) -> Self {
        let folders = FOLDERS.map(|folder| root.join(folder));
        let in_toolkit =
            folders.iter().flat_map(|folder| FILES.map(|file| folder.join(file))).find(|path| path.is_file());
        Self { folders, in_toolkit }
    }

    /// The product is PTX.
    pub fn compile(
        &self,
        inputs: &[Ir],
        options: &[String],
        cache: Option<&Cache>,
    ) -> Result<Compiled, Diagnostic> {
        let failed = |causes| catalogue::COMPILER_FAILED.with("elfLink JIT compile failed").notes(causes);
        let compile = || self.load()?.compile(inputs, options).map_err(failed);
        match cache.and_then(|cache| Some((cache, self.key(inputs, options)?))) {
            Some((cache, key)) => cache.fetch(&key, compile),
            None => compile(),
        }
    }

    fn key(&self, inputs: &[Ir], options: &[String]) -> Option<Key> {
        let library = self.in_toolkit.clone().or_else(|| self.load().ok()?.path())?;
        let mut key = Key::new(&library, options)?;
        for input in inputs {
            key.add(input.file.as_bytes());
            key.add(&input.bytes);
        }
        Some(key)
    }

    fn load(&self) -> Result<Loaded, Diagnostic> {
        let candidates =
            self.in_toolkit.clone().map_or_else(|| FILES.map(PathBuf::from).to_vec(), |path| vec![path]);
        let mut problem = catalogue::NO_TOOLKIT.with("Could not load libnvJitLink, which -dlto needs");
        for path in candidates {
            // SAFETY: the library is part of the toolkit that the user chose, and is never unloaded.
            match unsafe { Library::new(&path) } {
                Ok(library) => return Ok(Loaded(Box::leak(Box::new(library)))),
                Err(error) if path.is_file() => {
                    problem = problem.note(
                        std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string),
                    )
                }
                Err(_) => {}
            }
        }
        let folders = self.folders.each_ref().map(|folder| folder.display().to_string()).join(", ");
        let problem = problem.note(format!("looked in {folders} and the system's library path"));
        Err(problem.cure("install the toolkit's libnvJitLink, or name a toolkit that has it with --cuda"))
    }
}

impl Loaded {
    /// The file that the system has found.
    fn path(&self) -> Option<PathBuf> {
        // SAFETY: only the function's address is used. All zeros is a valid `Dl_info`, and its name lasts as long as
        // the library.
        unsafe {
            let address = self.function::<*const c_void>("Create").ok()?;
            let mut found: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &raw mut found) != 0 && !found.dli_fname.is_null())
                .then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
        }
    }

    /// # Safety
    /// `F` must be the function's type in `nvJitLink.h`.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, Vec<String>> {
        // SAFETY: the caller's promise.
        let symbol = unsafe { self.0.get::<F>(format!("nvJitLink{name}").as_bytes()) };
        symbol
            .map(|symbol| *symbol)
            .map_err(|_| vec![format!("libnvJitLink has no function nvJitLink{name}")])
    }

    /// An error is the lines that the compiler gave as the cause.
    fn compile(&self, inputs: &[Ir], options: &[String]) -> Result<Compiled, Vec<String>> {
        let c_string =
            |text: &str| CString::new(text).map_err(|_| vec![format!("'{text}' holds a NUL byte")]);
        let options = options.iter().map(|option| c_string(option)).collect::<Result<Vec<_>, _>>()?;
        let names = inputs.iter().map(|input| c_string(&input.file)).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the types are those of the header. Every pointer outlives the handle, which is destroyed once.
        unsafe {
            let create = self
                .function::<unsafe extern "C" fn(*mut Handle, u32, *const *const c_char) -> Status>(
                    "Create",
                )?;
            let add = self
                .function::<unsafe extern "C" fn(Handle, c_int, *const u8, usize, *const c_char) -> Status>(
                    "AddData",
                )?;
            let complete = self.function::<unsafe extern "C" fn(Handle) -> Status>("Complete")?;
            let destroy = self.function::<unsafe extern "C" fn(*mut Handle) -> Status>("Destroy")?;

            let mut handle = null_mut();
            let works = create(&raw mut handle, pointers.len() as u32, pointers.as_ptr()) == SUCCESS
                && inputs.iter().zip(&names).all(|(input, name)| {
                    let kind = match input.container {
                        Container::Fatbin => FATBIN_INPUT,
                        Container::Bare => LTO_IR_INPUT,
                    };
                    add(handle, kind, input.bytes.as_ptr(), input.bytes.len(), name.as_ptr()) == SUCCESS
                })
                && complete(handle) == SUCCESS;
            if handle.is_null() {
                return Err(vec!["libnvJitLink did not start".into()]);
            }
            let logs = [self.text(handle, "InfoLog"), self.text(handle, "ErrorLog")].into_iter().flatten();
            let remarks = logs.flat_map(|log| lines(&log)).collect();
            let ptx = works.then(|| self.text(handle, "LinkedPtx")).flatten();
            destroy(&raw mut handle);
            match ptx {
                Some(ptx) => Ok(Compiled { product: ptx, remarks }),
                None => Err(remarks),
            }
        }
    }

    /// # Safety
    /// `handle` must be live.
    unsafe fn text(&self, handle: Handle, what: &str) -> Option<Vec<u8>> {
        // SAFETY: each text has such a pair of functions, and the buffer has the size that the first gives.
        unsafe {
            let size_of = self
                .function::<unsafe extern "C" fn(Handle, *mut usize) -> Status>(&format!("Get{what}Size"))
                .ok()?;
            let copy = self
                .function::<unsafe extern "C" fn(Handle, *mut u8) -> Status>(&format!("Get{what}"))
                .ok()?;
            let mut size = 0;
            (size_of(handle, &raw mut size) == SUCCESS).then_some(())?;
            let mut text = vec![0; size + 1];
            (copy(handle, text.as_mut_ptr()) == SUCCESS).then_some(())?;
            text.truncate(memchr::memchr(0, &text).unwrap_or(size));
            Some(text)
        }
    }
}

fn lines(log: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(log)
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.contains(ROUTINE_REMARK))
        .map(String::from)
        .collect()
}
