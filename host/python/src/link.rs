//! Links and rewrites, with Python functions among their passes. Other Python threads run meanwhile.

use std::ffi::OsString;
use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use warpld::tuning::{self, Script, Told, Workbench};

use crate::code::Code;
use crate::messages::deliver;

/// A pass's name, its function, and the variables, files and hooks that it needs.
#[derive(FromPyObject)]
pub struct PassRow(String, Py<PyAny>, Vec<(String, u64)>, Vec<(String, PyBackedBytes)>, Vec<String>);

/// Runs `work` with the passes. An exception in one of them comes out as it is.
fn with_passes(
    py: Python<'_>,
    passes: Vec<PassRow>,
    work: impl FnOnce(&[Script]) -> Told<Vec<u8>> + Send,
) -> PyResult<Vec<u8>> {
    let raised = Arc::new(OnceLock::<PyErr>::new());
    let mut scripts = Vec::new();
    for PassRow(name, function, variables, inputs, hooks) in passes {
        let raised = raised.clone();
        let run = move |workbench: &mut Workbench<'_, '_>| {
            Python::attach(|py| Code::lend(workbench, function.bind(py)))
                .map_err(|error| raised.get_or_init(|| error).to_string())
        };
        let inputs = inputs.into_iter().map(|(name, contents)| (name, contents.to_vec())).collect();
        scripts.push(Script { name, run: Arc::new(run), variables, inputs, hooks });
    }
    let result = deliver(py, py.detach(|| work(&scripts)));
    raised.get().map_or(result, |error| Err(error.clone_ref(py)))
}

#[pyfunction]
pub fn link(
    py: Python<'_>,
    arguments: Vec<OsString>,
    inputs: Vec<(String, PyBackedBytes)>,
    passes: Vec<PassRow>,
) -> PyResult<Vec<u8>> {
    let inputs: Vec<_> = inputs.iter().map(|(name, contents)| (&**name, &**contents)).collect();
    with_passes(py, passes, |scripts| tuning::link(arguments, &inputs, scripts))
}

#[pyfunction]
pub fn rewrite(
    py: Python<'_>,
    arguments: Vec<OsString>,
    name: &str,
    image: &[u8],
    passes: Vec<PassRow>,
) -> PyResult<Vec<u8>> {
    with_passes(py, passes, |scripts| tuning::rewrite(arguments, name, image, scripts))
}
