//! Which messages are shown, and what they do to the link.

use super::RECURSIVE;
use crate::sandbox::{SAMPLE, Sandbox};

/// The exit status, and each message's severity.
fn severities(sandbox: &Sandbox, line: &str) -> (i32, String) {
    let _ = std::fs::remove_file(sandbox.path("out.cubin"));
    let (status, said) = sandbox.hear(line);
    assert_eq!(sandbox.path("out.cubin").exists(), status == 0, "{line}");
    (status, said.lines().flat_map(|line| line[7..15].split_whitespace()).collect::<Vec<_>>().join(" "))
}

#[test]
fn flags_and_the_pipeline_file_set_a_codes_severity() {
    let sandbox = Sandbox::new();
    sandbox.assemble("deep", "sm_90", RECURSIVE);
    let cases = [
        ("warning", "", 0, "warning"),
        ("warning", "-w", 0, ""),
        ("warning", "-w -Werror", 0, ""),
        ("warning", "--disable-infos", 0, "warning"),
        ("warning", "-Werror", 255, "error"),
        ("error", "--suppress unknown-stack-size", 0, ""),
        ("off", "-Werror", 0, ""),
        ("note", "", 0, ""),
        ("note", "--notes", 0, "note"),
        ("remark", "--remarks -Werror", 0, "remark"),
        ("info", "-Werror", 0, "info"),
        ("info", "--disable-infos", 0, ""),
        ("error*", "-w", 255, "error*"),
        ("error", "-w", 255, "error"),
        ("fatal", "", 1, "fatal"),
    ];
    for (severity, flags, status, said) in cases {
        sandbox.write("p.toml", format!("[diagnostics]\nunknown-stack-size = \"{severity}\""));
        let line = format!("-arch sm_90 deep.cubin --pipeline p.toml {flags}");
        assert_eq!(severities(&sandbox, &line), (status, said.into()), "{severity} {flags}");
    }
}

#[test]
fn errors_cannot_be_hidden_and_typos_are_caught() {
    let sandbox = Sandbox::new();
    sandbox.refuse(&format!("{SAMPLE} --suppress undefined-reference"), 1, &["its severity is fixed"]);
    sandbox.refuse(&format!("{SAMPLE} --suppress no-capsul"), 1, &["the nearest is 'no-capsule'"]);
    for (entry, cause) in [
        ("too-much-shared = \"warning\"", "p.toml:2:1: 'too-much-shared' means that no right cubin"),
        ("no-capsule = \"eror\"", "p.toml:2:14: unknown severity 'eror'; the nearest is 'error'"),
        ("no-capsule = false", "expected a severity"),
    ] {
        sandbox.write("p.toml", format!("[diagnostics]\n{entry}"));
        sandbox.refuse(&format!("{SAMPLE} --pipeline p.toml"), 1, &[cause]);
    }
}

#[test]
fn a_plugins_codes_obey_the_same_policy() {
    let sandbox = Sandbox::with_probe();
    sandbox.write("p.toml", "diagnostics.first.slow = \"warning\"\ndiagnostics.\"first.over\" = \"info\"");
    let cases = [
        ("detail", "", 0, "info"),
        ("detail", "--notes", 0, "note info"),
        ("slow", "--remarks -Werror", 0, "remark info"),
        ("slow", "--pipeline p.toml -Werror", 0, "warning info"),
        ("odd", "--suppress first.odd -Werror", 0, "info"),
        ("odd", "--suppress second.odd", 0, "warning info"),
        // The second pass still runs after an error*, and not after an error.
        ("over", "", 255, "error* info"),
        ("over", "--pipeline p.toml", 0, "info info"),
        ("wrong", "", 255, "error error"),
        ("hopeless", "", 1, "fatal"),
    ];
    let passes = format!("{SAMPLE} --load-plugin probe.so --pass first,second --pass-option first.script");
    for (code, flags, status, said) in cases {
        assert_eq!(
            severities(&sandbox, &format!("{passes}=emit:{code} {flags}")),
            (status, said.into()),
            "{code} {flags}"
        );
    }
    sandbox.expect(&format!("{passes}=shown:slow;shown:odd"), &["first: false", "first: true"]);
    assert!(sandbox.warpld("explain first.odd --load-plugin probe.so").stdout.contains("Something is odd."));
}

#[test]
fn repeated_errors_are_capped() {
    let sandbox = Sandbox::new();
    let declare =
        |number| format!(".extern .global .u32 v{number}; .visible .global .u64 p{number} = v{number};");
    sandbox.assemble("many", "sm_90", &(0..50).map(declare).collect::<String>());
    for (flags, shown) in [("", 30), ("--error-limit 2", 2), ("--error-limit 0", 50)] {
        let (status, said) = sandbox.hear(&format!("-arch sm_90 many.cubin {flags}"));
        assert_eq!((status, said.matches("Undefined reference").count()), (255, shown));
        assert_eq!(said.contains(&format!("{} more of 'undefined-reference'", 50 - shown)), shown < 50);
    }
}

#[test]
fn only_a_fatal_error_traps() {
    use std::os::unix::process::ExitStatusExt;
    const SIGABRT: i32 = 6;
    let sandbox = Sandbox::new();
    let ending = |line| sandbox.command(line).output().unwrap().status;
    assert_eq!(ending("-arch sm_90 absent.o -o out.cubin --trap-into-debugger").signal(), Some(SIGABRT));
    assert_eq!(ending("-arch sm_90 kernel.cubin -o out.cubin --trap-into-debugger").code(), Some(255));
}
