//! Runs a program with a stand-in for the CUDA runtime, so that its kernels run in the emulator.
//!
//! The program loads a small library in place of libcudart, which sends each call to this process. So kernels run
//! apart from the program, and can only reach the memory that it has explicitly shared. Every call, a launch too, is
//! complete when it returns. This crate is internal to warpld, and its API may change in any release.

mod calls;
mod errors;
mod launch;
mod memory;
mod modules;
mod preload;
mod program;
mod properties;
mod session;
mod streams;

use std::any::Any;
use std::collections::BTreeMap;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use emulator::{Chip, Fault, Settings, Work};
pub use preload::check_program;

use self::program::Program;
use self::session::Session;

/// How to run a program.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The GPU to stand in for. By default it is the newest that the program has code for.
    pub chip: Option<Chip>,
    /// How its kernels run.
    pub settings: Settings,
}

/// Why a program was stopped, or cannot be started.
#[derive(Debug)]
pub enum Failure {
    /// A kernel has a fault, or a cubin cannot be loaded.
    Fault(Fault),
    /// It uses something of the runtime that the stand-in lacks, such as "the function cudaGraphLaunch".
    Missing(String),
    /// The runtime is linked into it.
    StaticRuntime,
    /// It has no machine code that runs on `wanted`, but some for the architectures in `present`.
    #[allow(missing_docs)]
    NoCode { wanted: Option<Chip>, present: Vec<cubin::Arch> },
}

/// What all launches of one kernel have executed.
#[derive(Clone, Copy, Default, Debug)]
pub struct Totals {
    /// How many they are.
    pub launches: u64,
    /// Their sum.
    pub work: Work,
}

/// What a program and its children have done with the runtime.
#[derive(Default, Debug)]
pub struct Report {
    /// Whether any of them has called it.
    pub was_used: bool,
    /// One for each process that was stopped.
    pub failures: Vec<Failure>,
    /// Whether it has loaded code with tools whose host code it lacks.
    pub lacks_host_code: bool,
    /// By each kernel's name as the source spells it.
    pub kernels: BTreeMap<String, Totals>,
    /// How often each file and line has run, if the settings ask for that.
    pub lines: BTreeMap<(String, u32), u64>,
    panic: Option<Box<dyn Any + Send>>,
}

#[derive(Clone, Default)]
struct SharedReport(Arc<Mutex<Report>>);

impl SharedReport {
    fn lock(&self) -> MutexGuard<'_, Report> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs `command` to its end. Each of its processes gets a device of its own. The threads that serve them are left to
/// end with this process, since a kernel may still be running when its program has gone.
pub fn run(command: &mut Command, options: Options) -> io::Result<(ExitStatus, Report)> {
    let name = format!("warpld-run-{}-{:x}", std::process::id(), fastrand::u64(..));
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
    let _libraries = preload::add_libraries(command.env("WARPLD_RUN_SOCKET", name))?;
    let report = SharedReport::default();
    let shared = report.clone();
    std::thread::Builder::new().spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            let report = shared.clone();
            // If there is no thread for it, the program learns that from the closed connection.
            _ = std::thread::Builder::new().spawn(move || serve(&stream, options, &report));
        }
    })?;
    let status = command.status()?;
    let mut report = std::mem::take(&mut *report.lock());
    match report.panic.take() {
        Some(panic) => resume_unwind(panic),
        None => Ok((status, report)),
    }
}

fn serve(stream: &UnixStream, options: Options, report: &SharedReport) {
    let Some(program) = Program::accept(stream) else { return };
    report.lock().was_used = true;
    let session = AssertUnwindSafe(|| Session::new(program, options, report.clone()).serve());
    if let Err(panic) = catch_unwind(session) {
        report.lock().panic = Some(panic);
    }
}
