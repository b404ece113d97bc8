//! Lower bounds on latencies, which hold even where ptxas was seen to leave less. Most are in `floors.txt`.

use std::collections::HashMap;

use super::groups::{Role, is_matrix_product};
use crate::{Class, Control, File};

/// NAK found that these chips need a cycle more from any write to a read, and more still around `HMMA`.
const PADDED_CHIPS: [u32; 2] = [120, 121];
const PAD: u8 = 1;
const HMMA_PAD: u8 = 9;
const HMMA_PAD_BEFORE_WRITE: u8 = 7;

/// An instruction's use of one register.
#[derive(Clone, Copy)]
pub struct Party<'a> {
    pub group: &'a str,
    pub role: Role,
    /// Whether its group's time is told by scoreboards alone.
    pub is_late: bool,
}

/// The tables of one architecture.
pub struct Floors {
    /// By the clash, the file, and the earlier and the later unit.
    cycles: HashMap<[&'static str; 4], u8>,
    arch: u32,
}

impl Floors {
    pub fn read(arch: u32) -> Option<Self> {
        let (mut cycles, mut applies, mut heading) = (HashMap::new(), false, Vec::new());
        for line in include_str!("../../floors.txt").lines().filter(|line| !line.starts_with('#')) {
            let words: Vec<_> = line.split_whitespace().collect();
            match words.split_first() {
                Some((&"chips", chips)) => applies = chips.iter().any(|chip| chip.parse() == Ok(arch)),
                Some((&"table", columns)) => heading = columns.to_vec(),
                Some((earlier, figures)) if applies => {
                    let [clash, file, laters @ ..] = &heading[..] else { return None };
                    if laters.len() != figures.len() {
                        return None;
                    }
                    for (later, figure) in laters.iter().zip(figures) {
                        cycles.insert([*clash, *file, *earlier, *later], figure.parse().ok()?);
                    }
                }
                _ => {}
            }
        }
        Some(Self { cycles, arch })
    }

    /// From a use of a register by one unit to a later use by another.
    pub fn between(&self, file: File, earlier: (&str, bool), later: (&str, bool)) -> u8 {
        let ((earlier, earlier_writes), (later, later_writes)) = (earlier, later);
        let clash = match (earlier_writes, later_writes) {
            (true, false) => "read",
            (true, true) => "write",
            (false, _) => "reuse",
        };
        let cycles = self.cycles.get(&[clash, file.letters(), earlier, later]).copied();
        let Some(cycles) = cycles else { return 0 };
        if !PADDED_CHIPS.contains(&self.arch) {
            return cycles;
        }
        match (later_writes, earlier.starts_with("hmma") || later.starts_with("hmma")) {
            (false, false) => cycles + PAD,
            (false, true) if earlier.starts_with("hmma") => cycles + HMMA_PAD,
            // NAK's 16 cycles before an `HMMA` would need a new instruction, where ptxas leaves 7.
            (false, true) => Control::SLOW.stall.min(cycles + HMMA_PAD).max(cycles + PAD),
            (true, false) => cycles,
            (true, true) => cycles + HMMA_PAD_BEFORE_WRITE,
        }
    }

    /// The least stall of a group's instructions. The figures are NAK's.
    pub fn stall(&self, group: &str) -> u8 {
        match mnemonic(group) {
            "BAR" | "MEMBAR" if self.arch < 80 => 5,
            "BAR" | "MEMBAR" => 6,
            "CCTL" | "CCTLL" => 11,
            _ => 0,
        }
    }

    /// From arithmetic to a `BSYNC`. NAK has no such rule, but ptxas nearly always keeps it.
    pub fn before_convergence(&self) -> u8 {
        match self.arch {
            ..90 => 0,
            90..100 => 7,
            100.. => 8,
        }
    }
}

fn mnemonic(group: &str) -> &str {
    group.split('.').next().unwrap_or(group)
}

impl Party<'_> {
    /// Its name in `floors.txt`, or an empty one if NAK does not know the instruction.
    pub fn unit(self) -> &'static str {
        match self.role.file() {
            Some(File::General) => self.general_unit(),
            Some(File::Predicate) => self.predicate_unit(),
            _ => self.uniform_unit(),
        }
    }

    fn general_unit(self) -> &'static str {
        let class = Class::of(mnemonic(self.group));
        match (self.group, self.role) {
            ("IMAD.WIDE", Role::Write) => "wide-low",
            ("IMAD.WIDE", Role::WriteHigh) => "wide-high",
            ("IMAD.WIDE" | "IMAD.HI", Role::Addend) => "addend",
            ("IMAD.WIDE" | "IMAD.HI", Role::AddendHigh) => "addend-high",
            ("IMAD.WIDE" | "IMAD.HI", Role::Read) => "factor",
            ("alu" | "dual" | "CS2R.32" | "P2R" | "R2P" | "VOTE", _) => "alu",
            ("fma", _) => "fma",
            ("CS2R" | "LEPC", _) => "pair",
            ("half" | "half-alu" | "HMUL2", _) => "half",
            ("HADD2.F32", _) => "widen",
            ("double" | "DSETP" | "HFMA2.MMA", _) => "double",
            (name, role) if is_matrix_product(name) && self.is_late => {
                if role.is_write() {
                    "late"
                } else {
                    "imma"
                }
            }
            (name, _) if name.starts_with("HMMA.16816") => "hmma-long",
            (name, _) if name.starts_with("HMMA") => "hmma",
            (name, _) if name.starts_with("IMMA") => "imma",
            (name, _) if name.starts_with("CCTL") => "cache",
            ("load" | "store" | "atomic", _) => "memory",
            (name, _) if matches!(mnemonic(name), "ATOMS" | "BAR" | "LDS" | "LDSM" | "SHFL" | "STS") => {
                "memory"
            }
            _ if self.is_late || class == Class::Branch => "late",
            _ => "",
        }
    }

    fn predicate_unit(self) -> &'static str {
        if self.role == Role::Guard {
            return "guard";
        }
        match self.group {
            "alu" | "dual" | "R2P" => "alu",
            "fma" | "IMAD.WIDE" | "IMAD.HI" => "fma",
            "half" | "half-alu" => "half",
            "DSETP" => "double",
            "VOTE" => "vote",
            "R2UR" if self.role.is_write() && !self.is_late => "r2ur",
            name if self.is_late || Class::of(mnemonic(name)) == Class::Branch => "late",
            _ => "",
        }
    }

    fn uniform_unit(self) -> &'static str {
        let is_branch = Class::of(mnemonic(self.group)) == Class::Branch;
        if is_branch && self.role.file() == Some(File::UniformPredicate) {
            return "branch";
        }
        if self.role == Role::UniformGuard {
            return "guard";
        }
        match self.group {
            "uniform" | "uniform-wide" | "UPLOP3" => "uniform",
            "UMOV" | "VOTEU" => "move",
            "ULDC" => "constant",
            "LDCU" if !self.role.is_write() => "constant",
            _ if self.is_late => "late",
            "R2UR" => "r2ur",
            "alu" | "dual" | "fma" | "half" | "half-alu" | "IMAD.WIDE" | "IMAD.HI" => "vector",
            _ => "",
        }
    }
}
