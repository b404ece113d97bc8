//! How a call can fail.

use std::io;

use emulator::Fault;

use crate::Failure;

/// A `cudaError_t`.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct Status(pub u32);

macro_rules! statuses {
    ($($name:ident = $number:literal, $c_name:literal, $text:literal;)*) => {
        impl Status {
            $(pub const $name: Self = Self($number);)*

            /// Its name and its description. `None` for one that the stand-in never returns.
            pub fn texts(self) -> Option<[&'static str; 2]> {
                match self {
                    $(Self::$name => Some([$c_name, $text]),)*
                    _ => None,
                }
            }
        }
    };
}

statuses! {
    SUCCESS = 0, "cudaSuccess", "no error";
    INVALID_VALUE = 1, "cudaErrorInvalidValue", "invalid argument";
    NO_MEMORY = 2, "cudaErrorMemoryAllocation", "out of memory";
    INVALID_CONFIGURATION = 9, "cudaErrorInvalidConfiguration", "invalid configuration argument";
    INVALID_PITCH = 12, "cudaErrorInvalidPitchValue", "invalid pitch argument";
    INVALID_SYMBOL = 13, "cudaErrorInvalidSymbol", "invalid device symbol";
    INVALID_DIRECTION = 21, "cudaErrorInvalidMemcpyDirection", "invalid copy direction for memcpy";
    MISSING_CONFIGURATION = 52, "cudaErrorMissingConfiguration", "__global__ function call is not configured";
    INVALID_FUNCTION = 98, "cudaErrorInvalidDeviceFunction", "invalid device function";
    INVALID_DEVICE = 101, "cudaErrorInvalidDevice", "invalid device ordinal";
    UNSUPPORTED_LIMIT = 215, "cudaErrorUnsupportedLimit", "limit is not supported on this architecture";
    FILE_NOT_FOUND = 301, "cudaErrorFileNotFound", "file not found";
    INVALID_HANDLE = 400, "cudaErrorInvalidResourceHandle", "invalid resource handle";
    SYMBOL_NOT_FOUND = 500, "cudaErrorSymbolNotFound", "named symbol not found";
    OUT_OF_RESOURCES = 701, "cudaErrorLaunchOutOfResources", "too many resources requested for launch";
    ASSERTION = 710, "cudaErrorAssert", "device-side assert triggered";
    ALREADY_REGISTERED = 712, "cudaErrorHostMemoryAlreadyRegistered", "part or all of the requested memory range is already mapped";
    NOT_REGISTERED = 713, "cudaErrorHostMemoryNotRegistered", "pointer does not correspond to a registered memory region";
    TOO_MANY_BLOCKS = 720, "cudaErrorCooperativeLaunchTooLarge", "too many blocks in cooperative launch";
}

pub enum Error {
    /// The call returns it, and the program goes on.
    Status(Status),
    /// The program is stopped.
    Failure(Failure),
    /// The program has gone.
    Disconnected,
}

pub type Answer<T = ()> = Result<T, Error>;

pub fn require(holds: bool, otherwise: Status) -> Answer {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

pub fn missing<T>(what: impl Into<String>) -> Answer<T> {
    Err(Error::Failure(Failure::Missing(what.into())))
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::Status(status)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Failure(Failure::Fault(fault))
    }
}

impl From<io::Error> for Error {
    fn from(_: io::Error) -> Self {
        Self::Disconnected
    }
}
