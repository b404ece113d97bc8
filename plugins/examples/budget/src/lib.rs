//! Fails the link when a kernel needs more registers, stack or shared memory than its budget.

use warpld_plugin::abi::{Descriptor, Setting};
use warpld_plugin::{Info, Link, Pass, Result, SettingType, Severity, Stage};

const EXCEEDED: Descriptor<'static> = Descriptor::of(
    Severity::DeferredError,
    "exceeded",
    "A kernel, with all that it can call, needs more than the pipeline allows it.",
);
const UNBOUNDED: Descriptor<'static> = Descriptor::of(
    Severity::DeferredError,
    "unbounded",
    "A kernel can reach a cycle of calls, so no budget for its stack can be checked.",
);

struct Budget;

impl Pass for Budget {
    const INFO: Info = Info::at(Stage::LaidOut, "budget", "Holds each kernel to a resource budget")
        .emits(&[EXCEEDED, UNBOUNDED])
        .options(&[
            Setting::of(SettingType::Integer, "registers", "The most registers for each thread"),
            Setting::of(SettingType::Integer, "stack", "The most bytes of stack for each thread"),
            Setting::of(SettingType::Integer, "shared", "The most bytes of static shared memory"),
        ]);

    fn run(link: &Link<'_>) -> Result {
        for kernel in link.live_kernels() {
            let function = kernel.function;
            let needs = [
                ("registers", Some(i64::from(kernel.registers))),
                ("stack", kernel.stack.map(i64::from)),
                ("shared", kernel.shared.map(u64::cast_signed)),
            ];
            for (resource, need) in needs {
                let Some(budget) = link.option(resource).as_integer() else { continue };
                let Some(need) = need else {
                    link.emit(
                        UNBOUNDED,
                        format!("'{function}' is recursive, so its {resource} has no bound"),
                    );
                    continue;
                };
                if need > budget {
                    let text = format!(
                        "'{function}' is over its {resource} budget: it needs {need}, and may use {budget}"
                    );
                    function.emit_at(0, EXCEEDED, text);
                }
            }
        }
        Ok(())
    }
}

warpld_plugin::export!(Budget);
