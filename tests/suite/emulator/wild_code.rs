//! Random code and damaged cubins end in a fault or a result, and change no memory that they were not given.
//! `WARPLD_TEST_WILD_ROUNDS` asks for more of them.

use emulator::{Chip, Device, Launch, Settings};
use fastrand::Rng;
use sass::form::{Form, GUARD, Kind};
use sass::{Control, File};

use crate::sandbox::{Sandbox, section};

const SOURCE: &str = r#"
#include <cstdio>
__constant__ int table[9];
extern "C" __global__ void wild(int* p) {
    __shared__ int tile[256];
    volatile int frame[8];
    int* block = (int*)malloc(8);
    for (int i = 0; i < 8; ++i) frame[i] = tile[threadIdx.x * 2] = p[threadIdx.x + i] + table[i];
    __syncthreads();
    if (threadIdx.x % 3) printf("%d %s", atomicAdd(p, tile[p[1]]) + frame[p[2]], "text");
    free(block);
}"#;
const WORDS: u64 = 256;

/// An instruction of this form with random modifiers. Most of its registers are among those that the kernel has set.
fn instruction(form: &Form, random: &mut Rng) -> u128 {
    let mut word = form.example;
    for _ in 0..random.u32(..6) {
        word ^= 1 << random.u32(16..105) & !form.mask;
    }
    for number in form.atoms.iter().filter_map(|atom| atom.number.as_ref()) {
        let value = match number.kind {
            Kind::Register(File::General | File::Uniform, _) if random.u8(..16) != 0 => random.i128(0..6) * 2,
            Kind::Target => random.i128(-8..8) * 16,
            Kind::Integer if random.bool() => random.i128(-1..4) * 16,
            _ => continue,
        };
        word = number.holding(value).map_or(word, |pattern| pattern.apply(word));
    }
    let guard = if random.u8(..4) == 0 { random.u128(..) & GUARD } else { 7 << GUARD.trailing_zeros() };
    word & !GUARD | guard
}

/// Whether the kernel has run to its end.
fn run(image: &[u8], chip: Chip, seed: u64) -> bool {
    let mut device = Device::new(chip, Settings { seed, instruction_limit: 3000, ..Settings::default() });
    let Ok(module) = device.load(image, &mut |_| None) else { return false };
    let Some(kernel) = module.kernel(b"wild") else { return false };
    let given = device.memory.allocate(4 * WORDS).unwrap();
    let mut host = [0_u64; WORDS as usize];
    // The second pointer is to the test's own memory.
    let pointer = if seed.is_multiple_of(8) { host.as_mut_ptr() as u64 } else { given };
    let launch = Launch {
        grid: [1; 3],
        block: [40, 1, 1],
        dynamic_shared: 0,
        parameters: &pointer.to_le_bytes(),
        is_cooperative: false,
    };
    let outcome = device.launch(&module, kernel, launch);
    assert_eq!(std::hint::black_box(host), [0; WORDS as usize]);
    outcome.is_ok()
}

#[test]
fn wild_code_is_contained() {
    let rounds = std::env::var("WARPLD_TEST_WILD_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    let sandbox = Sandbox::new();
    for arch in [80, 120] {
        sandbox.compile("wild", &format!("-arch=sm_{arch} -lineinfo -cubin"), SOURCE);
        let (original, chip) = (sandbox.read("wild.cubin"), Chip::of(cubin::Arch::plain(arch)).unwrap());
        let forms = sass::table::read(sass::table::BUILT_IN, Some(arch)).unwrap();
        let code = section(&original, ".text.wild");
        assert!(run(&original, chip, 1) && !run(&original, chip, 0));
        let mut finished = 0;
        for seed in 0..rounds {
            let (mut random, mut image) = (Rng::with_seed(seed), original.clone());
            let words = image[code.offset as usize..][..code.size as usize].as_chunks_mut::<16>().0;
            for _ in 0..random.u32(1..4) {
                let form = &forms[random.usize(..forms.len())].1;
                words[random.usize(..words.len())] = instruction(form, &mut random).to_le_bytes();
            }
            // Without hazards, the code gets further.
            for word in words.iter_mut().filter(|_| seed % 4 != 1) {
                *word = Control { stall: 0, ..Control::SLOW }
                    .apply(u128::from_le_bytes(*word) & !Control::REUSE)
                    .to_le_bytes();
            }
            for _ in 0..if seed % 4 == 2 { 8 } else { 0 } {
                image[random.usize(..original.len())] = random.u8(..);
            }
            finished += u64::from(run(&image, chip, seed));
        }
        assert!(finished > rounds / 20 && finished < rounds, "{finished} of {rounds} have run to the end");
    }
}
