//! One snapshot for each code. `INSTA_UPDATE=always scripts/test catalogue` rewrites them.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use cubin::elf::names;
use warpld_tests::tools::{self, project};

use super::RECURSIVE;
use crate::sandbox::{SAMPLE, Sandbox, WARPLD, section};

struct Transcript {
    sandbox: Sandbox,
    text: String,
}

impl Transcript {
    fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, text: String::new() }
    }

    /// Records a link, which must give a message of `code` and say the same on any number of threads.
    #[track_caller]
    fn link(&mut self, code: &str, line: &str) {
        let (status, said) = self.sandbox.hear(&format!("--threads 1 {line}"));
        assert_eq!(self.sandbox.hear(&format!("--threads 8 {line}")), (status, said.clone()));
        let (_, json) = self.sandbox.hear(&format!("--diagnostics-format=json {line}"));
        assert!(json.contains(&format!("\"code\":\"{code}\"")), "{line}: {json}");
        self.record(code, line, status, &said);
    }

    fn subcommand(&mut self, code: &str, line: &str) {
        let run = self.sandbox.warpld(line);
        self.record(code, line, run.status.unwrap(), &self.sandbox.localised(&run.stderr));
    }

    fn record(&mut self, code: &str, line: &str, status: i32, said: &str) {
        writeln!(self.text, "## {code}\n$ warpld {line}\n{said}exit {status}\n").unwrap();
    }

    fn patch(&self, from: &str, to: &str, place: impl Fn(&[u8]) -> u64, byte: u8) {
        let mut image = self.sandbox.read(from);
        let place = place(&image) as usize;
        image[place] = byte;
        self.sandbox.write(to, image);
    }
}

#[test]
fn every_code_has_a_snapshot_and_an_explanation() {
    let sandbox = Sandbox::new();
    let listed = sandbox.warpld("explain").stdout;
    // The tests of each pass cover its own codes.
    let codes: BTreeSet<_> = listed
        .lines()
        .map(|line| line.split_whitespace().nth(1).unwrap())
        .filter(|code| !code.contains('.'))
        .collect();
    let files = fs::read_dir(project().join("tests/suite/diagnostics/snapshots")).unwrap();
    let snapshots: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert_eq!(snapshots.lines().filter_map(|line| line.strip_prefix("## ")).collect::<BTreeSet<_>>(), codes);
    for code in codes {
        let text = sandbox.warpld(&format!("explain {code}")).stdout;
        assert!(text.starts_with(code) && text.lines().nth(2).unwrap().len() > 30, "{text}");
    }
    assert!(sandbox.warpld("explain undefined").stderr.contains("unknown code 'undefined'"));
}

#[test]
fn command_line() {
    let mut log = Transcript::new(Sandbox::new());
    log.link("bad-option", "-arch sm_90 -frobnicate");
    log.link("option-redefined", &format!("-arch sm_80 {SAMPLE}"));
    log.link("option-incomplete", &format!("{SAMPLE} -preserve-relocs"));
    log.link("unsupported", &format!("{SAMPLE} -uidx file"));
    log.link("no-toolkit", &format!("{SAMPLE} --cuda nowhere"));
    log.subcommand("overlay-failed", "overlay . --cuda $CUDA");
    log.subcommand("scaffold-failed", "new-plugin kernel.cu");
    insta::assert_snapshot!(log.text);
}

