//! Why a run stops.

use std::fmt;

/// The kinds of [`Fault`].
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum FaultKind {
    /// A register is used before the control fields make that safe.
    Hazard,
    /// Code uses more registers, barriers, shared memory, constants or stack than the cubin declares.
    Undeclared,
    /// An address is misaligned or unmapped.
    BadAccess,
    /// No thread can ever go on.
    Deadlock,
    /// The code has executed a trap.
    Trap,
    /// The emulator does not know an instruction, a modifier, a relocation or a function of the driver.
    Unsupported,
    /// The cubin is damaged, or is not linked.
    BadCubin,
    /// A block has used up [`Settings::instruction_limit`](crate::Settings::instruction_limit).
    Endless,
}

/// What went wrong, in words for the user.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Fault {
    /// Its kind.
    pub kind: FaultKind,
    /// One line.
    pub text: String,
    /// Further lines that say where and why.
    pub notes: Vec<String>,
}

impl Fault {
    pub(crate) fn new(kind: FaultKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), notes: Vec::new() }
    }
}

impl From<cubin::Error> for Fault {
    fn from(error: cubin::Error) -> Self {
        match error {
            cubin::Error::Malformed(cause) => Self::new(FaultKind::BadCubin, cause),
            cubin::Error::Unknown(cause) => Self::new(FaultKind::Unsupported, cause),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.text)?;
        self.notes.iter().try_for_each(|note| write!(out, "\n{note}"))
    }
}

impl std::error::Error for Fault {}

/// A fault as an instruction sees it, before its place is added.
#[derive(Debug)]
pub struct Problem {
    pub kind: FaultKind,
    /// What the instruction does, such as "reads R4".
    pub action: String,
    pub lane: Option<usize>,
    /// The earlier instruction of a hazard. Its description follows the action.
    pub earlier: Option<u32>,
    pub note: Option<String>,
}

/// Why a block does not go on.
#[derive(Debug)]
pub enum Stop {
    /// The current instruction has a problem.
    Problem(Box<Problem>),
    Fault(Box<Fault>),
    /// The block runs beside others on buffered memory, and has come to something whose order matters.
    NeedsOrder,
    /// An `assert` has failed, which ends the launch.
    FailedAssertion,
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(Box::new(fault))
    }
}

pub type Step<T = ()> = Result<T, Stop>;

impl Stop {
    #[cold]
    pub fn new(kind: FaultKind, action: String) -> Self {
        Self::Problem(Box::new(Problem { kind, action, lane: None, earlier: None, note: None }))
    }

    fn amended(mut self, amend: impl FnOnce(&mut Problem)) -> Self {
        if let Self::Problem(problem) = &mut self {
            amend(problem);
        }
        self
    }

    pub fn in_lane(self, lane: usize) -> Self {
        self.amended(|problem| problem.lane = Some(lane))
    }

    pub fn after(self, earlier: u32) -> Self {
        self.amended(|problem| problem.earlier = Some(earlier))
    }

    pub fn note(self, note: String) -> Self {
        self.amended(|problem| problem.note = Some(note))
    }
}
