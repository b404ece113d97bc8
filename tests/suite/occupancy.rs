//! The launch bounds and occupancy of the resource report, beside the toolkit's `cuda_occupancy.h`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use warpld_tests::tools;

use crate::sandbox::Sandbox;

/// Functions that each need much of one resource, and kernels that call some of them.
fn program() -> String {
    let mut ptx = String::from(".version 9.0\n.target sm_75\n.address_size 64\n.global .u32 data[200];\n");
    let mut groups: [Vec<String>; 3] = Default::default();
    let mut add = |group: usize, name: String, body: String| {
        ptx += &format!(".visible .func {name}() {{ {body} ret; }}\n");
        groups[group].push(name);
    };
    for count in [30, 45, 70, 150] {
        let loads = (0..count).map(|n| format!("ld.volatile.global.u32 r{n}, [data+{}];", 4 * n));
        let stores = (0..count).map(|n| format!("st.volatile.global.u32 [data+{}], r{n};", 4 * n));
        add(
            0,
            format!("registers_{count}"),
            format!(".reg .u32 r<{count}>; {}", String::from_iter(loads.chain(stores))),
        );
    }
    for size in [100, 6000, 20001, 47000] {
        add(
            1,
            format!("shared_{size}"),
            format!(".shared .b8 tile[{size}]; st.volatile.shared.u8 [tile], 1;"),
        );
    }
    for barrier in [0, 2, 15] {
        add(2, format!("barriers_{barrier}"), format!("bar.sync {barrier};"));
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for number in 0..40 {
        let bounds =
            [" ", " ", ".maxntid 32", ".maxntid 100", ".reqntid 8, 4, 2", ".maxntid 256"][number % 6];
        let callees = groups.iter().filter_map(|group| group.get(rng.usize(..2 * group.len())));
        let calls: String = callees.map(|callee| format!("call {callee};")).collect();
        ptx += &format!(".visible .entry k{number}() {bounds} {{ {calls} ret; }}\n");
    }
    ptx + ".visible .entry capped() .maxntid 1024 .minnctapersm 1 { ret; }\n"
}

#[test]
fn occupancy_is_that_of_the_toolkits_calculator() {
    let sandbox = Sandbox::of_release(tools::NEWEST);
    sandbox.write("kernels.ptx", program());
    sandbox.write("occupancy.cpp", include_str!("occupancy.cpp"));
    sandbox.run("g++ -std=c++17 -w -I$CUDA/include -I$CUDA/include/cccl occupancy.cpp -o occupancy");
    let (mut kernels, mut needs) = (Vec::new(), String::new());
    for arch in [75, 80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121] {
        sandbox.link(&format!("--cuda $CUDA -arch sm_{arch} kernels.ptx --resource-report report.json"));
        let report: Value = serde_json::from_slice(&sandbox.read("report.json")).unwrap();
        for kernel in report["kernels"].as_array().unwrap() {
            let bounds = ["required_threads", "max_threads"]
                .iter()
                .find_map(|key| kernel["launch_bounds"][key].as_array());
            let threads: u64 =
                bounds.map_or(0, |extents| extents.iter().map(|extent| extent.as_u64().unwrap()).product());
            needs += &format!(
                "{arch} {threads} {} {} {}\n",
                kernel["registers"], kernel["shared"], kernel["barriers"]
            );
            kernels.push(kernel.clone());
        }
    }
    sandbox.write("needs", &needs);
    let answers = tools::succeed(&mut tools::command(sandbox.folder(), "sh", ["-c", "./occupancy <needs"]));
    assert_eq!(answers.lines().count(), kernels.len());

    let mut seen = BTreeSet::new();
    for ((kernel, answer), needs) in kernels.iter().zip(answers.lines()).zip(needs.lines()) {
        let occupancy = &kernel["occupancy"];
        let mut ours = format!("{} {}", occupancy["block_threads"], occupancy["blocks"]);
        for (resource, _) in occupancy["limits"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, blocks)| **blocks == occupancy["blocks"])
        {
            ours += &format!(" {resource}");
        }
        assert_eq!(ours, answer, "{needs}");
        let resource = occupancy["limited_by"].as_str().unwrap();
        let is_function_to_blame =
            occupancy["set_by"].as_str().is_some_and(|name| name.starts_with(resource));
        assert!(
            answer.contains(resource) && (is_function_to_blame || ["blocks", "warps"].contains(&resource)),
            "{kernel}"
        );
        seen.insert(resource);
    }
    assert_eq!(Vec::from_iter(seen), ["barriers", "blocks", "registers", "shared", "warps"]);
    let bounds = |name: &str| &kernels.iter().find(|kernel| kernel["name"] == name).unwrap()["launch_bounds"];
    assert_eq!(
        bounds("capped"),
        &json!({"max_threads": [1024, 1, 1], "required_threads": null, "max_registers": 64})
    );
    assert_eq!(bounds("k4")["required_threads"], json!([8, 4, 2]));
    assert_eq!(bounds("k0"), &json!({"max_threads": null, "required_threads": null, "max_registers": null}));
}
