//! The plugins in `plugins/examples`.

use warpld_tests::tools::project;

use super::built;
use crate::sandbox::{SAMPLE, Sandbox};

#[test]
fn the_budget_fails_each_kernel_that_passes_it() {
    let sandbox = Sandbox::new();
    let line = format!("{SAMPLE} --load-plugin {} --pass budget", built("libbudget.so").display());
    sandbox.link(&format!("{line} --pass-option budget.registers=24 --pass-option budget.shared=128 --pass-option budget.stack=0"));
    let causes = [
        "budget: 'smooth' is over its registers budget: it needs 24, and may use 23",
        "shared budget: it needs 128, and may use 127",
    ];
    sandbox.refuse(
        &format!("{line} --pass-option budget.registers=23 --pass-option budget.shared=127"),
        255,
        &causes,
    );
    sandbox.assemble("deep", "sm_90", ".visible .func again() { call again, (); bar.sync 0; ret; } .visible .entry deep() { call again, (); ret; }");
    sandbox.refuse(
        &format!("{line} deep.cubin --pass-option budget.stack=1000"),
        255,
        &["'deep' is recursive"],
    );
}

#[test]
fn the_call_graph_is_exported() {
    let sandbox = Sandbox::new();
    let root = project().display();
    sandbox.run(&format!("cp -r {root}/plugins/examples/call-graph ."));
    sandbox.run(&format!("make -C call-graph INCLUDE={root}/plugin-api/include"));
    let line = format!("{SAMPLE} --load-plugin call-graph/libcall_graph.so --pass call-graph");
    sandbox.link(&line);
    let graph = String::from_utf8(sandbox.read("calls.dot")).unwrap();
    let node = |name: &str| {
        graph
            .lines()
            .find(|line| line.contains(&format!("\"{name}\"")))
            .and_then(|line| line.split_whitespace().next())
    };
    assert!(
        graph.contains(&format!("{} -> {};", node("smooth").unwrap(), node("_Z5blendf").unwrap())),
        "{graph}"
    );
    assert_eq!(node("_Z12never_calledf"), None);
    sandbox.refuse(
        &format!("{line} --pass-option call-graph.output=no/such.dot"),
        255,
        &["could not write 'no/such.dot'"],
    );
}