#[test]
fn passes() {
    let mut log = Transcript::new(Sandbox::with_probe());
    let scripted =
        |script| format!("{SAMPLE} --load-plugin probe.so --pass first --pass-option first.script={script}");
    log.sandbox.write("typo.toml", "passes = [\"shared-pak\"]");
    log.link("bad-pipeline", &format!("{SAMPLE} --pipeline typo.toml"));
    log.link("unused-plugin", &format!("{SAMPLE} --load-plugin probe.so"));
    log.link("pass-info", &scripted("stage"));
    log.link("pass-warning", &scripted("warn"));
    log.link("pass-error", &scripted("fail"));
    log.link("pass-fault", &scripted("emit:undeclared"));
    log.link("host-code-left-out", &format!("{SAMPLE} --pipeline coverage"));
    log.subcommand("needs-link", "rewrite kernel.cubin -o out.cubin --pass shared-pack");
    log.sandbox.compile("whole", "-arch=sm_90 -c", "__global__ void alone(int* out) { *out = 1; }");
    log.link("not-reached", &format!("{SAMPLE} whole.o --pipeline reschedule"));
    log.subcommand("ptx-remains", "rewrite whole.o -o out.o --pipeline conservative");
    log.link("plugin-crashed", &scripted("abort"));

    let line = format!("{SAMPLE} --time-passes");
    let (status, said) = log.sandbox.hear(&line);
    let without_time = |line: &str| format!("{} TIME ms{}\n", &line[..16], line.split_once(" ms").unwrap().1);
    log.record("pass-time", &line, status, &said.lines().map(without_time).collect::<String>());

    log.sandbox.assemble("extra", "sm_90", ".visible .func extra() { ret; }");
    log.sandbox.script("load", "input:extra.cubin");
    log.link("repro-incomplete", &format!("{SAMPLE} --pipeline p.toml --repro r.tar"));
    insta::assert_snapshot!(log.text);
}

#[test]
fn inputs() {
    let mut log = Transcript::new(Sandbox::new());
    log.link("unreadable-input", "-arch sm_90 absent.o");
    log.sandbox.write("cut.cubin", &log.sandbox.read("kernel.cubin")[..40]);
    log.link("bad-input", "-arch sm_90 cut.cubin");
    log.link("wrong-arch", "-arch sm_80 kernel.cubin");
    let release =
        |image: &[u8]| section(image, names::CUDA_NOTE).offset + section(image, names::CUDA_NOTE).size - 4;
    log.patch("library.cubin", "future.cubin", release, 149);
    log.link("unchecked-release", "-arch sm_90 future.cubin");
    log.link("newer-input", "-arch sm_90 future.cubin --cuda-api-version 13.0");
    const ARCH_IN_HEADER: u64 = 0x31;
    log.patch("kernel.cubin", "old.cubin", |_| ARCH_IN_HEADER, 70);
    log.subcommand("unknown-arch", "disasm old.cubin");
    let opcode = |image: &[u8]| section(image, ".text.smooth").offset;
    log.patch("kernel.cubin", "strange.cubin", opcode, 0xff);
    log.subcommand("unchecked-functions", "verify strange.cubin");
    log.link("input-linked", &format!("{SAMPLE} -v2"));
    log.link("input-skipped", &format!("{SAMPLE} -lm --notes"));
    log.sandbox.run(
        "nvcc -gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_100,code=compute_100 -dc library.cu",
    );
    log.link("no-code-for-arch", "-arch sm_80 library.o");

    log.sandbox.assemble("new", "sm_100", ".visible .entry idle() { ret; }");
    log.link("code-ported", "-arch sm_107 new.cubin --remarks");
    log.patch("new.cubin", "odd.cubin", |image| section(image, ".text.idle").offset, 0xff);
    log.link("needs-finalizer", "-arch sm_107 odd.cubin");
    log.sandbox.run(&format!("{WARPLD} -arch sm_100 -r --binary-kind=sass new.cubin -o bare.cubin"));
    log.link("no-capsule", "-arch sm_100 bare.cubin");
    log.link("capsule-required", "-arch sm_100 bare.cubin --binary-kind=capmerc");
    insta::assert_snapshot!(log.text);
}

#[test]
fn host_objects() {
    let mut log = Transcript::new(Sandbox::new());
    let sandbox = &log.sandbox;
    sandbox.run("nvcc -arch=sm_90 -dc -Xcompiler -flto library.cu -o hidden.o");
    sandbox.run("nvcc -arch=sm_90 -Xcompiler -fPIC -dc kernel.cu library.cu");
    sandbox.run("nvcc -arch=sm_90 -shared library.o -o libblend.so");
    sandbox.compile(
        "variant",
        "-arch=sm_90 -dc -frandom-seed=1 -o one.o -DN=1",
        "__device__ int first; __device__ int table[N];",
    );
    sandbox.run("nvcc -arch=sm_90 -dc -frandom-seed=1 -o two.o -DN=2 variant.cu");
    sandbox.compile(
        "old",
        "-gencode=arch=compute_80,code=sm_80 -dc",
        "__global__ void old() {} void start() { old<<<1, 1>>>(); }",
    );
    sandbox.compile("caller", "-arch=sm_90 -dc", "void start(); int main() { start(); }");
    sandbox.run("ar rc libold.a old.o");
    sandbox.compile(
        "whole",
        "-arch=sm_90 -ewp -cubin",
        "__constant__ int n; __global__ void read(int* p) { *p = n; }",
    );

    log.link("host-lto", "-arch sm_90 hidden.o");
    log.link("linked-twice", "-arch sm_90 kernel.o library.o libblend.so --register-link-binaries ids.c");
    log.link("member-without-code", "-arch sm_90 caller.o libold.a");
    log.link("whole-program", "-arch sm_90 library.cubin whole.cubin");
    // The id has a hash of the folder's name.
    let line = "-arch sm_90 one.o two.o --register-link-binaries ids.c";
    let (status, said) = log.sandbox.hear(line);
    let id = said.split("module id '").nth(1).unwrap().split('\'').next().unwrap();
    log.record("module-id-clash", line, status, &said.replace(id, "ID"));
    insta::assert_snapshot!(log.text);
}

