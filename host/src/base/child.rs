//! Programs that a link starts.

#![expect(unsafe_code, reason = "only the child itself can ask for these, between fork and exec")]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

/// Has the system end the program when this process ends, by whatever signal. The calling thread must wait for it.
pub fn end_with_us(command: &mut Command) -> &mut Command {
    let parent = getpid();
    let bind = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(bind) }
}

/// An empty file in memory, and the path by which the program can open it while the file is alive.
pub fn share_file(command: &mut Command) -> io::Result<(File, String)> {
    let file = File::from(memfd_create("warpld", MemfdFlags::CLOEXEC)?);
    let descriptor = file.as_raw_fd();
    // SAFETY: the closure only makes a system call, on a descriptor that the caller keeps open.
    unsafe {
        command.pre_exec(move || Ok(fcntl_setfd(BorrowedFd::borrow_raw(descriptor), FdFlags::empty())?))
    };
    Ok((file, format!("/proc/self/fd/{descriptor}")))
}
