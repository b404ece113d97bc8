//! How many threads a link takes, and how it shows what they do.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use rustix::pty;
use serde_json::Value;
use warpld_tests::tools;
use warpld_tests::workload::Shape;

use crate::sandbox::{SAMPLE, Sandbox};

fn events(sandbox: &Sandbox) -> Vec<Value> {
    serde_json::from_slice::<Value>(&sandbox.read("trace.json")).unwrap()["traceEvents"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn a_trace_has_each_step_and_input_even_after_an_error() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.warpld("-arch sm_90 kernel.cubin --trace trace.json -o out.cubin").status, Some(255));
    assert!(events(&sandbox).iter().any(|event| event["args"]["file"] == "kernel.cubin"));
    sandbox.link(&format!("{SAMPLE} --threads 1 --pass shared-pack --trace trace.json"));
    let (mut open, mut names) = (Vec::new(), BTreeSet::new());
    for event in events(&sandbox) {
        let name = event["name"].as_str().unwrap().to_owned();
        names.insert(name.clone());
        if event["ph"] == "B" { open.push(name) } else { assert_eq!(open.pop(), Some(name)) }
    }
    assert!(
        open.is_empty() && ["load", "read", "shared-pack", "write"].iter().all(|name| names.contains(*name))
    );
}

#[test]
fn each_further_thread_needs_a_token_of_the_jobserver() {
    let sandbox = Sandbox::new();
    Shape::App.write(sandbox.folder(), 100, "sm_90");
    sandbox.run("mkfifo tokens");
    let mut tokens = File::options().read(true).write(true).open(sandbox.path("tokens")).unwrap();
    let link = |flags: &str| {
        let mut command = sandbox.command(&format!("@link.args --trace trace.json -o out.cubin {flags}"));
        tools::succeed(command.env("MAKEFLAGS", "-j2 --jobserver-auth=fifo:tokens"));
        let threads: BTreeSet<_> = events(&sandbox).iter().map(|event| event["tid"].as_u64()).collect();
        (threads.len() > 1, sandbox.read("out.cubin"))
    };
    let (is_parallel, cubin) = link("");
    assert!(!is_parallel);
    assert!(link("--threads 3") == (true, cubin.clone()));
    tokens.write_all(b"+").unwrap();
    assert!(link("") == (std::thread::available_parallelism().unwrap().get() > 1, cubin));
    assert_eq!(rustix::io::ioctl_fionread(&tokens), Ok(1), "the token is given back");
}

#[test]
fn a_slow_link_shows_progress_on_a_terminal_and_erases_it() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_90 -rdc=true -ptx library.cu");
    sandbox.run("mkfifo gate");
    fs::create_dir(sandbox.path("bin")).unwrap();
    sandbox.write(
        "bin/ptxas",
        format!("#!/bin/sh\nread go <gate\nexec {} \"$@\"\n", tools::tool("ptxas").display()),
    );
    fs::set_permissions(sandbox.path("bin/ptxas"), fs::Permissions::from_mode(0o755)).unwrap();

    let screen =
        pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&screen).unwrap();
    let name = pty::ptsname(&screen, Vec::new()).unwrap();
    let terminal = File::options().write(true).open(OsStr::from_bytes(name.as_bytes())).unwrap();
    let line = "-arch sm_90 kernel.cubin library.ptx --cuda . --cuda-release 13.0 -v -o out.cubin";
    let mut link = sandbox.command(line).env("TERM", "xterm").stderr(terminal).spawn().unwrap();
    let (mut screen, mut shown, mut byte) = (File::from(screen), Vec::new(), [0]);
    while !shown.ends_with(b"warpld: load, 1 of 2 inputs") {
        screen.read_exact(&mut byte).unwrap();
        shown.extend(byte);
    }
    sandbox.write("gate", "go\n");
    // A terminal that has lost its other end gives an error in place of an end.
    let _ = screen.read_to_end(&mut shown);
    assert!(link.wait().unwrap().success());
    let shown = String::from_utf8(shown).unwrap();
    let remains: Vec<_> = shown.split("\r\n").map(|line| line.rsplit("\r\x1b[K").next().unwrap()).collect();
    assert!(remains.len() > 1 && !remains.iter().any(|line| line.contains("warpld:")), "{shown:?}");
}
