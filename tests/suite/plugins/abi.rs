//! The ABI only grows, and its C header is current.

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use warpld_tests::equivalence::differences;
use warpld_tests::tools::{self, project};

use super::{build_folder, cargo_build};
use crate::sandbox::{SAMPLE, Sandbox};

const FROZEN_VERSIONS: [u32; 2] = [2, 3];

#[test]
fn the_header_is_current() {
    let api = project().join("plugin-api");
    let config = cbindgen::Config::from_file(api.join("cbindgen.toml")).unwrap();
    let mut header = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(api.join("src/abi/mod.rs"))
        .generate()
        .unwrap()
        .write(&mut header);
    let header = String::from_utf8(header).unwrap().replace("#define Warpld", "#define WARPLD_");
    if std::env::var_os("WARPLD_UPDATE_HEADER").is_some() {
        fs::write(api.join("include/warpld.h"), &header).unwrap();
    }
    assert!(
        fs::read_to_string(api.join("include/warpld.h")).unwrap() == header,
        "see plugin-api/cbindgen.toml"
    );
    Sandbox::new().run(&format!("g++ -fsyntax-only -Wall -Werror -x c++ {}/include/warpld.h", api.display()));
}

/// The ABI's source, as one text.
fn abi_source() -> String {
    let files = fs::read_dir(project().join("plugin-api/src/abi")).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

#[test]
fn the_header_holds_the_whole_abi() {
    let mut uses = String::from("#include \"warpld.h\"\n");
    for line in abi_source().lines() {
        let name = |rest: &str| rest.split([' ', '<', ':']).next().unwrap().to_owned();
        if let Some(name) = line.strip_prefix("pub const ").map(name) {
            uses += &format!("const uint64_t constant_{name} = WARPLD_{name};\n");
        } else if let Some(name) =
            line.strip_prefix("pub struct ").map(name).filter(|name| name != "Everything")
        {
            uses += &format!("const size_t size_{name} = sizeof(Warpld{name});\n");
        }
    }
    assert!(uses.contains("WarpldTiming") && uses.contains("WARPLD_FATE_KEPT"));
    let sandbox = Sandbox::new();
    sandbox.write("uses.c", uses);
    sandbox
        .run(&format!("gcc -fsyntax-only -Wall -Werror -I{}/plugin-api/include uses.c", project().display()));
}

#[test]
fn the_abis_names_for_attributes_and_relocations_are_those_of_the_linker() {
    let mut count = 0;
    for line in abi_source().lines() {
        let Some((name, number)) =
            line.strip_prefix("pub const ").and_then(|rest| rest.split_once(": u32 = "))
        else {
            continue;
        };
        let number = number.trim_end_matches(';');
        if let Some(name) = name.strip_prefix("ATTRIBUTE_") {
            assert_eq!(
                cubin::info::Attribute(u8::from_str_radix(&number[2..], 16).unwrap()).to_string(),
                name
            );
            count += 1;
        } else if let Some(name) =
            name.strip_prefix("RELOCATION_").filter(|name| !["LOW", "HIGH"].contains(name))
        {
            assert_eq!(cubin::reloc::RelocationType(number.parse().unwrap()).to_string(), name);
            count += 1;
        }
    }
    assert!(count > 50);
}

fn edit(path: &Path, change: impl FnOnce(&str) -> String) {
    let text = fs::read_to_string(path).unwrap();
    let changed = change(&text);
    assert!(changed != text, "{} has nothing to change", path.display());
    fs::write(path, changed).unwrap();
}

/// Builds the Rust plugin of a frozen version as `name`, after letting `prepare` change its folder.
fn build_frozen(sandbox: &Sandbox, version: u32, name: &str, prepare: impl FnOnce(&Path)) {
    // Cargo takes all copies for one crate, so each must be newer than the last one built.
    static LOCK: Mutex<()> = Mutex::new(());
    let _lock = LOCK.lock();
    let folder = sandbox.path(&format!("{name}.crate"));
    sandbox.run(&format!(
        "cp -r {}/tests/plugins/frozen/{version} {}",
        project().display(),
        folder.display()
    ));
    fs::copy(project().join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    prepare(&folder);
    tools::succeed(&mut cargo_build(&folder));
    fs::copy(build_folder().join("libfrozen.so"), sandbox.path(name)).unwrap();
}

/// Builds warpld as a later release might be: each service table and the function rows have another
/// field, and the ABI's version is higher.
fn build_later_host(sandbox: &Sandbox) {
    let root = project().display();
    sandbox.run("mkdir later");
    sandbox.run(&format!("cp -r {root}/Cargo.toml {root}/Cargo.lock {root}/host {root}/plugin-api {root}/plugins {root}/config {root}/tests {root}/sample later"));
    // Other versions keep these crates apart from the real ones in the shared target folder.
    edit(&sandbox.path("later/Cargo.toml"), |text| {
        text.replace("opt-level = 2", "opt-level = 0").replace("\"\nedition", "+later\"\nedition")
    });
    edit(&sandbox.path("later/plugin-api/Cargo.toml"), |text| {
        text.replace("\"\nedition", "+later\"\nedition")
    });
    edit(&sandbox.path("later/host/Cargo.toml"), |text| {
        format!("{text}\n[[bin]]\nname = \"warpld-later\"\npath = \"src/main.rs\"\n")
    });
    let abi = sandbox.path("later/plugin-api/src/abi");
    edit(&abi.join("mod.rs"), |text| text.replace("ABI_VERSION: u32 = ", "ABI_VERSION: u32 = 1 + "));
    edit(&abi.join("services.rs"), |text| text.replace(",\n}", ",\n    pub later: [u64; 2],\n}"));
    edit(&abi.join("model.rs"), |text| {
        text.replace("pub reserved_stack: u32,", "pub reserved_stack: u32, pub later: [u64; 2],")
    });
    edit(&sandbox.path("later/host/src/plugin/services.rs"), |text| {
        text.replace("    size: size_of::<abi::", "    later: [0; 2], size: size_of::<abi::")
    });
    edit(&sandbox.path("later/host/src/plugin/view/program.rs"), |text| {
        text.replace("| abi::Function {", "| abi::Function { later: [0; 2],")
    });
    // With an example, cargo gives the dependencies the features that they are built with already.
    let targets = ["--workspace", "--bin", "warpld-later", "--example", "link_in_memory"];
    tools::succeed(cargo_build(&sandbox.path("later")).args(targets));
}

#[test]
fn plugins_of_each_frozen_abi_run_in_this_host_and_in_one_with_longer_tables() {
    let sandbox = Sandbox::new();
    build_later_host(&sandbox);
    for version in FROZEN_VERSIONS {
        let (rust, c) = (format!("rust{version}.so"), format!("c{version}.so"));
        build_frozen(&sandbox, version, &rust, |_| {});
        sandbox.build_plain(&c, &format!("tests/plugins/frozen/{version}"), "-DNO_FACTS");
        let flags = format!("--load-plugin {rust} --load-plugin {c} --pass frozen,lengths");
        let said = sandbox.said(&flags);
        assert!(said[0].starts_with("frozen: _Z"), "{said:?}");
        assert_eq!(said[1..], ["lengths: smooth has some", "lengths: _Z5blendf has some"]);

        let line = format!("{SAMPLE} -o later.cubin {flags}");
        let later_host = build_folder().join("warpld-later");
        let later = tools::run(&mut tools::command(sandbox.folder(), later_host, line.split(' ')));
        let expected: String = said.iter().map(|line| format!("warpld info    : {line}\n")).collect();
        assert_eq!(later.stderr, expected);
        assert_eq!(differences(&sandbox.read("out.cubin"), &sandbox.read("later.cubin")), [""; 0]);
    }
}

#[test]
fn a_plugin_whose_layout_differs_is_refused() {
    let sandbox = Sandbox::new();
    build_frozen(&sandbox, 2, "changed.so", |folder| {
        edit(&folder.join("src/abi.rs"), |text| text.replace("pub frame_size: u32", "pub frame_size: u64"))
    });
    sandbox.refuse(
        &format!("{SAMPLE} --load-plugin changed.so"),
        1,
        &["'changed.so'", "the layout of its ABI structs is not warpld's"],
    );
}
