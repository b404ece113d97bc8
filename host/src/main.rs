//! The `warpld` command.

fn main() -> std::process::ExitCode {
    warpld::run(std::env::args_os())
}
