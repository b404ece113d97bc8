//! Names and text files as people really have them.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;

use warpld_tests::tools;

use crate::sandbox::{SAMPLE, Sandbox, WARPLD};

#[test]
fn any_bytes_may_be_in_a_path() {
    let sandbox = Sandbox::new();
    let stem = OsStr::from_bytes(b"a \"b\" 'c' \\ $(d); * \xff\n");
    let named = |suffix: &str| OsString::from_iter([stem, suffix.as_ref()]);
    sandbox.run("nvcc -arch=sm_90 -rdc=true -ptx library.cu");
    for (from, suffix) in [("kernel.cubin", ".cubin"), ("library.ptx", ".ptx")] {
        fs::copy(sandbox.path(from), sandbox.folder().join(named(suffix))).unwrap();
    }
    let mut link = sandbox.command("-arch sm_90 --cuda $CUDA -v2 --diagnostics-format=json --repro r.tar");
    link.args([named(".cubin"), named(".ptx")]);
    for flag in ["-o", "--register-link-binaries", "--resource-report", "--trace"] {
        link.args([flag.into(), named(flag)]);
    }
    let run = tools::run(&mut link);
    assert_eq!(run.status, Some(0), "{run:?}");
    let read = |folder: &str, flag| fs::read(sandbox.path(folder).join(named(flag))).unwrap();
    let is_json = |text: &[u8]| serde_json::from_slice::<serde_json::Value>(text).is_ok();
    assert!(
        run.stderr.lines().all(|line| is_json(line.as_bytes())) && run.stderr.contains("$(d)"),
        "{run:?}"
    );
    assert!(is_json(&read(".", "--resource-report")) && is_json(&read(".", "--trace")));
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_()# \n".contains(byte);
    assert!(read(".", "--register-link-binaries").iter().all(is_plain));

    sandbox.run("tar xf r.tar");
    let mut replay = tools::command(
        sandbox.folder(),
        sandbox.path("r/run"),
        [OsStr::new("--cuda"), tools::toolkit().as_ref()],
    );
    tools::succeed(replay.env("WARPLD", WARPLD));
    assert!(
        fs::read_dir(sandbox.path("r/output"))
            .unwrap()
            .any(|file| fs::read(file.unwrap().path()).unwrap() == read(".", "-o"))
    );
}

#[test]
fn a_symbol_s_name_stays_text() {
    let sandbox = Sandbox::new();
    let mut image = sandbox.read("kernel.cubin");
    for at in memchr::memmem::find_iter(&image, b"smooth").collect::<Vec<_>>() {
        image[at..at + 6].copy_from_slice(b"\"\n}\x1b\xff\\");
    }
    sandbox.write("kernel.cubin", image);
    let run =
        sandbox.warpld(&format!("{SAMPLE} -v --dot g.dot --map m.txt --resource-report r.json -o out.cubin"));
    assert!(run.stderr.lines().all(|line| line.starts_with("warpld")), "{run:?}");
    let [dot, map] = ["g.dot", "m.txt"].map(|name| String::from_utf8(sandbox.read(name)).unwrap());
    assert!(![&run.stderr, &dot, &map].iter().any(|text| text.contains('\x1b')));
    let unescaped_quotes = |line: &str| line.replace("\\\\", "").replace("\\\"", "").matches('"').count();
    assert!(dot.lines().all(|line| unescaped_quotes(line) % 2 == 0), "{dot}");
    assert!(serde_json::from_slice::<serde_json::Value>(&sandbox.read("r.json")).is_ok());
}

#[test]
fn text_files_open_however_they_were_saved() {
    let sandbox = Sandbox::new();
    let files = [
        ("-optf", "  -v \n".to_owned(), "Function properties"),
        ("--pipeline", " passes = [ \"decode\" , \"encode\" ] \n".into(), "ms  encode"),
        ("--pipeline reschedule --knobs", " [ Knobs ] \n  MercuryConverterStats =  TRUE \n".into(), "cycles"),
    ];
    for (flag, text, effect) in files {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for bytes in [windows.clone().into_bytes(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            sandbox.write("saved", bytes);
            let run = sandbox.warpld(&format!("{SAMPLE} --time-passes {flag} saved -o out.cubin"));
            assert!(run.status == Some(0) && run.stderr.contains(effect), "{flag}: {run:?}");
        }
        sandbox.refuse(&format!("{SAMPLE} {flag} kernel.cubin"), 1, &["'kernel.cubin'", "not a text file"]);
    }
    sandbox.write("saved", "Passes = []");
    sandbox.refuse(&format!("{SAMPLE} --pipeline saved"), 1, &["'Passes'", "'passes'"]);
    sandbox.write("saved", "--Verbose");
    sandbox.refuse(&format!("{SAMPLE} @saved"), 1, &["letter case matters: it is --verbose"]);
}
