//! Hands diagnostics to Python, which makes warnings and an exception of them.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use warpld::Message;
use warpld::tuning::Told;

/// The severity, code, text and notes.
pub type Row = (&'static str, &'static str, String, Vec<String>);

fn row(message: Message) -> Row {
    (message.severity.label(), message.code, message.text, message.notes)
}

fn report(py: Python<'_>, rows: Vec<Row>, has_failed: bool) -> PyResult<()> {
    py.import("warpld._messages")?.call_method1("report", (rows, has_failed)).map(drop)
}

/// The exception for these errors.
pub fn failure(py: Python<'_>, rows: Vec<Row>) -> PyErr {
    report(py, rows, true).err().unwrap_or_else(|| PyRuntimeError::new_err("warpld has failed"))
}

pub fn deliver<T>(py: Python<'_>, Told(result, messages): Told<T>) -> PyResult<T> {
    let rows: Vec<_> = messages.into_iter().map(row).collect();
    let Some(result) = result else { return Err(failure(py, rows)) };
    if !rows.is_empty() {
        report(py, rows, false)?;
    }
    Ok(result)
}
