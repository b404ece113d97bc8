//! The code of an open cubin, or that of a link while a Python pass runs.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use warpld::tuning::{self, Argument, Cubin, Insertion, Refusal, Told, Workbench};

use crate::messages::deliver;

/// A workbench that a link has lent to a pass. Its lifetimes are shorter than they claim.
struct Loan(*mut Workbench<'static, 'static>);

// SAFETY: the link's thread waits while the loan lasts, and the mutex around it lets only one thread use it.
#[expect(unsafe_code)]
unsafe impl Send for Loan {}

enum Source {
    Open(Cubin),
    Lent(Loan),
    /// The pass has returned.
    Gone,
}

/// No Python code runs while the mutex is held.
#[pyclass(frozen, module = "warpld._native")]
pub struct Code(Mutex<Source>);

/// Ends a loan, even in a panic.
struct Recall<'c>(&'c Code);

impl Drop for Recall<'_> {
    fn drop(&mut self) {
        *self.0.source() = Source::Gone;
    }
}

impl Code {
    /// Calls `function` with the code of a link.
    pub fn lend(workbench: &mut Workbench<'_, '_>, function: &Bound<'_, PyAny>) -> PyResult<()> {
        let loan = Loan(std::ptr::from_mut(workbench).cast());
        let code = Bound::new(function.py(), Self(Mutex::new(Source::Lent(loan))))?;
        let _recall = Recall(code.get());
        function.call1((&code,)).map(drop)
    }

    fn source(&self) -> MutexGuard<'_, Source> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Workbench<'_, '_>) -> Result<T, Refusal>,
    ) -> PyResult<T> {
        let told = match &mut *self.source() {
            Source::Open(cubin) => cubin.work(work),
            // SAFETY: `lend` takes the pointer away before its borrow ends, and `work` cannot keep a lifetime.
            #[expect(unsafe_code)]
            Source::Lent(Loan(workbench)) => match work(unsafe { &mut **workbench }) {
                Ok(result) => Told(Some(result), Vec::new()),
                Err(refusal) => Told(None, refusal.into_messages()),
            },
            Source::Gone => {
                return Err(PyRuntimeError::new_err("a pass can use its function only until it returns"));
            }
        };
        deliver(py, told)
    }

    fn with_cubin<T>(&self, py: Python<'_>, work: impl FnOnce(&mut Cubin) -> Told<T>) -> PyResult<T> {
        let told = match &mut *self.source() {
            Source::Open(cubin) => work(cubin),
            _ => return Err(PyRuntimeError::new_err("the code of a pass is not a cubin yet")),
        };
        deliver(py, told)
    }
}

#[derive(FromPyObject)]
enum CallArgument {
    Word(u32),
    Named(String),
}

#[derive(FromPyObject)]
enum NewCode {
    Text(String),
    Call(String, Vec<CallArgument>),
}

impl From<NewCode> for tuning::Code {
    fn from(code: NewCode) -> Self {
        let argument = |argument| match argument {
            CallArgument::Word(value) => Argument::Word(value),
            CallArgument::Named(name) => Argument::Named(name),
        };
        match code {
            NewCode::Text(text) => Self::Text(text),
            NewCode::Call(hook, arguments) => {
                Self::Call { hook, arguments: arguments.into_iter().map(argument).collect() }
            }
        }
    }
}

