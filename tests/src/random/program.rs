//! The shape of a random program: who defines and uses what.

use fastrand::Rng;

/// How many different prototypes functions have.
pub const PROTOTYPES: usize = 3;

pub struct Program {
    pub files: usize,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    pub has_line_info: bool,
    pub link_flags: Vec<String>,
    /// Whether textures are read through a `.samplerref`.
    pub has_sampler: bool,
    /// For each file, whether it declares `malloc` as weak.
    pub weak_malloc: Vec<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Linkage {
    Local,
    Strong,
    Weak,
    Common,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Zeroed,
    Initialised,
    Constant,
    Shared,
    DynamicShared,
    Texture,
    Surface,
    /// An initialised pointer to the function, or the variable, with this index.
    FunctionPointer(usize),
    DataPointer(usize),
}

pub struct Variable {
    pub storage: Storage,
    pub linkage: Linkage,
    pub size: usize,
    pub align: usize,
    /// The files that define it.
    pub homes: Vec<usize>,
}

pub struct Function {
    pub is_kernel: bool,
    pub prototype: usize,
    pub linkage: Linkage,
    pub homes: Vec<usize>,
    pub steps: Vec<Step>,
    /// How many values the copy in each home keeps live, so that weak copies differ in registers.
    pub pressure: Vec<usize>,
    /// The step that the copy in each home leaves out, as if it had been compiled differently.
    pub omitted: Vec<usize>,
    /// The file whose copy of a weak function is strong.
    pub strong_home: Option<usize>,
    pub has_alias: bool,
}

#[derive(Clone, Copy)]
pub enum Step {
    Call(usize),
    CallAlias(usize),
    CallPointer(usize),
    TakeAddress(usize),
    Use(usize),
    OwnShared {
        size: usize,
        align: usize,
    },
    Frame(usize),
    Barrier(usize),
    Mbarrier,
    Literal(u64),
    JumpTable(usize),
    Allocate,
    ReadBlockZ,
    /// Code from `features.txt`.
    Feature(&'static str),
}

/// Draws each feature's frequency once for the program, so that some programs lack it and others
/// are full of it.
struct Builder {
    rng: Rng,
    program: Program,
    step_weights: Vec<usize>,
}

impl Program {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let program = Program {
            files: rng.usize(1..=4),
            variables: Vec::new(),
            functions: Vec::new(),
            has_line_info: rng.bool(),
            link_flags: Vec::new(),
            has_sampler: false,
            weak_malloc: Vec::new(),
        };
        let step_weights =
            [12, 2, 1, 16, 4, 2, 2, 1, 4, 1, 1, 1].map(|weight| weight * rng.usize(0..3)).to_vec();
        let mut builder = Builder { rng, program, step_weights };
        builder.declare_functions();
        builder.add_variables();
        builder.add_steps();
        builder.avoid_lost_callees();
        builder.program
    }

    /// From sm_100 nvlink zeroes the jump table of a weak function that replaces another copy.
    pub fn drop_copied_jump_tables(&mut self) {
        for function in self.functions.iter_mut().filter(|function| function.homes.len() > 1) {
            function.steps.retain(|step| !matches!(step, Step::JumpTable(_)));
        }
    }

    /// From sm_100, when it filters kernels, an older nvlink fails on the relocations of a replaced copy.
    pub fn keep_all_kernels_among_copies(&mut self) {
        if self.functions.iter().any(|function| function.homes.len() > 1) {
            self.link_flags.retain(|flag| !flag.starts_with("-kernels-used"));
        }
    }

    /// From sm_100 nvlink writes stray memory into the register table of a copy that a shorter one replaces.
    pub fn make_copies_alike(&mut self) {
        for function in &mut self.functions {
            let (pressure, omitted) = (function.pressure[0], function.omitted[0]);
            function.strong_home = None;
            // A call costs other registers where the callee is in the same file.
            if function.homes.len() > 1 {
                function.steps.retain(|step| !matches!(step, Step::Call(_)));
            }
            function.pressure.fill(pressure);
            function.omitted.fill(omitted);
        }
    }

    /// The functions whose address code or data holds.
    pub fn taken_addresses(&self) -> Vec<usize> {
        let mut taken = Vec::new();
        for step in self.functions.iter().flat_map(|function| &function.steps) {
            if let Step::TakeAddress(function) = *step {
                taken.push(function);
            }
        }
        for variable in &self.variables {
            if let Storage::FunctionPointer(function) = variable.storage {
                taken.push(function);
            }
        }
        taken
    }

    /// Whether code or data in all of `files` can name something.
    fn is_visible(linkage: Linkage, homes: &[usize], files: &[usize]) -> bool {
        linkage != Linkage::Local || files == homes
    }
}

impl Builder {
    fn weighted(&mut self, weights: &[usize]) -> usize {
        let choices =
            weights.iter().enumerate().flat_map(|(index, &weight)| std::iter::repeat_n(index, weight));
        self.rng.choice(choices.collect::<Vec<_>>()).unwrap_or(0)
    }

    fn homes(&mut self, linkage: Linkage) -> Vec<usize> {
        let first = self.rng.usize(..self.program.files);
        let has_copies = matches!(linkage, Linkage::Weak | Linkage::Common);
        (0..self.program.files).filter(|&file| file == first || has_copies && self.rng.bool()).collect()
    }

    fn size_and_align(&mut self) -> (usize, usize) {
        let size = if self.rng.bool() { 16 * self.rng.usize(1..3) } else { self.rng.usize(1..200) };
        (size, 1 << self.rng.usize(..6))
    }

