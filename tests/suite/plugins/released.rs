//! What users have stored with the first release, in `tests/released`, still works.

use std::fs;

use warpld_tests::equivalence::differences;
use warpld_tests::tools::{self, project};

use crate::sandbox::{SAMPLE, Sandbox, WARPLD};

fn with_released_files() -> Sandbox {
    let sandbox = Sandbox::new();
    for entry in fs::read_dir(project().join("tests/released")).unwrap() {
        let entry = entry.unwrap();
        fs::copy(entry.path(), sandbox.folder().join(entry.file_name())).unwrap();
    }
    sandbox.build_plain("own.so", "tests/plugins/frozen/2", "-DNO_FACTS");
    sandbox
}

#[test]
fn a_pipeline_file_and_a_knob_file_with_every_key_run() {
    let sandbox = with_released_files();
    let said = sandbox.said("--pipeline pipeline.toml --knobs knobs.txt");
    assert_eq!(said, ["lengths: smooth has some", "lengths: _Z5blendf has some"]);
    let with_knobs = sandbox.read("out.cubin");
    sandbox.said("--pipeline pipeline.toml");
    assert!(sandbox.read("out.cubin") != with_knobs);
}

#[test]
fn a_repro_archive_replays() {
    let sandbox = with_released_files();
    sandbox.run("tar xf repro.tar");
    tools::succeed(
        tools::command(sandbox.folder(), sandbox.path("repro/run"), [""; 0]).env("WARPLD", WARPLD),
    );
    sandbox.link(&format!("{SAMPLE} --pipeline reschedule --pass shared-pack --cuda-release 13.0"));
    assert_eq!(differences(&sandbox.read("repro/output/out.cubin"), &sandbox.read("out.cubin")), [""; 0]);
}

/// Whether `new` has each key of `old`, with the same value.
fn extends(new: &serde_json::Value, old: &serde_json::Value) -> bool {
    match (new, old) {
        (_, serde_json::Value::Object(old)) => old.iter().all(|(key, value)| extends(&new[key], value)),
        (serde_json::Value::Array(new), serde_json::Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| extends(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn the_resource_report_keeps_its_keys() {
    let sandbox = with_released_files();
    sandbox.link(&format!("{SAMPLE} --resource-report new.json"));
    let [new, old] =
        ["new.json", "report.json"].map(|name| serde_json::from_slice(&sandbox.read(name)).unwrap());
    assert!(extends(&new, &old), "{new:#}");
}

#[test]
fn a_plugins_pass_keeps_a_name_that_has_since_been_built_in() {
    let sandbox = Sandbox::new();
    for name in ["complete", "coverage", "icf"] {
        sandbox.build_plain("own.so", "tests/plugins/frozen/2", &format!("-DNO_FACTS -DNAME=\"{name}\""));
        let said = sandbox.said(&format!("--load-plugin own.so --pass {name}"));
        assert_eq!(said[0], format!("{name}: smooth has some"));
    }
}

#[test]
fn a_pipeline_file_keeps_a_name_that_has_since_been_built_in() {
    let sandbox = with_released_files();
    sandbox.write("small", sandbox.read("pipeline.toml"));
    assert_eq!(sandbox.said("--pipeline small").len(), 2);
    sandbox.write("small", sandbox.read("kernel.cubin"));
    assert!(sandbox.warpld("passes --pipeline small").stdout.lines().last().unwrap().contains("icf"));
}
