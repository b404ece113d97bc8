//! A module's instructions, in one array. An instruction is known by its index there.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cubin::Arch;
use sass::{Instruction, Isa, SIZE};

use super::readable;
use crate::check::Lateness;
use crate::decode::{self, Operation};
use crate::{Fault, FaultKind, system};

/// The address of the first instruction. Both halves are not zero, so that the loss of either shows.
const BASE: u64 = 0x1000_4000_0000;
/// Sections start at multiples of so many instructions, with at least one unused place between them.
const SECTION_ALIGN: usize = 8;

pub struct Section {
    /// Its index in the cubin.
    pub number: u32,
    pub range: Range<u32>,
    /// The first instruction and the name of each function. Whole-program code has a kernel's callees in its section.
    pub functions: Vec<(u32, Vec<u8>)>,
}

pub struct Code {
    isa: &'static Isa,
    arch: Arch,
    lateness: Lateness,
    pub words: Vec<u128>,
    /// Each is decoded when it is first executed.
    operations: Vec<OnceLock<Box<Operation>>>,
    /// For each instruction, how many threads have executed it. Made only if that is asked for.
    thread_counts: OnceLock<Vec<AtomicU64>>,
    sections: Vec<Section>,
    /// The functions that the cubin expects of the driver. Each has the place of one instruction.
    driver_functions: Vec<(u32, Vec<u8>)>,
}

pub fn address_of(index: u32) -> u64 {
    BASE + u64::from(index) * SIZE
}

impl Code {
    pub fn new(arch: Arch, lateness: Lateness) -> Result<Self, Fault> {
        let unknown =
            || Fault::new(FaultKind::Unsupported, format!("its code is for {arch}, which is unknown"));
        Ok(Self {
            isa: Isa::of(arch.number).ok_or_else(unknown)?,
            arch,
            lateness,
            words: Vec::new(),
            operations: Vec::new(),
            thread_counts: OnceLock::new(),
            sections: Vec::new(),
            driver_functions: Vec::new(),
        })
    }

    fn append(&mut self, words: impl Iterator<Item = u128>) -> Range<u32> {
        let start = self.words.len() as u32;
        self.words.extend(words);
        let end = self.words.len();
        self.words.resize((end + 1).next_multiple_of(SECTION_ALIGN), 0);
        self.operations.resize_with(self.words.len(), OnceLock::new);
        start..end as u32
    }

    pub fn count_threads(&self, index: u32, threads: u32) {
        let counts =
            self.thread_counts.get_or_init(|| self.words.iter().map(|_| AtomicU64::new(0)).collect());
        if let Some(count) = counts.get(index as usize) {
            count.fetch_add(threads.into(), Relaxed);
        }
    }

    /// Each instruction that has run since the last call, with its number of threads.
    pub fn take_thread_counts(&self) -> impl Iterator<Item = (u32, u64)> {
        let counts = self.thread_counts.get().into_iter().flatten().map(|count| count.swap(0, Relaxed));
        (0..).zip(counts).filter(|&(_, count)| count != 0)
    }

    /// Returns its address.
    pub fn add_section(&mut self, number: u32, bytes: &[u8]) -> u64 {
        let range = self.append(sass::words(bytes));
        let address = address_of(range.start);
        self.sections.push(Section { number, range, functions: Vec::new() });
        address
    }

    pub fn name_function(&mut self, number: u32, offset: u64, name: &[u8]) {
        let Ok(index) = self.sections.binary_search_by_key(&number, |section| section.number) else { return };
        let section = &mut self.sections[index];
        if offset / SIZE < section.range.len() as u64 {
            let start = section.range.start + (offset / SIZE) as u32;
            let place = section.functions.partition_point(|&(other, _)| other < start);
            section.functions.insert(place, (start, name.to_vec()));
        }
    }

    /// Its address.
    pub fn driver_function(&mut self, name: &[u8]) -> u64 {
        if let Some(&(index, _)) = self.driver_functions.iter().find(|(_, known)| known == name) {
            return address_of(index);
        }
        let index = self.append([0].into_iter()).start;
        self.driver_functions.push((index, name.to_vec()));
        address_of(index)
    }

    /// The instruction at `address`, if that lies in the code.
    #[inline]
    pub fn index(&self, address: u64) -> Option<u32> {
        let offset = address.wrapping_sub(BASE);
        (offset.is_multiple_of(SIZE) && offset / SIZE < self.words.len() as u64)
            .then_some((offset / SIZE) as u32)
    }

    pub fn section(&self, number: u32) -> Option<&Section> {
        Some(&self.sections[self.sections.binary_search_by_key(&number, |section| section.number).ok()?])
    }

    pub fn section_at(&self, index: u32) -> Option<&Section> {
        let section =
            self.sections.get(self.sections.partition_point(|section| section.range.end <= index))?;
        section.range.contains(&index).then_some(section)
    }

    fn driver_function_at(&self, index: u32) -> Option<&[u8]> {
        self.driver_functions.iter().find(|&&(own, _)| own == index).map(|(_, name)| &name[..])
    }

    pub fn instruction(&self, index: u32) -> Instruction<'static> {
        self.isa.decode(self.words[index as usize])
    }

    #[inline(always)]
    pub fn operation(&self, index: u32) -> &Operation {
        self.operations[index as usize].get_or_init(|| Box::new(self.decode(index)))
    }

    #[cold]
    fn decode(&self, index: u32) -> Operation {
        if self.section_at(index).is_some() {
            decode::decode(self.instruction(index), address_of(index), self.arch, self.lateness)
        } else if let Some(name) = self.driver_function_at(index) {
            system::function(name)
        } else {
            Operation::failing(FaultKind::BadAccess, "is executed".into())
        }
    }

    /// As in `'EXIT' at 0x40 in 'kernel'`. The offset is that in the section, as listings show it.
    pub fn describe(&self, index: u32) -> String {
        let Some(section) = self.section_at(index) else {
            return match self.driver_function_at(index) {
                Some(name) => format!("The driver's function '{}'", readable(name)),
                None => "An address that lies in no function".into(),
            };
        };
        let offset = u64::from(index - section.range.start) * SIZE;
        let name = section.functions.first().map_or("?".into(), |(_, name)| readable(name));
        format!("'{}' at {offset:#x} in '{name}'", self.instruction(index).text(offset).trim_end())
    }
}
