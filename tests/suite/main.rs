//! Tests that run the `warpld` command as its users do.

mod bad_inputs;
mod code;
mod command_line;
mod debug_info;
mod deliberate_differences;
mod diagnostics;
mod equivalence;
mod gpu;
mod inputs;
mod lto;
mod mercury;
mod outputs;
mod overlay;
mod partial;
mod plugins;
mod random;
mod sandbox;
mod sanitizer;
mod scale;
mod schedule;
mod toolkits;