#[test]
fn toolkits() {
    let mut log = Transcript::new(Sandbox::new());
    let sandbox = &log.sandbox;
    std::os::unix::fs::symlink(tools::toolkit_of(tools::NEWEST), sandbox.path("newest")).unwrap();
    sandbox.compile("diverge", "-arch=sm_100 -rdc=true -cubin", "__global__ void diverge(int* p) {
        if (p[threadIdx.x]) { for (int i = 0; i < p[1]; ++i) p[i * threadIdx.x] += i; } __syncthreads(); p[2] = 1; }");
    sandbox.assemble("cub", "sm_89", ".weak .entry _ZN3cub11EmptyKernelIvEEvv() { ret; }");
    sandbox.assemble("legacy", "sm_80", ".visible .entry legacy() { ret; }");
    let allocate =
        |size| format!("tcgen05.alloc.cta_group::{size}.sync.aligned.shared::cta.b32 [slot], 32; ret;");
    sandbox.assemble(
        "pair",
        "sm_100a",
        &format!(".shared .b32 slot; .visible .func pair() {{ {} }}", allocate(2)),
    );
    let single = format!(
        ".shared .b32 slot; .extern .func pair(); .visible .entry single() {{ call pair; {} }}",
        allocate(1)
    );
    sandbox.assemble("single", "sm_100a", &single);
    log.patch("library.cubin", "odd.cubin", |image| section(image, ".nv.info._Z5blendf").offset + 1, 0xee);

    log.link("no-host-code", "-arch sm_90 library.cubin --cuda newest --register-link-binaries ids.c");
    log.link("workaround-not-applied", "-arch sm_100 diverge.cubin --cuda newest");
    log.link("nvlink-regenerated", "-arch sm_100 diverge.cubin --cuda newest --nvlink=compare");
    log.link("virtual-arch-lowered", "-arch sm_89 cub.cubin legacy.cubin");
    log.link("mixed-cta-groups", "-arch sm_100a single.cubin pair.cubin");
    log.link("unknown-attribute", "-arch sm_90 kernel.cubin odd.cubin");
    insta::assert_snapshot!(log.text);
}

#[test]
fn beside_nvlink() {
    let mut log = Transcript::new(Sandbox::new());
    log.sandbox.write_unsupported();
    let unsupported = "-arch sm_90 kernel.cubin unknown.cubin --cuda fake";
    log.sandbox.fake_nvlink("echo 'nvlink warning : Something is odd'");
    log.link("nvlink-fallback", &format!("{unsupported} --nvlink=fallback"));
    log.link("nvlink-said", &format!("{unsupported} --nvlink=fallback"));
    log.link("nvlink-failed", &format!("{SAMPLE} --cuda fake --nvlink=compare"));
    log.sandbox.fake_nvlink("echo 'nvlink fatal   : Something is wrong'; exit 1");
    log.link("nvlink-refused", &format!("{unsupported} --nvlink=fallback"));
    log.link("nvlink-differs", &format!("{SAMPLE} --cuda fake --nvlink=compare"));

    log.sandbox.write("fake/bin/nvcc.profile", "");
    log.sandbox.run("cp fake/bin/nvlink fake/bin/nvcc");
    log.sandbox.write("fake/bin/nvcc", "#!/bin/sh\necho 'gcc: No such file or directory' >&2");
    log.subcommand("overlay-unchecked", "overlay toolkit --cuda fake");
    insta::assert_snapshot!(log.text);
}

