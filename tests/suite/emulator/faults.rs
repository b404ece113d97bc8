//! Faults that are planted in right code, and faults in the source.

use cubin::elf;
use sass::{Control, Instruction, Isa};
use warpld_tests::tools::{Run, project};

use crate::sandbox::{Sandbox, section};

const ARCHITECTURES: [u32; 4] = [80, 90, 100, 120];
const REGISTER_COUNT: u8 = 0x2f;
const LEAST_STACK: u8 = 0x12;

/// It uses each kind of resource, and leaves 65 in the first word if all words hold 2.
const SUBJECT: &str = r#"
__constant__ unsigned weights[2] = {5, 7};
__device__ __noinline__ unsigned pick(unsigned index) {
    volatile unsigned frame[8];
    for (unsigned i = 0; i < 8; ++i) frame[i] = i * weights[index & 1];
    return frame[index];
}
extern "C" __global__ void subject(unsigned* words) {
    __shared__ unsigned tile[64];
    tile[threadIdx.x] = words[threadIdx.x] + threadIdx.x - 10;
    __syncthreads();
    words[threadIdx.x] = tile[63 - threadIdx.x];
    words[threadIdx.x] += pick(words[100]);
}"#;

/// A cubin to plant faults in, and the launch that runs it.
struct Patient<'p> {
    sandbox: &'p Sandbox,
    arch: u32,
    image: Vec<u8>,
    kernel: &'p str,
    arguments: &'p str,
}

impl<'p> Patient<'p> {
    fn subject(sandbox: &'p Sandbox, arch: u32) -> Self {
        sandbox.compile("subject", &format!("-arch=sm_{arch} -lineinfo -rdc=true -cubin"), SUBJECT);
        sandbox.link(&format!("-arch sm_{arch} subject.cubin"));
        let patient =
            Self { sandbox, arch, image: sandbox.read("out.cubin"), kernel: "subject", arguments: "64 *2" };
        assert_eq!(patient.run(&patient.image).stdout, "65\n");
        patient
    }

    fn run(&self, image: &[u8]) -> Run {
        self.sandbox.write("patient.cubin", image);
        self.sandbox.launch(self.arch, &format!("patient.cubin {} {}", self.kernel, self.arguments))
    }

    /// The kernel's instructions, each with its place in the file.
    fn code(&self) -> Vec<(usize, Instruction<'static>)> {
        let header = section(&self.image, &format!(".text.{}", self.kernel));
        let words = sass::words(elf::File::parse(&self.image).unwrap().contents(&header).unwrap());
        (header.offset as usize..)
            .step_by(16)
            .zip(words.map(|word| Isa::of(self.arch).unwrap().decode(word)))
            .collect()
    }

    fn with_word(&self, place: usize, word: u128) -> Run {
        let mut image = self.image.clone();
        image[place..][..16].copy_from_slice(&word.to_le_bytes());
        self.run(&image)
    }

    /// Sets an attribute of every function in the general table.
    fn with_attribute(&self, attribute: u8, value: u32) -> Run {
        let (mut image, table) = (self.image.clone(), section(&self.image, ".nv.info"));
        for place in (table.offset as usize..).step_by(4).take(table.size as usize / 4) {
            if image[place..][..4] == [4, attribute, 8, 0] {
                image[place + 8..][..4].copy_from_slice(&value.to_le_bytes());
            }
        }
        self.run(&image)
    }

    /// The messages for the kernel without each of its waits in turn. A wait may also be needless.
    fn without_each_wait(&self) -> String {
        let mut messages = String::new();
        for (place, instruction) in
            self.code().into_iter().filter(|(_, instruction)| instruction.control().wait != 0)
        {
            messages += &self
                .with_word(place, Control { wait: 0, ..instruction.control() }.apply(instruction.word))
                .stderr;
        }
        messages
    }
}

#[track_caller]
fn assert_fault(run: &Run, phrases: &[&str]) {
    assert!(
        run.status == Some(1) && phrases.iter().all(|phrase| run.stderr.contains(phrase)),
        "{phrases:?}: {run:?}"
    );
}

#[track_caller]
fn assert_line(messages: &str, phrases: &[&str]) {
    assert!(
        messages.lines().any(|line| phrases.iter().all(|phrase| line.contains(phrase))),
        "{phrases:?}: {messages}"
    );
}

