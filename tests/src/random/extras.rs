//! Adds to a random program what depends on the toolkit or is seldom seen: instructions that give their
//! function an attribute, aliases, samplers, weak declarations, and strong copies among weak ones.
//!
//! These have their own random numbers, so that a new one does not change the rest of a seed's program.

use fastrand::Rng;

use super::program::{Linkage, Program, Step, Storage};

const FEATURES: &str = include_str!("features.txt");

/// The newest PTX version of a release.
pub fn ptx_version(release: &str) -> &'static str {
    match release {
        "12.9" => "8.8",
        "13.0" => "9.0",
        "13.4" => "9.4",
        _ => "9.5",
    }
}

/// The name and code of each line of `features.txt` that the target and release have.
pub fn features(arch: &str, release: &str) -> Vec<(&'static str, &'static str)> {
    let suffix = &arch["sm_".len()..];
    let number = cubin::Arch::from_suffix(suffix).unwrap().number;
    let mut found = Vec::new();
    for line in FEATURES.lines().filter(|line| !line.starts_with('#')) {
        let [name, targets, version, code] = line.splitn(4, " | ").collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let has_target = match targets.parse::<u32>() {
            Ok(lowest) => number >= lowest,
            Err(_) => targets.split(',').any(|target| target == suffix),
        };
        if has_target && version <= ptx_version(release) {
            found.push((name, code));
        }
    }
    found
}

pub fn add(program: &mut Program, seed: u64, arch: &str, may_alias: bool) {
    let mut rng = Rng::with_seed(!seed);
    let release = crate::tools::release();
    let is_mercury = cubin::Arch::from_suffix(&arch["sm_".len()..]).unwrap().is_mercury();
    let mut features = features(arch, release);
    if is_mercury && release < "13.5" {
        // These finalizers sometimes take the fence out of a kernel's cluster barrier.
        features.retain(|(name, _)| *name != "cluster");
    }
    if is_mercury && !program.taken_addresses().is_empty() {
        // The finalizer misses a `PREEXIT` behind a call through a pointer.
        features.retain(|(name, _)| *name != "dependent-launch");
    }
    for _ in 0..rng.usize(..4) {
        let function = rng.usize(..program.functions.len());
        program.functions[function].steps.push(Step::Feature(features[rng.usize(..features.len())].1));
        // ptxas makes calls of some instructions, and nvlink loses those unless an indirect call leads to them.
        if program.taken_addresses().contains(&function) {
            let prototype = program.functions[function].prototype;
            program.functions[0].steps.push(Step::CallPointer(prototype));
        }
    }
    for function in &mut program.functions {
        if function.linkage == Linkage::Weak && rng.usize(..4) == 0 {
            function.strong_home = rng.choice(&function.homes).copied();
        }
    }
    if rng.usize(..3) == 0 && may_alias {
        add_aliases(program, &mut rng);
    }
    program.has_sampler = rng.usize(..4) == 0;
    program.weak_malloc = (0..program.files).map(|_| rng.usize(..4) == 0).collect();
    if rng.bool() {
        let align = 16 << rng.usize(..7);
        for variable in &mut program.variables {
            if variable.storage == Storage::DynamicShared {
                variable.align = align;
            }
        }
    }
}

/// nvlink fails if a function with an alias is dead or has its address taken, and removes the callees of one
/// that is reached only through the alias. So only leaves get aliases, and the first kernel calls each.
fn add_aliases(program: &mut Program, rng: &mut Rng) {
    for index in 0..program.functions.len() {
        let function = &program.functions[index];
        let calls = |step: &Step| {
            matches!(step, Step::Call(_) | Step::CallPointer(_) | Step::Allocate | Step::Feature(_))
        };
        let is_leaf = !function.is_kernel && !function.steps.iter().any(calls);
        if is_leaf && function.linkage == Linkage::Strong && !program.taken_addresses().contains(&index) {
            program.functions[index].has_alias = true;
            program.functions[0].steps.push(Step::CallAlias(index));
        }
    }
    let has_alias: Vec<_> = program.functions.iter().map(|function| function.has_alias).collect();
    for step in program.functions.iter_mut().flat_map(|function| &mut function.steps) {
        if let Step::Call(callee) = *step
            && has_alias[callee]
            && rng.bool()
        {
            *step = Step::CallAlias(callee);
        }
    }
}
