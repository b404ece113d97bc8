//! The file formats of CUDA device code: cubins and their tables, fatbins, and the sections that
//! nvcc adds to host objects.
//!
//! This crate names every format number and holds no link policy. It is internal to warpld, and its
//! API may change in any release.

pub mod account;
pub mod arch;
pub mod callgraph;
pub mod capsule;
pub mod compat;
pub mod container;
pub mod debug;
pub mod elf;
pub mod equivalence;
pub mod fatbin;
pub mod format;
pub mod host;
pub mod info;
pub mod ir;
pub mod kernels;
pub mod limits;
pub mod linked_fatbin;
pub mod note;
pub mod offsets;
pub mod portable;
pub mod reloc;
pub mod stamp;

pub use arch::Arch;
pub use format::{Format, Image, Release};

/// What is wrong with a file, as a phrase that reads well after its name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It breaks the rules of its format.
    #[error("{0}")]
    Malformed(String),
    /// It may be in order, but holds something that this crate does not know.
    #[error("{0}")]
    Unknown(String),
}

/// The result of reading a format.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Malformed`] with a formatted cause.
#[macro_export]
macro_rules! malformed {
    ($($cause:tt)*) => {
        return Err($crate::Error::Malformed(format!($($cause)*)).into())
    };
}

/// Returns [`Error::Unknown`] with a formatted cause.
#[macro_export]
macro_rules! unknown {
    ($($cause:tt)*) => {
        return Err($crate::Error::Unknown(format!($($cause)*)).into())
    };
}

/// The `N` bytes at `at`, if the data is long enough.
fn bytes_at<const N: usize>(data: &[u8], at: usize) -> Option<[u8; N]> {
    data.get(at..)?.first_chunk().copied()
}

/// The NUL-terminated string that starts at `at`.
fn c_string(table: &[u8], at: usize) -> Option<&[u8]> {
    let rest = table.get(at..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

/// Declares a format number as a newtype with named values.
macro_rules! named_numbers {
    ($(#[$doc:meta])* $type:ident($repr:ty) { $($(#[$value_doc:meta])* $name:ident = $value:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Default)]
        pub struct $type(pub $repr);

        #[allow(missing_docs)]
        impl $type {
            $($(#[$value_doc])* pub const $name: Self = Self($value);)*

            /// The value's name, if it has one.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.name() {
                    Some(name) => out.write_str(name),
                    None => write!(out, "{:#x}", self.0),
                }
            }
        }
    };
}
use named_numbers;