#[test]
fn planted_faults_are_caught() {
    let sandbox = Sandbox::with_launcher();
    for arch in ARCHITECTURES {
        let patient = Patient::subject(&sandbox, arch);
        let messages = patient.without_each_wait();
        for late in ["S2R", "LDG", "LDS"] {
            assert_line(&messages, &[&format!("which may still be being written by '{late}")]);
        }
        assert_line(&messages, &["the earlier instruction is at", "subject.cu:10"]);

        // An instruction whose result the very next one reads needs more than one cycle.
        let code = patient.code();
        let feeds_next = |pair: &&[(usize, Instruction<'_>)]| {
            let [first, second] = [pair[0].1, pair[1].1];
            first.control().write.is_none()
                && first.control().stall >= 4
                && first.registers().1.without(second.registers().0) != first.registers().1
        };
        let pairs: Vec<_> = code.windows(2).filter(feeds_next).collect();
        assert!(!pairs.is_empty());
        for (place, instruction) in pairs.into_iter().map(|pair| pair[0]) {
            let hasty = Control { stall: 1, ..instruction.control() }.apply(instruction.word);
            assert_fault(
                &patient.with_word(place, hasty),
                &["which is still being written by", "add up to 1,"],
            );
        }

        let &(place, store) = code.iter().find(|(_, instruction)| instruction.mnemonic() == "STS").unwrap();
        assert_fault(
            &patient.with_word(place, store.word + (4 << 40)),
            &["outside its shared memory", "thread (63,0,0)"],
        );
        let &(place, barrier) = code.iter().find(|(_, instruction)| instruction.mnemonic() == "BAR").unwrap();
        assert_fault(
            &patient.with_word(place, barrier.word | 1 << 54),
            &["uses barrier 1, but the kernel declares 1"],
        );
        assert_fault(&patient.with_word(place, barrier.word & !0xfff), &["it is no known instruction"]);
        assert_fault(&patient.with_attribute(REGISTER_COUNT, 16), &["but the kernel declares 16 registers"]);
        assert_fault(
            &patient.with_attribute(LEAST_STACK, 24),
            &["beyond its stack", "'pick'", "the kernel declares 24"],
        );
    }
}

/// Each of these waits was once dropped by a scheduler that believed it needless.
#[test]
fn the_waits_that_are_easily_overlooked_are_missed() {
    let sandbox = Sandbox::with_launcher();
    for (file, kernel, arguments, phrases) in [
        ("conversions", "overwrites_result", "32 *1 *0x3f800000 *0", &["MUFU", "being written by 'F2F"][..]),
        ("conversions", "overwrites_source", "32 *1 *0 *0 2", &["MUFU", "being read by 'F2F"]),
        ("late-reads", "prefetch", "32 *0 *0 2", &["being read by 'CCTL"]),
        ("late-reads", "bar_sync", "32 *0 *0 1", &["being read by 'BAR"]),
        ("unproven-orders", "k", "32 *4100 *0", &["LDC", "writes", "being written by 'LDC"]),
        ("unproven-orders", "acq", "32 *0 *0", &["empties the cache", "'LDG"]),
    ] {
        let cubin = format!("{file}.cubin");
        if !sandbox.path(&cubin).exists() {
            sandbox.run(&format!(
                "nvcc -arch=sm_90 -cubin {}/tests/sass/guards/{file}.cu -o {cubin}",
                project().display()
            ));
        }
        let patient = Patient { sandbox: &sandbox, arch: 90, image: sandbox.read(&cubin), kernel, arguments };
        assert_eq!(patient.run(&patient.image).stderr, "");
        assert_line(&patient.without_each_wait(), phrases);
    }
}

#[test]
fn faults_in_the_source_are_caught() {
    let sandbox = Sandbox::with_launcher();
    let kernels = [
        (
            "overrun",
            "if (threadIdx.x < 9) p[1020 + threadIdx.x] = 1;",
            &["at offset 4096 of an allocation of 4096 bytes", "thread (4,0,0)"][..],
        ),
        ("misaligned", "*(int*)((char*)p + p[0]) = 1;", &["which is misaligned"]),
        ("host_memory", "*(int*)(p[0] * 0x3f0000000000) = 1;", &["no allocation holds that address"]),
        ("constants", "p[0] = table[p[0] * 100];", &["c[0x3][0x320], but the cubin declares 16 bytes"]),
        ("freed", "int* volatile q = new int; delete q; *q = 1;", &["no allocation holds that address"]),
        ("recursion", "p[0] = deep(1000);", &["beyond its stack", "cudaLimitStackSize gives it 1024"]),
        ("traps", "if (threadIdx.x == 33) __trap();", &["traps", "thread (33,0,0)"]),
        (
            "barriers",
            r#"if (threadIdx.x < 32) asm("bar.sync 1;"); else asm("bar.sync 2;");"#,
            &["all its threads wait"],
        ),
        ("spins", "while (*(volatile int*)p != 7) {}", &["polls memory that no running thread changes"]),
        (
            "counts",
            "for (unsigned i = 0; i != p[0] + 1; i += 2) *(volatile int*)(p + 1) = i;",
            &["has not ended after 10000000 instructions"],
        ),
        ("textures", "p[0] = tex1Dfetch<int>(p[0], 0);", &["'TLD", "the emulator does not know TLD"]),
    ];
    let mut source = String::from(
        "__constant__ int table[4]; __device__ __noinline__ int deep(int n) { return n ? deep(n - 1) ^ deep(n / 2) * n : 1; }\n",
    );
    for (name, body, _) in kernels {
        source += &format!("extern \"C\" __global__ void {name}(int* p) {{ {body} }}\n");
    }
    sandbox.compile("bugs", "-arch=sm_90 -lineinfo -cubin", &source);
    for (name, _, phrases) in kernels {
        let run = sandbox.launch(90, &format!("bugs.cubin {name} 64 *2"));
        assert_fault(&run, phrases);
        assert_fault(&run, &["bugs.cu:", &format!("kernel '{name}'")]);
    }
}
