//! One turn of a warp, and what its instructions can reach.

use std::sync::Arc;

use super::block::Common;
use super::warp::Warp;
use super::{Gathered, Global, Grid, Wait, report};
use crate::FaultKind;
use crate::decode::{Contribution, Destination, Operation, Predicate, Role, Source};
use crate::fault::{Step, Stop};
use crate::lanes::{Lanes, Mask, WARP_SIZE, each, first, has, lanes_of, mask_of};

pub struct Context<'c> {
    pub grid: &'c Grid<'c>,
    pub block: &'c mut Common,
    pub warp: &'c mut Warp,
    pub global: Global<'c>,
    /// The active lanes in which the guard holds. An instruction is only executed if there are any.
    pub lanes: Mask,
    /// The value of the instruction's constant operand.
    constant: u64,
}

impl<'c> Context<'c> {
    pub fn new(grid: &'c Grid<'c>, block: &'c mut Common, warp: &'c mut Warp, global: Global<'c>) -> Self {
        Self { grid, block, warp, global, lanes: 0, constant: 0 }
    }

    /// Executes up to `length` instructions.
    pub fn run(&mut self, length: u32) -> Step {
        if self.warp.paths.active == 0 {
            self.warp.paths.resume();
        }
        for _ in 0..length {
            let index = self.warp.paths.next;
            match self.step(index) {
                Ok(true) => {}
                Ok(false) => break,
                Err(Stop::Problem(problem)) => return Err(report::problem(self, index, *problem).into()),
                Err(stop) => return Err(stop),
            }
        }
        Ok(())
    }

    /// Returns whether the turn can go on.
    #[inline(always)]
    fn step(&mut self, index: u32) -> Step<bool> {
        let (grid, active) = (self.grid, self.warp.paths.active);
        let code = &grid.module.code;
        let operation = code.operation(index);
        self.block.instructions += 1;
        self.warp.paths.next = index + 1;
        self.lanes = active & self.test(operation.guard);
        if operation.registers > grid.kernel.registers {
            return Err(too_many_registers(operation, grid));
        }
        if self.block.is_watched {
            self.warp.watch.get_or_insert_default().has_run |= active;
        }
        self.warp.flight.wait(operation.control.wait, code);
        self.warp.flight.check(&operation.footprint, active, self.lanes, &grid.module.latencies, code)?;
        if !self.warp.copies.is_empty() {
            self.land_copies(self.warp.flight.copies_landed);
        }
        if grid.settings.counts_lines {
            code.count_threads(index, self.lanes.count_ones());
        }
        if self.lanes != 0 {
            if let Some(operand) = operation.constant {
                self.constant = grid.constants.number(operand.bank, operand.offset, operand.size)?;
            }
            self.warp.has_open_stack |= operation.may_allocate;
            (operation.action)(self)?;
        }
        self.warp.flight.issue(index, &operation.footprint, operation.control, self.lanes, code);
        if self.warp.paths.active == 0 { self.switch_path() } else { Ok(true) }
    }

    fn switch_path(&mut self) -> Step<bool> {
        while let Some(members) = self.warp.paths.wake_complete() {
            self.gather(members)?;
        }
        if let Some(arrival) = self.warp.paths.arrive() {
            self.block.barriers.arrive(self.warp, arrival);
            return Ok(false);
        }
        self.warp.paths.resume();
        Ok(self.warp.paths.active != 0)
    }

    /// Collects the operands of the collective instruction that `members` are about to execute in different places.
    fn gather(&mut self, members: Mask) -> Step {
        let mut values = [0; WARP_SIZE];
        for path in self.warp.paths.parked.iter().filter(|path| path.lanes & members != 0) {
            if let Some(contribution) = self.collective_operand(path.next)? {
                let own = self.contributed(contribution);
                for lane in lanes_of(path.lanes) {
                    values[lane] = own[lane];
                }
            }
        }
        let gathered = Arc::new(Gathered { members, values });
        for path in self.warp.paths.parked.iter_mut().filter(|path| path.lanes & members != 0) {
            path.gathered = Some(gathered.clone());
        }
        Ok(())
    }

    /// What the instructions from `start` to the next `ENDCOLLECTIVE` share with other lanes.
    fn collective_operand(&self, start: u32) -> Step<Option<Contribution>> {
        let (mut found, mut written) = (None, Vec::new());
        for index in start.. {
            let operation = self.grid.module.code.operation(index);
            let is_known_now = !operation.footprint.reads.iter().any(|read| written.contains(&read.slot));
            match operation.role {
                Role::EndsCollective => return Ok(found),
                Role::Collective(operand) if found.is_none() && is_known_now => found = Some(operand),
                Role::Plain if operation.registers <= self.grid.kernel.registers => {}
                _ => break,
            }
            if operation.registers > self.grid.kernel.registers {
                return Err(too_many_registers(operation, self.grid));
            }
            written.extend(operation.footprint.writes.iter().map(|write| write.slot));
        }
        let action = "joins threads in different places for more than the emulator can execute as one";
        Err(Stop::new(FaultKind::Unsupported, action.into()))
    }

    fn contributed(&self, contribution: Contribution) -> Lanes<u64> {
        match contribution {
            Contribution::Word(source) => self.get(source).map(u64::from),
            Contribution::Wide(source) => self.get_wide(source),
            Contribution::Flag(predicate) => each(|lane| has(self.test(predicate), lane).into()),
        }
    }

    /// The lanes that take part in a collective instruction, and their operands.
    pub fn collect(&mut self, contribution: Contribution) -> (Mask, Lanes<u64>) {
        match self.warp.paths.gathered.take() {
            Some(gathered) => (gathered.members, gathered.values),
            None => (self.lanes, self.contributed(contribution)),
        }
    }

