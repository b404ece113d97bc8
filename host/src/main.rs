//! The `warpld` command.

#[global_allocator]
static ALLOCATOR: warpld::Allocator = warpld::Allocator;

fn main() -> std::process::ExitCode {
    warpld::main()
}