#[test]
fn compilers() {
    let mut log = Transcript::new(Sandbox::new());
    let lto = |inputs| format!("-arch sm_90 --cuda $CUDA -dlto {inputs}");
    log.sandbox.run("nvcc -gencode=arch=compute_90,code=lto_90 -dc kernel.cu");
    log.sandbox.run("nvcc -arch=sm_90 -dlto -dc -maxrregcount 40 library.cu -o limited.o");
    log.sandbox.run("nvcc -arch=sm_90 -dlto -dc -ftz=true library.cu -o fast.o");
    log.link("lto-drops-checks", &lto("kernel.o limited.o -maxrregcount 40 --device-stack-protector"));
    log.link("partial-lto", &lto("kernel.o library.cubin"));
    log.link("no-lto-input", &lto("library.cubin"));
    log.link("lto-needed", "-arch sm_90 kernel.o");
    log.link("lto-option-spread", &lto("kernel.o limited.o"));
    log.link("lto-option-mismatch", &lto("kernel.o fast.o"));

    log.sandbox.compile(
        "other",
        "-arch=sm_90 -dlto -dc",
        "extern \"C\" __device__ int half(long x) { return x / 2; }",
    );
    let user = "extern \"C\" __device__ int half(int); __global__ void user(int* p) { *p = half(*p); }";
    log.sandbox.compile("user", "-arch=sm_90 -dlto -dc", user);
    log.link("lto-mismatch", &lto("user.o other.o"));

    log.sandbox.assemble("data", "sm_90", ".visible .global .u32 count;");
    log.link("compiler-info", "-arch sm_90 --cuda $CUDA data.ptx -Xptxas -v");
    log.link("compiler-warning", "-arch sm_90 --cuda $CUDA data.ptx -maxrregcount 1");
    log.link("cache-unwritable", "-arch sm_90 --cuda $CUDA data.ptx --cache kernel.cu/cache");
    log.sandbox.write("bad.ptx", ".version 8.0\n.target sm_90\nnonsense");
    log.link("compiler-failed", "-arch sm_90 --cuda $CUDA bad.ptx");
    insta::assert_snapshot!(log.text);
}

#[test]
fn symbols() {
    let mut log = Transcript::new(Sandbox::new());
    log.sandbox.run("nvcc -arch=sm_90 -lineinfo -rdc=true -cubin library.cu -o twin.cubin");
    log.link("multiple-definition", &format!("{SAMPLE} twin.cubin"));
    log.sandbox.assemble(
        "wide",
        "sm_90",
        ".visible .const .b8 weights[24]; .visible .func _Z5blendf(.param .b64 x) { ret; }",
    );
    log.sandbox.assemble(
        "narrow",
        "sm_90",
        ".extern .const .b8 weights[8]; .visible .global .u64 place = weights;",
    );
    log.link("declaration-mismatch", "-arch sm_90 kernel.cubin narrow.cubin wide.cubin");
    log.link("merge-failed", &format!("{SAMPLE} twin.cubin --error-limit 0"));
    log.link("errors-omitted", &format!("{SAMPLE} twin.cubin --error-limit 1"));
    log.link("undefined-reference", "-arch sm_90 kernel.cubin -lblend");
    log.sandbox.assemble(
        "table",
        "sm_90",
        ".visible .func idle() { ret; } .visible .global .u64 table = idle;",
    );
    log.link("address-never-called", "-arch sm_90 table.cubin -extrawarn");
    log.link(
        "why-live",
        &format!(
            "{SAMPLE} table.cubin --why-live blend --why-live never_called --why-live idle --why-live weights"
        ),
    );
    log.link("unknown-symbol", &format!("{SAMPLE} --why-live blond"));
    insta::assert_snapshot!(log.text);
}

