//! Large links, made by compiling one file and copying its cubin with other numbers in the names.
//!
//! A name holds `_nS_00000`, where the digit `S` says which number a copy puts in place of the zeros.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use fastrand::Rng;

use crate::tools;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Shape {
    /// Kernels, functions that call into other files, data and shared memory
    App,
    /// The same with -G
    Debug,
    /// Mostly duplicate weak functions with long names
    Templates,
    /// One chain of calls, ten deep in each file
    Chain,
    /// A kernel in each file, and each reaches all functions
    SharedGraph,
    /// Functions of one prototype whose addresses are taken, and kernels that call through pointers
    Pointers,
    /// Shared variables that two kernels reach
    SharedVariables,
}

const OWN: &str = "_n0_00000";
/// The last file's next is one more file, which ends the chains.
const NEXT: &str = "_n1_00000";
/// Other files, at random.
const PEERS: [&str; 3] = ["_n2_00000", "_n3_00000", "_n4_00000"];
/// One of 1, 4, 16, 64 and 256 numbers.
const POOLS: [&str; 5] = ["_n5_00000", "_n6_00000", "_n7_00000", "_n8_00000", "_n9_00000"];

fn number(slot: usize, file: usize, files: usize) -> usize {
    let mut rng = Rng::with_seed((10 * file + slot) as u64);
    match slot {
        0 | 1 => file + slot,
        2..5 => (file + rng.usize(1..files)) % files,
        _ => rng.usize(..1 << (2 * (slot - 5))),
    }
}

/// Work that the compiler cannot remove, of irregular size.
fn work(rng: &mut Rng) -> String {
    let steps = 0..rng.usize(2..9);
    steps
        .map(|_| format!("v = v > data[{}] ? v * {}.5f : v + data[(int)v];", rng.u8(..), rng.u8(..)))
        .collect()
}

const FUNCTION: &str = "__device__ __noinline__ float";
const PARAMETERS: &str = "(float* data, float v)";

fn app(rng: &mut Rng) -> String {
    let mut text =
        format!("__device__ float table{OWN}[8] = {{3, 1, 4}}; __constant__ float scale{OWN} = 2;\n");
    for (index, peer) in PEERS.iter().enumerate() {
        let (leaf, middle, unused) = (work(rng), work(rng), work(rng));
        write!(
            text,
            "extern __device__ float leaf{index}{peer}{PARAMETERS}, middle{index}{peer}{PARAMETERS};
             {FUNCTION} leaf{index}{OWN}{PARAMETERS} {{ {leaf} return v * scale{OWN} + table{OWN}[(int)v]; }}
             {FUNCTION} middle{index}{OWN}{PARAMETERS} {{
               __shared__ float stage[8]; {middle} stage[threadIdx.x] = v; __syncthreads();
               return leaf{index}{peer}(data, stage[0]); }}
             {FUNCTION} unused{index}{OWN}{PARAMETERS} {{ {unused} return leaf{index}{OWN}(data, v); }}
             __global__ void kernel{index}{OWN}{PARAMETERS} {{
               *data = middle{index}{OWN}(data, v) + middle{index}{peer}(data, v); }}\n"
        )
        .unwrap();
    }
    text
}

fn templates(rng: &mut Rng) -> String {
    let mut text = format!(
        "template <class... Parts> struct Bundle {{}};
         template <class Policy, int Depth> {FUNCTION} stage{PARAMETERS} {{
           {} if constexpr (Depth > 0) return stage<Policy, Depth - 1>(data, v); else return v; }}\n",
        work(rng)
    );
    let traits: Vec<_> = (0..40).map(|index| format!("ExecutionAndLayoutTraitNumber{index}")).collect();
    traits.iter().for_each(|name| write!(text, "struct {name};").unwrap());
    let mut calls = String::new();
    for (index, pool) in POOLS.iter().chain([&OWN]).enumerate() {
        // Two pools can give one number, and a file must not define a name twice.
        let tag = format!("{index}{pool}");
        writeln!(text, "struct Tag{tag};").unwrap();
        write!(calls, "v = stage<Bundle<Tag{tag}, {}>, 4>(data, v);", traits.join(", ")).unwrap();
    }
    text + &format!("__global__ void kernel{OWN}{PARAMETERS} {{ {calls} *data = v; }}")
}

