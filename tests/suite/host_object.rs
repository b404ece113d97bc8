//! The overlay's own `fatbinary -link` and link stub, beside NVIDIA's.

use cubin::fatbin;
use warpld_tests::tools::{self, Run};

use crate::sandbox::{SAMPLE, Sandbox};

const HANDED_OVER: &str = "NVIDIA's fatbinary takes over";

fn with_overlay(sandbox: Sandbox) -> Sandbox {
    tools::succeed(&mut sandbox.command("overlay kit --cuda $CUDA"));
    sandbox
}

/// Runs one of the overlay's programs, with a log.
fn run_ours(sandbox: &Sandbox, program: &str, line: &str) -> Run {
    let mut command =
        tools::command(sandbox.folder(), sandbox.path("kit/bin").join(program), line.split(' '));
    tools::run(command.env("WARPLD_LOG", "info").env("TMPDIR", sandbox.path("tmp")))
}

#[test]
fn a_program_makes_the_same_calls_of_the_runtime() {
    let sandbox = with_overlay(Sandbox::new());
    sandbox.write("runtime.c", include_str!("recording_runtime.c"));
    sandbox.write("main.c", "int puts(const char*); int main() { puts(\"main\"); }");
    sandbox.write("unused.cu", "__device__ int only_in_the_archive;");
    sandbox.write("flags", "-Xcompiler -O2,-flto");
    sandbox.run("nvcc -arch=sm_90 -Xcompiler -fPIC -dc kernel.cu library.cu unused.cu");
    sandbox.run("nvcc -arch=sm_90 -Xcompiler -fPIC -r library.o -o partial.o");
    sandbox.run("ar rc libunused.a unused.o");
    sandbox.run("gcc -fPIC -c main.c runtime.c");
    sandbox.run("mkdir tmp");

    let strict = "-Xcompiler -O2,-Wall,-Wextra,-Wpedantic,-Wshadow,-Wcast-qual,-Werror,-ffunction-sections,-fdata-sections";
    let links = [
        ("", "kernel.o library.o libunused.a", true),
        (strict, "partial.o libunused.a kernel.o", true),
        ("-G -Xcompiler -fvisibility=hidden,-std=c++03", "library.o kernel.o", true),
        ("--options-file flags", "kernel.o library.o libunused.a", false),
    ];
    for (flags, inputs, embeds_a_file) in links {
        let line = format!("-arch=sm_90 {flags} -dlink {inputs} -o").replace("  ", " ");
        sandbox.run(&format!("nvcc {line} stock.o"));
        let run = run_ours(&sandbox, "nvcc", &format!("{line} ours.o"));
        assert_eq!((run.status, !run.stderr.contains(HANDED_OVER)), (Some(0), embeds_a_file), "{run:?}");
        assert_eq!(sandbox.run("ls tmp"), "");

        let [stock, ours] = ["stock", "ours"].map(|side| {
            let symbols = sandbox.run(&format!("nm -g --format=just-symbols {side}.o"));
            let symbols: Vec<_> =
                symbols.lines().filter(|name| name.contains("cuda")).map(String::from).collect();
            sandbox.run(&format!("g++ -Wl,--gc-sections main.o {side}.o {inputs} runtime.o -o {side}"));
            let ids = sandbox.run(&format!("readelf -p __nv_module_id {side}")).matches("def _").count();
            (symbols, ids, sandbox.run(&sandbox.path(side).to_string_lossy()))
        });
        assert_eq!(stock, ours, "{line}");
        assert!(
            ours.2.contains("kernel 0 smooth") && ours.2.ends_with("end 0\nmain\nunregister 0\n"),
            "{ours:?}"
        );
        assert!(sandbox.run("nm ours").contains("warpld_register_module"));
        assert_eq!(sandbox.warpld("diff stock ours").status, Some(0));
    }

    // A later device link leaves out what this one has linked.
    let again = "-arch=sm_90 -dlink kernel.o library.o ours.o -o";
    assert_eq!(run_ours(&sandbox, "nvcc", "-arch=sm_90 -dlink kernel.o library.o -o ours.o").status, Some(0));
    sandbox.run(&format!("nvcc {again} stock.o"));
    assert_eq!(run_ours(&sandbox, "nvcc", &format!("{again} empty.o")).status, Some(0));
    assert_eq!(
        sandbox.run("nm -g --defined-only stock.o") + &sandbox.run("nm -g --defined-only empty.o"),
        ""
    );

    // The stub of a host that is not known is NVIDIA's, and takes the same fatbin.
    let run = run_ours(
        &sandbox,
        "nvcc",
        "-arch=sm_90 -Xcompiler -D__ANDROID__ -dlink kernel.o library.o -o other.o",
    );
    assert_eq!(run.status, Some(0), "{run:?}");
    assert!(!sandbox.run("nm other.o").contains("warpld_register_module"));
    assert_eq!(sandbox.warpld("identify other.o").status, Some(0));
}

