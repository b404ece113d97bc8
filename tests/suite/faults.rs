//! Trouble from outside a link gives a clear error or the right cubin, and leaves no stray file.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::sandbox::{SAMPLE, Sandbox};

#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_file() {
    let sandbox = Sandbox::new();
    sandbox.write("out.cubin", "old");
    let before = sandbox.file_names();
    let run = sandbox.limited("-f 2", &format!("{SAMPLE} -o out.cubin"));
    assert!(
        run.status == Some(1) && run.stderr.contains("Could not write output file 'out.cubin'"),
        "{run:?}"
    );
    assert_eq!((sandbox.read("out.cubin"), sandbox.file_names()), (b"old".into(), before));
}

#[test]
fn a_folder_that_takes_no_files_is_named() {
    // Permissions would not stop root.
    let run = Sandbox::new().warpld(&format!("{SAMPLE} -o /proc/out.cubin"));
    assert!(
        run.status == Some(1) && run.stderr.contains("Could not open output file '/proc/out.cubin'"),
        "{run:?}"
    );
}

#[test]
fn a_kill_before_the_rename_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("out.cubin", "old");
    // Nobody reads it, so the link waits there with its cubin written.
    sandbox.run("mkfifo ids.c");
    let before = sandbox.file_names();
    let line = format!("{SAMPLE} -o out.cubin --register-link-binaries ids.c --time-passes");
    let mut link = sandbox.command(&line).stderr(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(link.stderr.take().unwrap()).lines().any(|line| line.unwrap().ends_with("write")));
    link.kill().unwrap();
    assert_eq!(link.wait().unwrap().code(), None);
    assert_eq!((sandbox.read("out.cubin"), sandbox.file_names()), (b"old".into(), before));
}

#[test]
fn an_input_that_changes_is_an_error_if_it_is_still_to_be_read() {
    const MAPPED: u64 = 4 << 20;
    let sandbox = Sandbox::new();
    sandbox.link(SAMPLE);
    sandbox.run("mkfifo later");
    let small = sandbox.read("kernel.cubin").len() as u64;
    for (size, changed_size, status) in [(MAPPED, 0, 1), (MAPPED, MAPPED + 1, 1), (small, 0, 0)] {
        let mut input = File::create(sandbox.path("changing")).unwrap();
        input.write_all(&sandbox.read("kernel.cubin")).and_then(|()| input.set_len(size)).unwrap();
        let before = sandbox.file_names();
        let mut command = sandbox.command("-arch sm_90 changing later -o new.cubin --threads 1");
        let link = command.stderr(Stdio::piped()).spawn().unwrap();
        // This opens once the link is done with parsing the first input.
        let mut later = File::create(sandbox.path("later")).unwrap();
        input.set_len(changed_size).and_then(|()| later.write_all(&sandbox.read("library.cubin"))).unwrap();
        drop(later);
        let ended = link.wait_with_output().unwrap();
        let said = String::from_utf8(ended.stderr).unwrap();
        assert_eq!(ended.status.code(), Some(status), "{said}");
        if status == 0 {
            assert!(sandbox.read("new.cubin") == sandbox.read("out.cubin"));
        } else {
            assert!(said.contains("Input file 'changing' changed while it was being read"), "{said}");
            assert_eq!(sandbox.file_names(), before);
        }
    }
}

#[test]
fn a_closed_pipe_fails_only_if_it_was_to_get_the_cubin() {
    let sandbox = Sandbox::new();
    let closed = || std::io::pipe().unwrap().1;
    for line in [
        &format!("{SAMPLE} -v --dump-callgraph --print-after layout -o out.cubin"),
        "--help",
        "passes",
        "disasm out.cubin",
    ] {
        assert!(
            sandbox.command(line).stdout(closed()).stderr(closed()).status().unwrap().success(),
            "{line}"
        );
    }
    assert_eq!(
        sandbox.command("passes").stdout(File::create("/dev/full").unwrap()).output().unwrap().status.code(),
        Some(1)
    );
}

#[test]
fn there_may_be_more_inputs_than_open_files() {
    let sandbox = Sandbox::new();
    sandbox.assemble("weak", "sm_90", ".weak .global .u32 flag;");
    let names: Vec<_> = (0..60).map(|index| format!("{index}.cubin")).collect();
    names.iter().for_each(|name| sandbox.write(name, sandbox.read("weak.cubin")));
    // The members of a thin archive are mapped, however small.
    sandbox.run(&format!("ar rcST thin.a {}", names.join(" ")));
    let run =
        sandbox.limited("-n 12", &format!("{SAMPLE} {} thin.a --threads 4 -o out.cubin", names.join(" ")));
    assert_eq!((run.status, &*run.stderr), (Some(0), ""));
}

#[test]
fn of_several_links_to_one_file_one_wins_whole() {
    let sandbox = Sandbox::new();
    let lines = [SAMPLE, "-arch sm_90 -g library.cubin"];
    let results = lines.map(|line| (sandbox.link(line), sandbox.read("out.cubin")).1);
    let before = sandbox.file_names();
    let start = |line| sandbox.command(&format!("{line} -o out.cubin")).spawn().unwrap();
    let links: Vec<_> = lines.repeat(8).into_iter().map(start).collect();
    for mut link in links {
        assert!(link.wait().unwrap().success());
        assert!(results.contains(&sandbox.read("out.cubin")));
    }
    assert_eq!(sandbox.file_names(), before);
}

#[test]
fn a_signal_ends_ptxas_too() {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.path("slow/bin")).unwrap();
    sandbox
        .write("slow/bin/ptxas", "#!/bin/sh\n[ \"$1\" = --version ] && exit 1\nexec /bin/sleep 600 >alive\n");
    sandbox.run("chmod +x slow/bin/ptxas");
    sandbox.run("mkfifo alive");
    sandbox.assemble("input", "sm_90", "");
    let mut linker = sandbox.command("-arch sm_90 --cuda slow input.ptx -o out.cubin").spawn().unwrap();
    // Opening waits for ptxas to start, and reading for it to end.
    let pipe = std::fs::File::open(sandbox.path("alive")).unwrap();
    linker.kill().unwrap();
    linker.wait().unwrap();
    let mut waiting = [rustix::event::PollFd::new(&pipe, rustix::event::PollFlags::IN)];
    let patience = rustix::event::Timespec { tv_sec: 120, tv_nsec: 0 };
    assert_eq!(rustix::event::poll(&mut waiting, Some(&patience)), Ok(1));
}

#[test]
fn ptx_compiles_without_a_temporary_folder() {
    let sandbox = Sandbox::new();
    sandbox.assemble("input", "sm_90", ".visible .entry idle() { ret; }");
    let mut linker = sandbox.command("-arch sm_90 --cuda $CUDA input.ptx -o out.cubin");
    warpld_tests::tools::succeed(linker.env("TMPDIR", "/no/such/folder"));
}