    #[inline(always)]
    pub fn get(&self, source: Source) -> Lanes<u32> {
        match source {
            Source::General(number) => self.warp.registers.general[usize::from(number)],
            Source::Uniform(number) => [self.warp.registers.uniform[usize::from(number)]; WARP_SIZE],
            Source::Immediate(value) => [value as u32; WARP_SIZE],
            Source::Constant => [self.constant as u32; WARP_SIZE],
        }
    }

    #[inline(always)]
    pub fn get_wide(&self, source: Source) -> Lanes<u64> {
        match source {
            Source::Immediate(value) => [value; WARP_SIZE],
            Source::Constant => [self.constant; WARP_SIZE],
            Source::Uniform(_) => {
                [u64::from(self.get_first(source.plus(1))) << 32 | u64::from(self.get_first(source));
                    WARP_SIZE]
            }
            Source::General(number) => {
                let general = &self.warp.registers.general;
                let (low, high) = (&general[usize::from(number)], &general[usize::from(number) + 1]);
                each(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
            }
        }
    }

    /// One register, or a pair.
    pub fn get_words(&self, source: Source, words: u8) -> Lanes<u64> {
        if words == 2 { self.get_wide(source) } else { self.get(source).map(u64::from) }
    }

    /// The value in the first lane that executes the instruction.
    #[inline]
    pub fn get_first(&self, source: Source) -> u32 {
        match source {
            Source::General(number) => self.warp.registers.general[usize::from(number)][first(self.lanes)],
            Source::Uniform(number) => self.warp.registers.uniform[usize::from(number)],
            Source::Immediate(value) => value as u32,
            Source::Constant => self.constant as u32,
        }
    }

    #[inline(always)]
    pub fn set(&mut self, destination: Destination, values: Lanes<u32>) {
        self.warp.registers.set(destination, &values, self.lanes);
    }

    #[inline(always)]
    pub fn set_wide(&mut self, destination: Destination, values: Lanes<u64>) {
        self.set(destination, each(|lane| values[lane] as u32));
        self.set(destination.plus(1), each(|lane| (values[lane] >> 32) as u32));
    }

    pub fn set_words(&mut self, destination: Destination, words: u8, values: Lanes<u64>) {
        if words == 2 {
            self.set_wide(destination, values);
        } else {
            self.set(destination, values.map(|value| value as u32));
        }
    }

    #[inline(always)]
    pub fn test(&self, predicate: Predicate) -> Mask {
        self.warp.registers.test(predicate)
    }

    #[inline(always)]
    pub fn set_predicate(&mut self, predicate: Predicate, value: Mask) {
        self.warp.registers.set_predicate(predicate, value, self.lanes);
    }

    /// Sets a predicate that most instructions discard, and only computes it if this one does not.
    #[inline(always)]
    pub fn set_flag(&mut self, predicate: Predicate, holds: impl FnMut(usize) -> bool) {
        if !predicate.is_constant() {
            self.set_predicate(predicate, mask_of(holds));
        }
    }

    /// The executing lanes, grouped by their value.
    pub fn groups<T: Copy + PartialEq>(&self, values: Lanes<T>) -> impl Iterator<Item = (Mask, T)> + use<T> {
        let mut rest = self.lanes;
        std::iter::from_fn(move || {
            if rest == 0 {
                return None;
            }
            let value = values[first(rest)];
            let group = rest & mask_of(|lane| values[lane] == value);
            rest &= !group;
            Some((group, value))
        })
    }

    /// Sends `lanes` to `address`. If that splits the path, the seed decides which part runs first.
    pub fn jump(&mut self, lanes: Mask, address: u64) -> Step {
        if lanes == 0 {
            return Ok(());
        }
        let Some(target) = self.grid.module.code.index(address) else {
            let action = format!("goes to {address:#x}, which is not the address of an instruction");
            return Err(Stop::new(FaultKind::BadAccess, action).in_lane(first(lanes)));
        };
        if self.block.is_watched && target < self.warp.paths.next {
            self.warp.watch_branch(lanes, target);
        }
        let paths = &mut self.warp.paths;
        if lanes == paths.active || self.block.random.bool() {
            paths.park(paths.active & !lanes, paths.next, Wait::Nothing);
            paths.next = target;
        } else {
            paths.park(lanes, target, Wait::Nothing);
        }
        Ok(())
    }

    /// Sends each executing lane to its own address.
    pub fn jump_each(&mut self, addresses: Lanes<u64>) -> Step {
        let mut groups = self.groups(addresses);
        let Some((lanes, address)) = groups.next() else { return Ok(()) };
        for (others, address) in groups {
            // Each further group leaves the path on its own, so that none changes where the others are.
            let (active, next) = (self.warp.paths.active, self.warp.paths.next);
            self.warp.paths.active = others;
            self.jump(others, address)?;
            let target = self.warp.paths.next;
            (self.warp.paths.active, self.warp.paths.next) = (active, next);
            self.warp.paths.park(others, target, Wait::Nothing);
        }
        self.jump(lanes, address)
    }

    /// Notes an instruction with which a thread might wait for another.
    pub fn poll(&mut self) {
        self.block.polls += 1;
    }
}

#[cold]
fn too_many_registers(operation: &Operation, grid: &Grid<'_>) -> Stop {
    let (highest, declared) = (operation.registers - 1, grid.kernel.registers);
    Stop::new(FaultKind::Undeclared, format!("uses R{highest}, but the kernel declares {declared} registers"))
}