/// Ten functions, of which each calls the next and the last calls the next file's first.
fn chain() -> String {
    let link = |index: usize| {
        let callee = if index == 9 { format!("step0{NEXT}") } else { format!("step{}{OWN}", index + 1) };
        format!("{FUNCTION} step{index}{OWN}{PARAMETERS} {{ return {callee}(data, v) + 1; }}\n")
    };
    format!("extern __device__ float step0{NEXT}{PARAMETERS};\n")
        + &(0..10).rev().map(link).collect::<String>()
}

impl Shape {
    /// The file that is copied, and the one that follows the copies.
    fn sources(self) -> [String; 2] {
        let rng = &mut Rng::with_seed(1);
        // The first pool has only the number 0.
        let head = format!("step0{}", POOLS[0]);
        let kernel = format!(
            "extern __device__ float {head}{PARAMETERS}; __global__ void kernel{OWN}{PARAMETERS} {{ *data = {head}(data, v); }}\n"
        );
        let end = format!(
            "{FUNCTION} step0{OWN}{PARAMETERS} {{ __shared__ float last[8]; last[threadIdx.x] = v; __syncthreads(); return last[0]; }}\n"
        );
        match self {
            Self::App | Self::Debug => [app(rng), String::new()],
            Self::Templates => [templates(rng), String::new()],
            Self::Chain => [chain(), end + &kernel],
            Self::SharedGraph => [chain() + &kernel, end],
            Self::Pointers => {
                let names: Vec<_> = (0..10).map(|index| format!("target{index}{OWN}")).collect();
                let functions: String = names
                    .iter()
                    .map(|name| format!("{FUNCTION} {name}{PARAMETERS} {{ return v + *data; }}\n"))
                    .collect();
                let caller = format!(
                    "__device__ float (*targets{OWN}[]){PARAMETERS} = {{{}}};
                     __global__ void kernel{OWN}{PARAMETERS} {{ *data = targets{OWN}[(int)v](data, v); }}",
                    names.join(", ")
                );
                [functions + &caller, String::new()]
            }
            Self::SharedVariables => {
                let uses: String = (0..4)
                    .map(|index| format!("__shared__ volatile float cell{index}; cell{index} += v;"))
                    .collect();
                let callers = format!(
                    "extern __device__ float step0{NEXT}{PARAMETERS}; {FUNCTION} step0{OWN}{PARAMETERS} {{ {uses} return v; }}
                     __global__ void kernel{OWN}{PARAMETERS} {{ *data = step0{OWN}(data, v) + step0{NEXT}(data, v); }}"
                );
                [callers, end]
            }
        }
    }

    /// Writes the inputs into `folder`, and the link's arguments into `link.args` there.
    pub fn write(self, folder: &Path, files: usize, arch: &str) {
        let [copied, last] = self.sources().map(|source| {
            fs::write(folder.join("unit.cu"), source).unwrap();
            let flags = ["-std=c++17", "-w", "-rdc=true", "-cubin", "-arch", arch, "unit.cu"];
            tools::succeed(
                tools::command(folder, tools::tool("nvcc"), flags)
                    .args((self == Self::Debug).then_some("-G")),
            );
            fs::read(folder.join("unit.cubin")).unwrap()
        });
        let mut arguments = format!("-arch={arch}\n{}", if self == Self::Debug { "-g\n" } else { "" });
        for (template, numbers) in [(copied, 0..files), (last, files..files + 1)] {
            let places = placeholders(&template);
            for file in numbers {
                let mut image = template.clone();
                for &(at, slot) in &places {
                    let number = format!("{:05}", number(slot, file, files));
                    image[at..at + 5].copy_from_slice(number.as_bytes());
                    if image[at - 1] == b'_' {
                        image[at - 2] = b'0';
                    }
                }
                fs::write(folder.join(format!("{file}.cubin")), image).unwrap();
                writeln!(arguments, "{file}.cubin").unwrap();
            }
        }
        fs::write(folder.join("link.args"), arguments).unwrap();
    }
}

/// The offset of each five digits to replace, and their slot.
fn placeholders(image: &[u8]) -> Vec<(usize, usize)> {
    const PTX_TEXT: &str = ".nv_debug_ptx_txt.";
    let zeros = memchr::memmem::find_iter(image, "_00000").filter(|&at| image[..at - 1].ends_with(b"_n"));
    // Each file names this section by a hash of its PTX.
    let hashes = memchr::memmem::find_iter(image, PTX_TEXT).map(|at| (at + PTX_TEXT.len(), 0));
    zeros.map(|at| (at + 1, usize::from(image[at - 1] - b'0'))).chain(hashes).collect()
}
