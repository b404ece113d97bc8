//! The `warpld` command.

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: warpld::Allocator<MiMalloc> = warpld::Allocator(MiMalloc);

fn main() -> std::process::ExitCode {
    warpld::main()
}