    fn declare_functions(&mut self) {
        let kernels = self.rng.usize(1..=6);
        for index in 0..kernels + self.rng.usize(..14) {
            let linkage = [Linkage::Strong, Linkage::Weak, Linkage::Local][self.weighted(&[4, 2, 1])];
            let homes = self.homes(linkage);
            let pressure = homes
                .iter()
                .map(|_| if self.rng.usize(..4) == 0 { self.rng.usize(20..40) } else { 0 })
                .collect();
            let omitted =
                homes.iter().map(|_| if index == 0 { usize::MAX } else { self.rng.usize(..10) }).collect();
            let prototype = self.rng.usize(..PROTOTYPES);
            self.program.functions.push(Function {
                is_kernel: index < kernels,
                prototype,
                linkage,
                homes,
                steps: Vec::new(),
                pressure,
                omitted,
                strong_home: None,
                has_alias: false,
            });
        }
        // The first kernel always stays.
        if self.rng.usize(..4) == 0 {
            let kept: Vec<_> = (0..kernels)
                .filter(|&kernel| kernel == 0 || self.rng.bool())
                .map(|kernel| format!("f{kernel}_"))
                .collect();
            self.program.link_flags.push(format!("-kernels-used={}", kept.join(",")));
        } else if self.rng.usize(..8) == 0 {
            self.program.link_flags.push("-g".into());
        }
    }

    /// A function from index `first` on that `files` can call.
    fn callee(&mut self, files: &[usize], first: usize) -> Option<usize> {
        let callable = |function: &Function| {
            !function.is_kernel && Program::is_visible(function.linkage, &function.homes, files)
        };
        let functions = &self.program.functions;
        self.rng
            .choice((first..functions.len()).filter(|&index| callable(&functions[index])).collect::<Vec<_>>())
    }

    fn variable(&mut self, files: &[usize], wanted: impl Fn(Storage) -> bool) -> Option<usize> {
        let usable = |variable: &Variable| {
            wanted(variable.storage) && Program::is_visible(variable.linkage, &variable.homes, files)
        };
        let variables = &self.program.variables;
        self.rng.choice((0..variables.len()).filter(|&index| usable(&variables[index])).collect::<Vec<_>>())
    }

    fn add_variables(&mut self) {
        let weights = [3, 3, 3, 9, 1, 1, 1, 1, 1].map(|weight| weight * self.rng.usize(0..3));
        for _ in 0..self.rng.usize(..20) {
            let kind = self.weighted(&weights);
            let linkage = [Linkage::Strong, Linkage::Weak, Linkage::Local, Linkage::Common]
                [self.weighted(&[3, 1, 2, usize::from(kind == 0)])];
            let homes = self.homes(linkage);
            let storage = match kind {
                0 => Some(Storage::Zeroed),
                1 => Some(Storage::Initialised),
                // With a kernel filter, nvlink misplaces the constants that follow a losing weak one.
                2 if linkage == Linkage::Weak && !self.program.link_flags.is_empty() => None,
                2 => Some(Storage::Constant),
                3 => Some(Storage::Shared),
                4 => Some(Storage::DynamicShared),
                5 | 6 if linkage != Linkage::Strong => None,
                5 => Some(Storage::Texture),
                6 => Some(Storage::Surface),
                // nvlink forgets that data holds a function's address if that file's weak copy of it loses.
                7 => self
                    .callee(&homes, 0)
                    .filter(|&function| self.program.functions[function].linkage != Linkage::Weak)
                    .map(Storage::FunctionPointer),
                _ => self
                    .variable(&homes, |storage| {
                        matches!(storage, Storage::Zeroed | Storage::Initialised | Storage::Constant)
                    })
                    .map(Storage::DataPointer),
            };
            let (size, align) = self.size_and_align();
            self.program.variables.extend(storage.map(|storage| Variable {
                storage,
                linkage,
                size,
                align,
                homes,
            }));
        }
    }

    fn add_steps(&mut self) {
        let may_recurse = self.rng.usize(..4) == 0;
        for index in 0..self.program.functions.len() {
            let homes = self.program.functions[index].homes.clone();
            for _ in 0..self.rng.usize(..7) {
                let step = match self.weighted(&self.step_weights.clone()) {
                    0 => self.callee(&homes, if may_recurse { 0 } else { index + 1 }).map(Step::Call),
                    1 => Some(Step::CallPointer(self.rng.usize(..PROTOTYPES))),
                    2 => self.callee(&homes, 0).map(Step::TakeAddress),
                    3 => self.variable(&homes, |_| true).map(Step::Use),
                    4 => Some(self.size_and_align()).map(|(size, align)| Step::OwnShared { size, align }),
                    5 => Some(Step::Frame(8 * self.rng.usize(1..30))),
                    6 => Some(Step::Barrier(self.rng.usize(..16))),
                    7 => Some(Step::Mbarrier),
                    8 => Some(Step::Literal(self.rng.u64(..))),
                    9 => Some(Step::JumpTable(self.rng.usize(3..8))),
                    10 => Some(Step::Allocate),
                    _ => Some(Step::ReadBlockZ),
                };
                self.program.functions[index].steps.extend(step);
            }
        }
    }

    /// nvlink removes the callees of an address-taken function that no indirect call reaches, and
    /// warpld keeps them. So the first kernel calls through every prototype that would show this.
    fn avoid_lost_callees(&mut self) {
        let taken = self.program.taken_addresses();
        let functions = &mut self.program.functions;
        let calls = |function: &&Function| {
            function.steps.iter().any(|step| matches!(step, Step::Call(_) | Step::Allocate))
        };
        let needed: Vec<_> = taken
            .into_iter()
            .map(|index| &functions[index])
            .filter(calls)
            .map(|function| function.prototype)
            .collect();
        functions[0]
            .steps
            .extend((0..PROTOTYPES).filter(|prototype| needed.contains(prototype)).map(Step::CallPointer));
    }
}
