//! Linking from another Rust program.

use std::ffi::OsString;
use std::fmt;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::session::{self, Caller};
use crate::base::diagnostics::{Diagnostics, Message, Renderer, Severity, catalogue};

/// A link has failed, and has written no cubin.
#[derive(Clone, Debug)]
pub struct Error(Box<Message>);

impl Error {
    /// The first error, which is usually the cause of any others.
    pub fn message(&self) -> &Message {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.text)
    }
}

impl std::error::Error for Error {}

/// Links as the `warpld` command does with these arguments, but gives each message to `on_message`.
///
/// It returns every failure, a panic included, and frees its memory. `WARPLD_FLAGS` and `WARPLD_PIPELINE`
/// do not apply. Several links may run at once.
///
/// ```
/// let linked = warpld::link(["-arch=sm_90", "absent.o", "-o", "out.cubin"], |message| eprintln!("{}", message.text));
/// assert_eq!(linked.unwrap_err().message().code, "unreadable-input");
/// ```
pub fn link(
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
    on_message: impl FnMut(&Message) + Send,
) -> Result<(), Error> {
    run(Caller::Library, arguments, on_message).map(drop)
}

/// Like [`link`], but takes inputs that are in memory and returns the cubin, so there is no `-o`.
///
/// Each input is a name, which messages use, and the contents of an object, archive, cubin or fatbin. PTX needs
/// a name that ends in `.ptx`. They are linked in order, before any files that `arguments` name.
///
/// ```
/// let error = warpld::link_in_memory(["-arch=sm_90"], &[("short.cubin", b"\x7fELF")], |_| ()).unwrap_err();
/// assert!(error.to_string().contains("'short.cubin': it is truncated"));
/// ```
pub fn link_in_memory(
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
    inputs: &[(&str, &[u8])],
    on_message: impl FnMut(&Message) + Send,
) -> Result<Vec<u8>, Error> {
    run(Caller::InMemory(inputs, &[]), arguments, on_message).map(Option::unwrap_or_default)
}

/// Runs a subcommand such as `disasm` in this process, where a fuzzer can follow it. Returns whether it has succeeded.
#[doc(hidden)]
pub fn run_subcommand(name: &str, arguments: Vec<OsString>, on_message: &(dyn Fn(&Message) + Sync)) -> bool {
    let subcommand = super::SUBCOMMANDS.iter().find(|subcommand| subcommand.name == name);
    let mut diagnostics = Diagnostics::new(Renderer::plain("warpld"));
    diagnostics.callback = Some(on_message);
    subcommand.is_some_and(|subcommand| {
        session::recover(&mut diagnostics, |diagnostics| (subcommand.run)(arguments, diagnostics)).is_ok()
    })
}

fn run(
    caller: Caller<'_>,
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
    on_message: impl FnMut(&Message) + Send,
) -> Result<Option<Vec<u8>>, Error> {
    let (on_message, first_error) = (Mutex::new(on_message), OnceLock::new());
    let callback = |message: &Message| {
        if message.severity >= Severity::DeferredError {
            first_error.get_or_init(|| Box::new(message.clone()));
        }
        on_message.lock().unwrap_or_else(PoisonError::into_inner)(message);
    };
    let mut diagnostics = Diagnostics::new(Renderer::plain("warpld"));
    diagnostics.callback = Some(&callback);
    let linked = session::run(caller, arguments.into_iter().map(Into::into).collect(), &mut diagnostics);
    if let (Caller::InMemory(..), Ok(None)) = (caller, &linked) {
        diagnostics.emit(catalogue::BAD_OPTION.with("These arguments ask for no cubin"));
    }
    // Each failure has been reported as an error.
    first_error.get().cloned().map(Error).map_or(Ok(linked.unwrap_or_default()), Err)
}
