//! Linking from another Rust program.

use std::ffi::OsString;
use std::fmt;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::session::{self, Caller};
use crate::diagnostics::{Diagnostics, Message, Renderer, Severity};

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
    let (on_message, first_error) = (Mutex::new(on_message), OnceLock::new());
    let callback = |message: &Message| {
        if message.severity >= Severity::DeferredError {
            first_error.get_or_init(|| Box::new(message.clone()));
        }
        on_message.lock().unwrap_or_else(PoisonError::into_inner)(message);
    };
    let mut diagnostics = Diagnostics::new(Renderer::plain("warpld"));
    diagnostics.callback = Some(&callback);
    // Each failure has been reported as an error.
    let _ = session::run(Caller::Library, arguments.into_iter().map(Into::into).collect(), &mut diagnostics);
    first_error.get().cloned().map(Error).map_or(Ok(()), Err)
}
