//! Builds the stand-in library for each major release of CUDA. The crate embeds them.

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=stand-in");
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let list = fs::read_to_string("stand-in/functions.txt").unwrap();
    let names = list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    fs::write(out.join("functions.h"), names.map(|name| format!("FUNCTION({name})\n")).collect::<String>())
        .unwrap();

    for major in [12, 13] {
        // Programs ask for each symbol with the library's name as its version.
        let (name, versions) = (format!("libcudart.so.{major}"), out.join("versions"));
        fs::write(&versions, format!("{name} {{ global: cuda*; __cuda*; local: *; }};")).unwrap();
        let mut command =
            cc::Build::new().opt_level(0).debug(false).include(&out).get_compiler().to_command();
        command.args(["-shared", "-pthread", "-s", "stand-in/forward.c", "-o"]).arg(out.join(&name));
        command.arg(format!("-DMAJOR={major}")).arg(format!("-Wl,-soname,{name}"));
        command.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(&versions);
        assert!(command.status().is_ok_and(|status| status.success()), "{command:?} has failed");
    }
}
