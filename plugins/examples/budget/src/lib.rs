//! Fails the link when a kernel needs more registers, stack or shared memory than its budget.

use warpld_plugin::abi::{self, Setting};
use warpld_plugin::{Info, Link, Pass, Result};

struct Budget;

impl Pass for Budget {
    const INFO: Info = Info::new("budget", "Holds each kernel to a resource budget", abi::STAGE_LAID_OUT)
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
                        link.error(format!(
                            "'{name}' is over its {resource} budget: it needs {need}, and may use {budget}"
                        ));
                    }
                    (None, Some(_)) => {
                        link.error(format!("'{name}' is recursive, so its {resource} has no bound"))
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

warpld_plugin::export!(Budget);
