//! `--cache`, the threads of `-dlto`, and what is remembered of a toolkit.

use std::fs;
use std::path::PathBuf;

use warpld_tests::equivalence::differences;
use warpld_tests::tools;

use crate::sandbox::{SAMPLE, Sandbox};

/// Links, and returns the number of hits with the cubin.
fn link(sandbox: &Sandbox, line: &str) -> (usize, Vec<u8>) {
    let mut command = sandbox.command(&format!("--cuda $CUDA -arch sm_90 -o out.cubin {line}"));
    let run = tools::run(command.env("WARPLD_LOG", "info"));
    assert_eq!(run.status, Some(0), "{run:?}");
    (run.stderr.matches("the cache has").count(), sandbox.read("out.cubin"))
}

fn entries(sandbox: &Sandbox) -> Vec<PathBuf> {
    let paths = fs::read_dir(sandbox.path("cache")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "warpld")).collect()
}

fn write_kernel(sandbox: &Sandbox, name: &str, value: u32) {
    let body = format!(
        ".visible .global .u32 {name}_v; .visible .entry {name}() {{ st.global.u32 [{name}_v], {value}; }}"
    );
    sandbox.write(&format!("{name}.ptx"), format!(".version 8.8\n.target sm_90\n.address_size 64\n{body}"));
}

#[test]
fn lto_is_kept_and_a_damaged_entry_is_a_miss() {
    let sandbox = Sandbox::new();
    sandbox.run("nvcc -arch=sm_90 -dlto -dc kernel.cu library.cu");
    let (_, expected) = link(&sandbox, "-dlto kernel.o library.o");
    let line = "-dlto kernel.o library.o --cache cache";
    assert!(link(&sandbox, line) == (0, expected.clone()));
    assert!(link(&sandbox, line) == (2, expected.clone()));
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| *bytes.last_mut().unwrap() ^= 1, |bytes| bytes.truncate(40), Vec::clear];
    for damage in damages {
        for path in entries(&sandbox) {
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        assert!(link(&sandbox, line) == (0, expected.clone()));
    }
    assert_eq!(link(&sandbox, line).0, 2);
    assert_eq!(link(&sandbox, &format!("{line} -Xptxas -O1")).0, 1);
    assert_eq!(link(&sandbox, &format!("{line} -maxrregcount 30")).0, 0);
}

#[test]
fn the_key_has_the_contents_the_options_and_the_compiler() {
    let sandbox = Sandbox::new();
    write_kernel(&sandbox, "a", 1);
    let hits = |flags: &str| link(&sandbox, &format!("a.ptx --cache cache {flags}")).0;
    let newest = format!("--cuda {}", tools::toolkit_of(tools::NEWEST).display());
    sandbox.write("flags", "-O1");
    let flags =
        ["", "", "-Xptxas -O1", "-arch sm_90a", &newest, "", "-Xptxas -optf=flags", "-Xptxas -optf=flags"];
    assert_eq!(flags.map(hits), [0, 1, 0, 0, 0, 1, 0, 0]);
    write_kernel(&sandbox, "a", 2);
    assert_eq!(hits(""), 0);

    // What the compiler said is said again.
    let said =
        || sandbox.warpld("--cuda $CUDA -arch sm_90 -o out.cubin a.ptx --cache cache -Xptxas -v").stderr;
    let first = said();
    assert!(first.contains("registers") && first == said(), "{first}");
}

#[test]
fn the_oldest_entries_go_and_no_other_file() {
    let sandbox = Sandbox::new();
    for (name, value) in [("a", 1), ("b", 2), ("c", 3)] {
        write_kernel(&sandbox, name, value);
    }
    link(&sandbox, "a.ptx --cache cache");
    let limit = entries(&sandbox)[0].metadata().unwrap().len() * 5 / 2;
    sandbox.write("cache/notes.warpld.txt", vec![0; 100_000]);
    let hits = |name: &str| link(&sandbox, &format!("{name}.ptx --cache cache --cache-size {limit}")).0;
    assert_eq!(["b", "a", "c", "a", "b"].map(hits), [0, 1, 0, 1, 0]);
    assert!(entries(&sandbox).len() == 2 && sandbox.path("cache/notes.warpld.txt").exists());
    sandbox.refuse("-arch sm_90 a.ptx --cache cache --cache-size lots", 1, &["such as 500M"]);
    sandbox.refuse("-arch sm_90 a.ptx --cache-size 1G", 1, &["'--cache-size' and 'no --cache'"]);
}

#[test]
fn links_share_a_cache_that_is_too_small_for_them() {
    let sandbox = Sandbox::new();
    for (name, value) in [("a", 1), ("b", 2), ("c", 3)] {
        write_kernel(&sandbox, name, value);
    }
    let (_, expected) = link(&sandbox, "a.ptx b.ptx c.ptx");
    std::thread::scope(|scope| {
        for number in 0..4 {
            let (sandbox, expected) = (&sandbox, &expected);
            scope.spawn(move || {
                for _ in 0..3 {
                    let run = sandbox.warpld(&format!(
                        "--cuda $CUDA -arch sm_90 a.ptx b.ptx c.ptx --cache cache --cache-size 8K -o {number}"
                    ));
                    assert_eq!((run.status, &*run.stderr), (Some(0), ""));
                    assert!(sandbox.read(&number.to_string()) == *expected);
                }
            });
        }
    });
}

#[test]
fn lto_gives_the_same_bytes_on_any_number_of_threads() {
    let sandbox = Sandbox::new();
    let kernels =
        (0..12).map(|n| format!("__global__ void k{n}(double* p) {{ *p = sin(*p + {n}) / p[1]; }}\n"));
    sandbox.compile("many", "-arch=sm_90 -dlto -dc", &kernels.collect::<String>());
    let (_, alone) = link(&sandbox, "-dlto many.o --threads 1");
    assert!(memchr::memmem::find(&alone, b"-split-compile 1").is_some());
    assert!(link(&sandbox, "-dlto many.o --threads 3").1 == alone);
    assert!(link(&sandbox, "-dlto many.o --threads 12").1 == alone);
    let nvlinks =
        sandbox.compare("-arch sm_90 -dlto -nvvmpath $CUDA/nvvm many.o -L$CUDA/lib -lcudadevrt").nvlink;
    assert_eq!(differences(&nvlinks.cubin.unwrap(), &alone), [""; 0]);
}

#[test]
fn a_toolkits_release_is_asked_for_once() {
    let sandbox = Sandbox::new();
    let link = |cache: &str| {
        let mut command = sandbox.command(&format!("{SAMPLE} -o out.cubin --cuda"));
        tools::succeed(
            command.arg(tools::toolkit_of(tools::NEWEST)).env("XDG_CACHE_HOME", sandbox.path(cache)),
        );
        sandbox.read("out.cubin")
    };
    let expected = link("home");
    let record = fs::read_dir(sandbox.path("home/warpld/releases")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::read_link(&record).unwrap(), PathBuf::from(tools::NEWEST));
    assert!(link("home") == expected && link("kernel.cu") == expected);
    // The record is what counts from now on.
    fs::remove_file(&record).unwrap();
    std::os::unix::fs::symlink("13.0", &record).unwrap();
    assert!(link("home") != expected);
}
