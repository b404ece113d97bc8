//! The passes that open and close the code stage.

mod decode;
mod encode;

pub use decode::Decode;
pub use encode::Encode;
