//! Pipeline files: order, settings, facts, and errors that point at their line.

use warpld_tests::tools;

use super::built;
use crate::sandbox::{SAMPLE, Sandbox};

const PROBE: &str = "--load-plugin probe.so --pipeline p.toml";

#[test]
fn passes_run_in_the_order_of_the_file() {
    let sandbox = Sandbox::with_probe();
    let orders: [(&str, &[&str]); 4] = [
        (r#""first", "second", "first""#, &["first: stage 2", "second: stage 2", "first: stage 2"]),
        (r#""second", "first""#, &["second: stage 2", "first: stage 2"]),
        (r#""second", "resolve", "idle", "first""#, &["second: stage 0", "first: stage 3"]),
        (r#""layout", "first", "write", "second""#, &["first: stage 5", "second: stage 7"]),
    ];
    for (passes, expected) in orders {
        sandbox.write("p.toml", format!("passes = [{passes}]"));
        assert_eq!(sandbox.said(PROBE), expected);
    }
}

#[test]
fn passes_that_edit_nothing_change_nothing() {
    let sandbox = Sandbox::with_probe();
    sandbox.link(&format!("{SAMPLE} --pipeline default --verify-each"));
    let plain = sandbox.read("out.cubin");
    sandbox.script("write", "image");
    assert_eq!(
        sandbox.said("--pipeline p.toml --pass idle"),
        [format!("first: image of {} bytes", plain.len())]
    );
    assert_eq!(sandbox.read("out.cubin"), plain);
}

#[test]
fn settings_are_typed_and_the_command_line_wins() {
    let sandbox = Sandbox::with_probe();
    sandbox.run("mkdir conf");
    let text = "\u{feff}passes = [\"first\"]\r\n[plugins]\r\nprobe = \"../probe.so\"\r\n[options.first]\r\nscript = \"settings\"\r\n\
                count = 0x10\r\nnested.file = \"a.txt\"\r\n[knobs]\r\nLoud = true\r\n";
    sandbox.write("conf/p.toml", text);
    assert_eq!(sandbox.said("--pipeline conf/p.toml"), [r#"first: Some(16) Some("conf/a.txt") Some(true)"#]);
    let overrides = "--pipeline conf/p.toml --pass-option first.count=-3 --pass-option first.nested.file=b --knob Loud=false";
    assert_eq!(sandbox.said(overrides), [r#"first: Some(-3) Some("b") Some(false)"#]);
    assert_eq!(
        sandbox.said("--load-plugin probe.so --pass first --pass-option first.script=settings"),
        ["first: Some(7) None Some(false)"]
    );
}

#[test]
fn the_environment_can_choose_the_pipeline_and_add_flags() {
    let sandbox = Sandbox::with_probe();
    sandbox.script("prune", "stage");
    let mut command = sandbox.command(&format!("{SAMPLE} -o out.cubin"));
    let run = tools::run(
        command
            .env("WARPLD_PIPELINE", "p.toml")
            .env("WARPLD_FLAGS", "--pass second --pass-option \"second.script=log;warn\"")
            .env("WARPLD_LOG", "info"),
    );
    let lines: Vec<_> = run.stderr.lines().map(str::trim).collect();
    let log = r#"INFO pass{name="second"}: plugin: from the plugin answer=42"#;
    assert_eq!(
        lines,
        [
            "warpld info    : first: stage 2",
            log,
            "warpld warning : second: careful",
            "warpld         . second line [pass-warning]"
        ]
    );
}

#[test]
fn facts_pass_from_a_rust_plugin_to_a_c_plugin() {
    let sandbox = Sandbox::with_probe();
    sandbox.build_plain("lengths.so", "plugin-api/include", "");
    let line = "--load-plugin probe.so --load-plugin lengths.so";
    let said = sandbox.said(&format!("{line} --pass measure,lengths"));
    let words =
        |name: &str| crate::sandbox::section(&sandbox.read("out.cubin"), &format!(".text.{name}")).size / 16;
    assert_eq!(said, ["smooth", "_Z5blendf"].map(|name| format!("lengths: {name} has {}", words(name))));

    sandbox.write("p.toml", "passes = [\n  \"lengths\",\n  \"measure\",\n]");
    sandbox.refuse(
        &format!("{SAMPLE} {line} --pipeline p.toml"),
        1,
        &["p.toml:2:3: 'lengths' needs the fact 'length' version 1", "'measure' provides"],
    );
    sandbox.refuse(
        &format!("{SAMPLE} {line} --pass measure,forget,lengths"),
        1,
        &["which 'forget' invalidates"],
    );
}

#[test]
fn mistakes_in_a_file_point_at_their_line() {
    let sandbox = Sandbox::with_probe();
    let mistakes = [
        ("\npasses = [\"frist\"]", "p.toml:2:11: unknown pass 'frist'; the nearest is 'first'"),
        ("pases = []", "p.toml:1:1: unknown key 'pases'; the nearest is 'passes'"),
        ("passes = \"first\"", "p.toml:1:10: expected an array of names, but found string"),
        ("passes = [\"first\"\n\n= 1", "p.toml:3:"),
        (
            "passes = [\"first\"]\r\n[options.first]\r\ncuont = 1",
            "p.toml:3:1: unknown first option 'cuont'; the nearest is 'count'",
        ),
        ("passes = [\"first\"]\n[options.first]\ncount = \"1\"", "p.toml:3:9: 'count' must be an integer"),
        (
            "passes = [\"first\"]\n[options.secnod]\ncount = 1",
            "p.toml:2:10: unknown pass 'secnod'; the nearest is 'second'",
        ),
        (
            "passes = [\"first\"]\n[options.second]\ncount = 1",
            "p.toml:3:1: the second option 'count' is set, but no pass that reads it",
        ),
        (
            "passes = [\"first\"]\n[knobs]\nloud = true",
            "p.toml:3:1: unknown knob 'loud'; the nearest is 'Loud'",
        ),
        ("passes = [\"layout\",\n\"idle\"]", "p.toml:2:1: 'idle' cannot run after 'layout'"),
        ("passes = [\"prune\", \"resolve\"]", "p.toml:1:20: 'resolve' cannot run after 'prune'"),
        ("passes = [\"prune\", \"prune\"]", "p.toml:1:20: the link phase 'prune' cannot run twice"),
        ("disable = [\"prune\"]", "p.toml:1:12: 'prune' is not a default pass"),
        ("replace = [\"first\"]", "p.toml:1:12: 'first' is not a built-in pass"),
        ("[plugins]\npasses = [\"first\"]", "'passes' belongs above the first [heading]"),
    ];
    for (text, message) in mistakes {
        sandbox.write("p.toml", text);
        // The input is missing too, but the pipeline is checked before any work.
        sandbox.refuse(&format!("-arch sm_90 gone.o {PROBE}"), 1, &[message]);
    }
}

#[test]
fn characters_that_only_look_right_are_named() {
    let sandbox = Sandbox::new();
    for (text, phrase) in [
        ("passes\u{a0}= []", "column 7 has a no-break space (U+00A0)"),
        ("passes = [\u{201c}dce\u{201d}]", "column 11 has a typographic quotation mark"),
        ("passes = [\"copy\u{2013}prop\"]", "column 16 has a typographic dash"),
    ] {
        sandbox.write("p.toml", text);
        sandbox.refuse(&format!("{SAMPLE} --pipeline p.toml"), 1, &[phrase]);
    }
    sandbox.write("knobs", "[knobs]\nDumpMerc\u{a0}OpCounts = true");
    sandbox.refuse(&format!("{SAMPLE} --pipeline reschedule --knobs knobs"), 1, &["a no-break space"]);
}

#[test]
fn mistakes_on_the_command_line_name_their_flag() {
    let sandbox = Sandbox::with_probe();
    let mistakes = [
        ("--pass shared-pak", "--pass: unknown pass 'shared-pak'; the nearest is 'shared-pack'"),
        ("--pass-option count=1", "not of the form PASS.KEY=VALUE"),
        ("--load-plugin probe.so --pass first --knob Loud=3", "--knob: 'Loud' must be true or false"),
        ("--pipeline gone.toml", "Could not open pipeline file 'gone.toml'"),
        ("--print-after lay-out", "the nearest is 'layout'"),
    ];
    for (flags, message) in mistakes {
        sandbox.refuse(&format!("{SAMPLE} {flags}"), 1, &[message]);
    }
    assert!(sandbox.said("--load-plugin probe.so")[0].starts_with("No pass of plugin 'probe.so'"));
}

#[test]
fn a_plugin_replaces_a_built_in_pass_only_when_the_file_says_so() {
    let sandbox = Sandbox::new();
    sandbox.build_plain("mine.so", "plugin-api/include", "-DNO_FACTS -DNAME=\"shared-pack\"");
    let flags = "--load-plugin mine.so --pass shared-pack";
    sandbox.refuse(&format!("{SAMPLE} {flags}"), 1, &["'mine.so'", "replace = [\"shared-pack\"]"]);
    sandbox.write("p.toml", "replace = [\"shared-pack\"]");
    assert_eq!(sandbox.said(&format!("{flags} --pipeline p.toml"))[0], "shared-pack: smooth has some");
}

#[test]
fn a_run_can_be_looked_into() {
    let sandbox = Sandbox::with_probe();
    let times = sandbox.said("--load-plugin probe.so --pass idle --time-passes");
    let names: Vec<_> = times.iter().map(|line| line.split_once(" ms  ").unwrap().1).collect();
    assert_eq!(
        names,
        [
            "load",
            "sanitizer",
            "resolve",
            "sanitizer",
            "prune",
            "sanitizer",
            "idle",
            "verify",
            "resources",
            "layout",
            "relocate",
            "write"
        ]
    );

    let printed = sandbox.warpld(&format!("{SAMPLE} -o out.cubin --print-after layout")).stderr;
    for line in [
        "# after layout (stage laid-out)",
        "  calls _Z5blendf",
        "constant variable weights: 8 bytes at 0x0",
        "section .nv.shared.smooth: 1152 bytes",
    ] {
        assert!(printed.contains(line), "{printed}");
    }
    let listing = tools::succeed(
        &mut sandbox
            .command(&format!("passes --load-plugin {} --pass budget", built("libbudget.so").display())),
    );
    for line in ["shared-pack (built in)", "option registers (an integer)", "layout, budget, relocate"] {
        assert!(listing.contains(line), "{listing}");
    }
}