/// Each entry's header without the sizes of the packed image, and its image.
fn entries(fatbin: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let number = |at: usize| u32::from_le_bytes(*fatbin[at..].first_chunk().unwrap()) as usize;
    let (mut at, mut found) = (16, Vec::new());
    for entry in fatbin::parse_all(fatbin).unwrap().concat() {
        let header = [&fatbin[at..at + 8], &fatbin[at + 20..at + number(at + 4)]].concat();
        found.push((header, entry.contents().unwrap().into_owned()));
        at += number(at + 4) + number(at + 8);
    }
    found
}

#[test]
fn fatbins_are_those_of_nvidias_program() {
    for release in [tools::release(), tools::NEWEST] {
        let sandbox = with_overlay(Sandbox::of_release(release));
        sandbox.assemble("new", "sm_100f", ".visible .entry k() { ret; }");
        sandbox.link("--cuda $CUDA -arch sm_100f new.cubin");
        sandbox.run("mv out.cubin capsule.cubin");
        sandbox.link("--cuda $CUDA -arch sm_100f new.cubin --binary-kind=sass");
        sandbox.run("mv out.cubin sass.cubin");
        sandbox.link(SAMPLE);
        for (name, size) in [("limit.cubin", 10_000_000), ("large.cubin", 10_000_008)] {
            sandbox.run(&format!("cp out.cubin {name}"));
            sandbox.run(&format!("truncate -s {size} {name}"));
        }
        let cases = [
            ("", "90=out 100f=capsule 100=sass 90a=out", true),
            ("--ident=12345678", "100f=capsule 90=limit", true),
            ("-g --ident=a.o", "100f=capsule 90=out", true),
            ("-compress-all", "90=out", true),
            ("", "90=large 90=out", true),
            ("-g -compress=false", "90=large", true),
            ("--compress-mode=none", "90=large", true),
            ("--compress-mode=speed", "90=out", false),
            ("", "80=out", false),
            ("", "90=missing", false),
        ];
        for (flags, images, is_ours) in cases {
            let mut line = format!("-64 --cmdline=-O3 -link {flags}").trim().to_owned();
            for (arch, name) in images.split(' ').map(|image| image.split_once('=').unwrap()) {
                line += &format!(" --image3=kind=elf,sm={arch},file={name}.cubin");
            }
            let nvidias = tools::toolkit_of(release).join("bin/fatbinary");
            let stock = format!("{line} --create=stock");
            let stock = tools::run(&mut tools::command(sandbox.folder(), nvidias, stock.split(' ')));
            let ours = run_ours(&sandbox, "fatbinary", &format!("{line} --create=ours"));
            assert_eq!((ours.status, !ours.stderr.contains(HANDED_OVER)), (stock.status, is_ours), "{line}");
            assert!(ours.stderr.contains(&stock.stderr));
            assert!(entries(&sandbox.read("stock")) == entries(&sandbox.read("ours")), "{release}: {line}");
        }
    }
}

#[test]
fn a_fatbin_is_found_under_any_name_and_does_not_depend_on_the_threads() {
    let sandbox = with_overlay(Sandbox::new());
    sandbox.compile("table", "-arch=sm_90 -dc", "__device__ int table[3000000] = {1, 2, 3};");
    sandbox.run("mkdir tmp é%'x");
    let line = "-arch=sm_90 -dlink table.o -o linked.o --keep --keep-dir";
    let run = run_ours(&sandbox, "nvcc", &format!("{line} é%'x"));
    assert!(run.status == Some(0) && !run.stderr.contains(HANDED_OVER), "{run:?}");
    sandbox.run("taskset 1 kit/bin/fatbinary -64 -link --image3=kind=elf,sm=90,file=é%'x/linked.sm_90.cubin --create=alone");
    sandbox.run("objcopy -O binary -j .nv_fatbin linked.o embedded");
    assert!(sandbox.read("alone") == sandbox.read("embedded") && sandbox.read("alone").len() < 100_000);
}
