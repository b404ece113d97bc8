//! The cycles from an instruction with a fixed latency to one that reads its result.
//!
//! No figure is more than the least that ptxas was seen to leave between such instructions, so code with less is in
//! real doubt. Where that evidence is thin, the figure is lower still.

use cubin::{Arch, Release};
use sass::File;

use super::units::{Kind, Lateness, Port};
use crate::Chip;

const PORTS: usize = Port::ALL.len();
/// The first ptxas whose code for sm_100 can also run on sm_103 as it is.
const SERVES_SM_103: Release = Release(135);

pub struct Latencies {
    pub lateness: Lateness,
    /// By register file, writer and reader.
    cycles: [[[u8; PORTS]; PORTS]; File::ALL.len()],
}

impl Latencies {
    pub fn new(arch: Arch, chip: Chip, release: Option<Release>) -> Self {
        let mut cycles = [[[0; PORTS]; PORTS]; File::ALL.len()];
        for file in File::ALL {
            for writer in Port::ALL {
                for reader in Port::ALL {
                    cycles[file as usize][writer as usize][reader as usize] = match file {
                        File::General => general(arch.number, writer, reader),
                        File::Predicate => predicate(arch.number, writer, reader),
                        File::Uniform => uniform(writer, reader),
                        File::UniformPredicate => uniform_predicate(writer, reader),
                        File::Barrier => 0,
                    };
                }
            }
        }
        Self { lateness: lateness(arch, chip, release), cycles }
    }

    #[inline]
    pub fn between(&self, file: File, writer: Port, reader: Port) -> u8 {
        self.cycles[file as usize][writer as usize][reader as usize]
    }
}

/// Code is held to the rules of every chip that can load it.
fn lateness(arch: Arch, chip: Chip, release: Option<Release>) -> Lateness {
    let serves_sm_103 =
        chip.number == 103 || arch.code_fits(Arch::plain(103)) && release >= Some(SERVES_SM_103);
    let double = match arch.number {
        80 => Kind::Both,
        100 if serves_sm_103 => Kind::Both,
        90 | 100 => Kind::Timed,
        _ => Kind::Late,
    };
    let integer_matrix = match arch.number {
        100 if serves_sm_103 => Kind::Both,
        103 | 107 => Kind::Late,
        _ => Kind::Timed,
    };
    let to_uniform = if arch.number < 90 { Kind::Late } else { Kind::Timed };
    Lateness { double, integer_matrix, to_uniform }
}

fn general(arch: u32, writer: Port, reader: Port) -> u8 {
    // The readers are: ALU, FMA, the three parts of a wide multiplication, half, double, matrix, and any other.
    let row = match writer {
        Port::Alu => [4, 5, 5, 5, 3, 5, 6, 7, 4],
        Port::Fma => [5, 4, 4, 4, 2, 5, 6, 7, 4],
        Port::Either => [4, 4, 4, 4, 2, 4, 6, 7, 4],
        Port::WideFirst => [3, 2, 4, 2, 2, 3, 4, 5, 4],
        Port::WideSecond => [5, 4, 6, 2, 2, 5, 6, 7, 4],
        Port::Half => [5, 5, 5, 5, 3, 4, 6, 7, 4],
        Port::Double => [10, 10, 10, 10, 8, 10, 6, 10, 6],
        Port::Matrix if reader == Port::Accumulator => return 4,
        Port::Matrix => return if arch == 75 { 8 } else { 10 },
        _ => return 0,
    };
    match reader {
        Port::Alu => row[0],
        Port::Fma => row[1],
        Port::Either => row[0].min(row[1]),
        Port::WideFirst => row[2],
        Port::WideSecond => row[3],
        Port::WideThird => row[4],
        Port::Half => row[5],
        Port::Double => row[6],
        Port::Matrix | Port::Accumulator => row[7],
        Port::ToUniform => row[0].min(row[8]),
        _ if arch == 75 => row[8].max(6),
        _ => row[8],
    }
}

fn predicate(arch: u32, writer: Port, reader: Port) -> u8 {
    // Units that decide on a predicate before they start get it much later than those that compute with it.
    let is_early =
        matches!(reader, Port::Guard | Port::Branch | Port::Late | Port::ToUniform | Port::UniformMove);
    match writer {
        Port::Double if is_early => 14,
        Port::Double => 6,
        Port::Alu | Port::Either if is_early && arch != 75 => 13,
        Port::Alu | Port::Either | Port::WideFirst if is_early => 12,
        Port::Alu if matches!(reader, Port::Fma | Port::WideSecond) => 5,
        Port::Alu | Port::Either | Port::WideFirst | Port::ToUniform => 4,
        _ => 0,
    }
}

fn uniform(writer: Port, reader: Port) -> u8 {
    match (writer, reader) {
        (Port::Uniform, Port::Uniform) => 4,
        (Port::Uniform, Port::UniformMove) => 7,
        (Port::Uniform, Port::Late) => 9,
        (Port::Uniform, _) => 6,
        (Port::UniformMove, _) => 2,
        (Port::ToUniform, _) => 12,
        _ => 0,
    }
}

fn uniform_predicate(writer: Port, reader: Port) -> u8 {
    match (writer, reader) {
        (Port::Uniform, Port::Uniform) => 4,
        (Port::Uniform, Port::Guard) => 11,
        (Port::Uniform, Port::Branch) => 9,
        (Port::Uniform, _) => 6,
        (Port::UniformMove, Port::Guard) => 5,
        _ => 0,
    }
}
