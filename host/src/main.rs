//! The `warpld` command.

fn main() -> std::process::ExitCode {
    warpld::main()
}