#[test]
fn resources() {
    let mut log = Transcript::new(Sandbox::new());
    let sandbox = &log.sandbox;
    sandbox.compile(
        "greedy",
        "-arch=sm_90 -rdc=true -cubin",
        "__device__ float blend(float x) { volatile float* p = 0; float a[60], s = 0;
        for (int i = 0; i < 60; ++i) a[i] = p[i]; for (int i = 60; i--;) p[i] = s += a[i] * x; return s; }",
    );
    sandbox.run("nvcc -arch=sm_90 -maxrregcount 32 -rdc=true -cubin kernel.cu -o capped.cubin");
    sandbox.assemble("deep", "sm_90", RECURSIVE);
    sandbox.compile("tiles", "-arch=sm_90 -rdc=true -cubin",
        "__device__ float blend(float x) { __shared__ float wide[12280]; wide[threadIdx.x] = x; return wide[9]; }");
    sandbox.assemble("tables", "sm_90", ".visible .const .align 4 .b8 sines[65532];");
    sandbox.assemble("first", "sm_90", ".visible .const .u32 scale = 2;");
    sandbox.run("nvlink -arch sm_90 -r library.cubin -o part.cubin");
    log.patch("library.cubin", "far.cubin", |image| section(image, ".rela.text._Z5blendf").offset + 18, 0x10);

    log.link("too-many-registers", "-arch sm_90 capped.cubin greedy.cubin");
    log.link("registers-raised", "-arch sm_90 kernel.cubin greedy.cubin --remarks");
    log.link("unknown-stack-size", "-arch sm_90 deep.cubin");
    log.link("too-much-shared", "-arch sm_90 kernel.cubin tiles.cubin");
    log.link("too-much-constant", &format!("{SAMPLE} tables.cubin"));
    log.link("fixed-offsets", "-arch sm_90 first.cubin part.cubin");
    log.link("bad-relocation", "-arch sm_90 kernel.cubin far.cubin");
    log.link("resource-usage", &format!("{SAMPLE} -v"));
    insta::assert_snapshot!(log.text);
}

#[test]
fn listings() {
    let mut log = Transcript::new(Sandbox::new());
    let listing = log.sandbox.warpld("disasm --exact library.cubin").stdout;
    let mut lines: Vec<_> = listing.lines().collect();
    let end = lines.iter().position(|line| line.contains("RET.")).unwrap();
    let mut assemble = |code: &str, lines: &[&str]| {
        log.sandbox.write("library.sass", lines.join("\n"));
        log.subcommand(code, "asm library.sass --into library.cubin -o out.cubin");
    };
    assemble("bad-listing", &[&lines[..end], &["MOV R4, -0x1", "IADD3 R4, R5, R6"], &lines[end..]].concat());
    assemble("refused-edit", &[&lines[..end], &["USETMAXREG.DEALLOC.CTAPOOL 0x28"], &lines[end..]].concat());
    lines.swap(end - 1, end);
    assemble("broken-dependence", &lines);
    insta::assert_snapshot!(log.text);
}

#[test]
fn emulation() {
    let mut log = Transcript::new(Sandbox::with_launcher());
    let source =
        "#include <cuda_runtime_api.h>\nint main() { cudaGraph_t graph; cudaGraphCreate(&graph, 0); }";
    log.sandbox.compile("graphs", "-o static", source);
    log.sandbox.run("nvcc -cudart=shared graphs.cu -o graphs");
    log.sandbox.assemble("trap", "sm_90", ".visible .entry stop() { trap; }");
    log.sandbox.link("-arch sm_90 trap.cubin");
    log.subcommand("run-failed", "run ./absent");
    log.subcommand("run-failed", "run ./static");
    log.subcommand("not-emulated", "run ./graphs");
    log.subcommand("kernel-fault", "run ./launch out.cubin stop 1");
    log.subcommand("runtime-unused", "run /bin/sh -c true");
    insta::assert_snapshot!(log.text);
}

#[test]
fn the_run_itself() {
    let mut log = Transcript::new(Sandbox::new());
    log.link("unwritable-output", &format!("{SAMPLE} --map no/such.map"));

    let line = "-arch sm_90 /dev/zero -o out.cubin";
    let run = log.sandbox.limited("-v 500000", line);
    log.record("out-of-memory", line, run.status.unwrap(), &run.stderr);

    // No input is known to cause a panic, so the callback does.
    let on_message = |message: &warpld::Message| assert!(message.code != "option-redefined", "on purpose");
    let error = warpld::link(["-arch=sm_80", "-arch=sm_90"], on_message).unwrap_err();
    log.record(error.message().code, "(as a library)", 1, &format!("{error}\n"));
    insta::assert_snapshot!(log.text);
}
