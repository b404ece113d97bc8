//! warpld itself. Cargo only tells tests where their own package's programs are.

#[cfg(not(feature = "memcheck"))]
use mimalloc::MiMalloc as Inner;
#[cfg(feature = "memcheck")]
use std::alloc::System as Inner;

#[global_allocator]
static ALLOCATOR: warpld::Allocator<Inner> = warpld::Allocator(Inner);

fn main() -> std::process::ExitCode {
    warpld::main()
}
