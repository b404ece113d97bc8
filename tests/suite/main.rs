//! Tests that run the `warpld` command as its users do.

mod bad_inputs;
mod code;
mod command_line;
mod debug_info;
mod deliberate_differences;
mod diagnostics;
mod equivalence;
mod faults;
mod gpu;
mod inputs;
mod limits;
mod lto;
mod manual;
mod mercury;
mod odd_names;
mod outputs;
mod overlay;
mod partial;
mod plugins;
mod random;
mod sandbox;
mod sanitizer;
mod scale;
mod schedule;
mod threads;
mod toolkits;
