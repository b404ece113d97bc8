//! `warpld._native`: plain data in and out. The package beside it gives that the form which users see.

mod code;
mod device;
mod link;
mod messages;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::code::Code;
    #[pymodule_export]
    use super::device::Device;
    #[pymodule_export]
    use super::link::{link, rewrite};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
