//! Fails the link when a kernel needs more registers, stack or shared memory than its budget.

use warpld_plugin::abi::{self, Descriptor, Setting};
use warpld_plugin::{Info, Link, Pass, Result};

const EXCEEDED: Descriptor<'static> = Descriptor::new(
    "exceeded",
    abi::SEVERITY_DEFERRED_ERROR,
    "A kernel, with all that it can call, needs more than the pipeline allows it.",
);
const UNBOUNDED: Descriptor<'static> = Descriptor::new(
    "unbounded",
    abi::SEVERITY_DEFERRED_ERROR,
    "A kernel can reach a cycle of calls, so no budget for its stack can be checked.",
);

struct Budget;

impl Pass for Budget {
    const INFO: Info = Info::new("budget", "Holds each kernel to a resource budget", abi::STAGE_LAID_OUT)
        .emits(&[EXCEEDED, UNBOUNDED])
        .options(&[
            Setting::new("registers", abi::TYPE_INTEGER, "The most registers for each thread"),
            Setting::new("stack", abi::TYPE_INTEGER, "The most bytes of stack for each thread"),
            Setting::new("shared", abi::TYPE_INTEGER, "The most bytes of static shared memory"),
        ]);

    fn run(link: &Link<'_>) -> Result {
        for kernel in link.kernels().iter() {
            let name = link.functions()[kernel.function].name;
            let stack = (kernel.stack != abi::NONE).then_some(i64::from(kernel.stack));
            let needs = [
                ("registers", Some(kernel.registers.into())),
                ("stack", stack),
                ("shared", Some(kernel.shared as i64)),
            ];
            for (resource, need) in needs {
                match (need, link.option(resource).as_integer()) {
                    (Some(need), Some(budget)) if need > budget => {
                        link.emit_at(EXCEEDED, kernel.function, 0, format!("'{name}' is over its {resource} budget: it needs {need}, and may use {budget}"
                        ));
                    }
                    (None, Some(_)) => {
                        link.emit(UNBOUNDED, format!("'{name}' is recursive, so its {resource} has no bound"))
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

warpld_plugin::export!(Budget);
