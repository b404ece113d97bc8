//! Tests that run the `warpld` command as its users do.

mod bad_inputs;
mod command_line;
mod deliberate_differences;
mod equivalence;
mod gpu;
mod inputs;
mod outputs;
mod overlay;
mod plugins;
mod random;
mod sandbox;
mod scale;
