//! A faulty plugin gets an error that names it, and leaves no output.

use crate::sandbox::{SAMPLE, Sandbox};

const INCLUDE: &str = "plugin-api/include";

#[test]
fn files_that_are_no_usable_plugin_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.build_plain("entryless.so", INCLUDE, "-Dwarpld_plugin_entry=another_name");
    sandbox.build_plain("newer.so", INCLUDE, "-DNEWER");
    sandbox.build_plain("phase.so", INCLUDE, "-DNAME=\"layout\"");
    sandbox.build_plain("dotted.so", INCLUDE, "-DNAME=\"a.b\"");
    sandbox.build_plain("one.so", INCLUDE, "");
    sandbox.build_plain("two.so", INCLUDE, "");
    let faults = [
        ("gone.so", "No such file"),
        // The system's libraries are not searched.
        ("libm.so.6", "No such file"),
        ("kernel.cu", "invalid ELF header"),
        ("entryless.so", "does not export warpld_plugin_entry"),
        ("newer.so", "it needs plugin ABI"),
        ("phase.so", "it clashes with the link phase 'layout'"),
        ("dotted.so", "needs a name of letters"),
        ("two.so", "clashes with the pass 'lengths' of plugin 'one.so'"),
    ];
    for (file, cause) in faults {
        sandbox.refuse(
            &format!("{SAMPLE} --load-plugin one.so --load-plugin {file}"),
            1,
            &[&format!("could not load plugin '{file}'"), cause],
        );
    }
}

#[test]
fn failures_panics_and_bad_requests_fail_the_link() {
    let sandbox = Sandbox::with_probe();
    let faults = [
        ("prune", "fail", 255, "first: gave up"),
        ("write", "fail", 255, "first: gave up"),
        ("prune", "panic", 255, "first: panicked at tests/plugins/probe.rs"),
        ("prune", "describe:77", 1, "named function 77, but there are only 3"),
        ("prune", "kernels", 1, "at the pruned stage, before the resources stage"),
        ("prune", "option:nonesuch", 1, "which it does not declare"),
        ("prune", "fact", 1, "without declaring it as provided"),
    ];
    for (phase, script, status, cause) in faults {
        sandbox.script(phase, script);
        sandbox.refuse(
            &format!("{SAMPLE} --pipeline p.toml --register-link-binaries ids.c"),
            status,
            &["pass 'first' of plugin 'probe.so'", cause],
        );
    }
    sandbox.script("write", "warn");
    sandbox.refuse(&format!("{SAMPLE} --pipeline p.toml -Werror"), 255, &["error   : first: careful"]);
}

#[test]
fn the_last_line_after_a_crash_names_the_pass() {
    let sandbox = Sandbox::with_probe();
    sandbox.build_plain("crash.so", INCLUDE, "-DCRASH -DNO_FACTS -w");
    sandbox.script("write", "abort");
    let before = sandbox.file_names();
    for (flags, pass) in [
        ("--load-plugin crash.so --pass lengths", "'lengths' of plugin 'crash.so'"),
        ("--pipeline p.toml", "'first' of plugin 'probe.so'"),
    ] {
        let run = sandbox.warpld(&format!("{SAMPLE} -o out.cubin {flags}"));
        let [.., crash, cure] = run.stderr.lines().collect::<Vec<_>>()[..] else { panic!("{run:?}") };
        assert_eq!((run.status, crash), (None, &*format!("warpld fatal   : The pass {pass} crashed")));
        assert!(cure.contains(pass), "{cure}");
    }
    let left: Vec<_> = sandbox.file_names().into_iter().filter(|name| !name.starts_with("core")).collect();
    assert_eq!(left, before);
}
