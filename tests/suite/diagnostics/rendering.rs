//! Colour, escapes, JSON and the file sink.

use serde_json::{Value, json};
use warpld_tests::tools;

use crate::sandbox::{Sandbox, WARPLD};

const UNDEFINED: &str = "-arch sm_90 kernel.cubin";
/// Runs its arguments on a terminal.
const ON_TERMINAL: &str = "import pty, sys; pty.spawn(sys.argv[1:])";

#[test]
fn colour_follows_the_terminal_the_environment_and_the_flag() {
    let sandbox = Sandbox::new();
    let cases = [
        ("", "", false, true),
        ("", "1", false, false),
        ("--color", "1", true, true),
        ("--color never", "", false, false),
        ("--color=always", "", true, true),
    ];
    for (flag, no_color, in_pipe, on_terminal) in cases {
        let line = format!("{flag} {UNDEFINED} -o out.cubin");
        assert_eq!(
            tools::run(sandbox.command(&line).env("NO_COLOR", no_color)).stderr.contains('\x1b'),
            in_pipe,
            "{flag}"
        );
        let mut python = tools::command(sandbox.folder(), "python3", ["-c", ON_TERMINAL, WARPLD]);
        let shown = tools::succeed(
            python.args(line.split_whitespace()).env("NO_COLOR", no_color).env("TERM", "xterm"),
        );
        assert_eq!(
            (shown.contains("Undefined"), shown.contains('\x1b')),
            (true, on_terminal),
            "{flag} {no_color}"
        );
    }
}

#[test]
fn a_name_cannot_forge_a_line_or_drive_the_terminal() {
    let sandbox = Sandbox::new();
    let name = "a\x1b[2J\nwarpld info\u{202e}.cubin";
    sandbox.write(name, sandbox.read("kernel.cubin"));
    let said = tools::run(sandbox.command("-arch sm_90 -o out.cubin").arg(name)).stderr;
    assert_eq!(said.matches(r"'a\u{1b}[2J\nwarpld info\u{202e}.cubin'").count(), 2, "{said}");
    let said =
        tools::run(sandbox.command("-arch sm_90 -o out.cubin --diagnostics-format json").arg(name)).stderr;
    assert!(serde_json::from_str::<Value>(&said).unwrap()["message"].as_str().unwrap().contains(name));
}

#[test]
fn json_has_the_source_line_and_a_file_gets_a_copy() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_90 -lineinfo -rdc=true -cubin kernel.cu");
    let (_, said) = sandbox.hear(&format!("{UNDEFINED} --diagnostics-format=json -report-arch"));
    let message: Value = serde_json::from_str(&said).unwrap();
    let fields = ["severity", "code", "file", "line", "target"].map(|key| message[key].clone());
    assert_eq!(json!(fields), json!(["error", "undefined-reference", "kernel.cu", 7, "sm_90"]));

    let (_, plain) = sandbox.hear(UNDEFINED);
    (0..2).for_each(|_| drop(sandbox.hear(&format!("{UNDEFINED} --color --diagnostics-file log"))));
    assert_eq!(sandbox.localised(&String::from_utf8(sandbox.read("log")).unwrap()), plain.repeat(2));
}
