//! warpld itself. Cargo only tells tests where their own package's programs are.

#[global_allocator]
static ALLOCATOR: warpld::Allocator = warpld::Allocator;

fn main() -> std::process::ExitCode {
    warpld::main()
}
