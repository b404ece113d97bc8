//! The cycles from an instruction with a fixed latency to one that reads its result.
//!
//! Each figure is the least that ptxas leaves between such instructions, so that code with less is in real doubt.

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
                        _ => uniform(arch.number, file, writer, reader),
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
    Lateness { double, double_matrix: double, integer_matrix, to_uniform }
}

fn general(_arch: u32, _writer: Port, _reader: Port) -> u8 {
    0
}

fn predicate(_arch: u32, _writer: Port, _reader: Port) -> u8 {
    0
}

fn uniform(_arch: u32, _file: File, _writer: Port, _reader: Port) -> u8 {
    0
}
