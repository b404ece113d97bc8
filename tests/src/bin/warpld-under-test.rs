//! warpld itself. Cargo only tells tests where their own package's programs are.

// Valgrind can follow only the system's allocator.
#[cfg(not(feature = "memcheck"))]
#[global_allocator]
static ALLOCATOR: warpld::Allocator<mimalloc::MiMalloc> = warpld::Allocator(mimalloc::MiMalloc);

fn main() -> std::process::ExitCode {
    warpld::main()
}