/// The fields of `warpld.Instruction`, after its index.
#[derive(IntoPyObject)]
struct InstructionRow(
    String,
    &'static str,
    Vec<&'static str>,
    Option<String>,
    Vec<String>,
    Vec<String>,
    Vec<(&'static str, bool, bool, Option<u32>)>,
    Option<usize>,
    (u8, bool, Option<u8>, Option<u8>, u8),
    u128,
);

impl From<tuning::Instruction> for InstructionRow {
    fn from(row: tuning::Instruction) -> Self {
        let accesses = row
            .accesses
            .iter()
            .map(|access| (access.space, access.reads, access.writes, access.size))
            .collect();
        let control =
            (row.control.stall, row.control.stays, row.control.write, row.control.read, row.control.wait);
        Self(
            row.text,
            row.mnemonic,
            row.modifiers,
            row.guard,
            row.reads,
            row.writes,
            accesses,
            row.target,
            control,
            row.word,
        )
    }
}

type FunctionRow = (u32, String, String, bool, bool);
type BlockRow = (usize, usize, Vec<usize>, Vec<usize>);
type DependenceRow = (&'static str, usize, Option<String>, String);

#[pymethods]
impl Code {
    #[new]
    fn open(py: Python<'_>, name: &str, image: &[u8]) -> PyResult<Self> {
        Ok(Self(Mutex::new(Source::Open(deliver(py, Cubin::open(name, image.to_vec()))?))))
    }

    fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(Self(Mutex::new(Source::Open(self.with_cubin(py, Cubin::copy)?))))
    }

    fn write(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.with_cubin(py, Cubin::write)
    }

    fn arch(&self, py: Python<'_>) -> PyResult<u32> {
        self.work(py, |code| Ok(code.arch()))
    }

    fn assemble(&self, py: Python<'_>, name: &str, text: &str) -> PyResult<()> {
        self.work(py, |code| code.assemble(name, text))
    }

    fn functions(&self, py: Python<'_>) -> PyResult<Vec<FunctionRow>> {
        let functions = self.work(py, |code| Ok(code.functions()))?.into_iter();
        Ok(functions.map(|row| (row.id, row.name, row.source_name, row.is_kernel, row.is_added)).collect())
    }

    fn length(&self, py: Python<'_>, function: u32) -> PyResult<usize> {
        self.work(py, |code| code.length(function))
    }

    fn registers(&self, py: Python<'_>, function: u32) -> PyResult<u32> {
        self.work(py, |code| code.registers(function))
    }

    fn instructions(&self, py: Python<'_>, function: u32) -> PyResult<Vec<InstructionRow>> {
        Ok(self.work(py, |code| code.instructions(function))?.into_iter().map(Into::into).collect())
    }

    fn blocks(&self, py: Python<'_>, function: u32) -> PyResult<Vec<BlockRow>> {
        let blocks = self.work(py, |code| code.blocks(function))?.into_iter();
        Ok(blocks
            .map(|row| (row.instructions.start, row.instructions.end, row.successors, row.predecessors))
            .collect())
    }

    fn dependences(
        &self,
        py: Python<'_>,
        function: u32,
        index: usize,
        to: usize,
    ) -> PyResult<Vec<DependenceRow>> {
        let dependences = self.work(py, |code| code.dependences(function, index, to))?.into_iter();
        Ok(dependences.map(|row| (row.kind, row.instruction, row.register, row.text)).collect())
    }

    fn places(&self, py: Python<'_>, function: u32, index: usize) -> PyResult<(usize, usize)> {
        self.work(py, |code| code.places(function, index)).map(|places| (places.start, places.end))
    }

    fn free_registers(&self, py: Python<'_>, function: u32) -> PyResult<Vec<Vec<String>>> {
        self.work(py, |code| code.free_registers(function))
    }

    fn listing(&self, py: Python<'_>, function: u32) -> PyResult<String> {
        self.work(py, |code| code.listing(function))
    }

    #[pyo3(name = "move")]
    fn move_instruction(&self, py: Python<'_>, function: u32, index: usize, to: usize) -> PyResult<()> {
        self.work(py, |code| code.move_instruction(function, index, to))
    }

    fn reorder(&self, py: Python<'_>, function: u32, order: Vec<usize>) -> PyResult<()> {
        self.work(py, |code| code.reorder(function, order))
    }

    fn insert(&self, py: Python<'_>, function: u32, rows: Vec<(usize, String, NewCode)>) -> PyResult<()> {
        let insertions: Vec<_> = rows
            .into_iter()
            .map(|(index, place, code)| Insertion { index, place, code: code.into() })
            .collect();
        self.work(py, |code| code.insert(function, &insertions))
    }

    fn replace(&self, py: Python<'_>, function: u32, index: usize, text: &str) -> PyResult<()> {
        self.work(py, |code| code.replace(function, index, text))
    }

    fn remove(&self, py: Python<'_>, function: u32, index: usize) -> PyResult<()> {
        self.work(py, |code| code.remove(function, index))
    }

    fn reschedule(&self, py: Python<'_>, function: u32) -> PyResult<()> {
        self.work(py, |code| code.reschedule(function))
    }

    fn cycles(&self, py: Python<'_>, function: u32) -> PyResult<u64> {
        self.work(py, |code| code.cycles(function))
    }
}
