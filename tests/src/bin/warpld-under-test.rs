//! warpld itself. Cargo only tells tests where their own package's programs are.

fn main() -> std::process::ExitCode {
    warpld::main()
}
