//! Registers and stack: the calls that lead to the function at fault.

use cubin::info::Attribute;

use super::{Explainer, Place};
use crate::base::diagnostics::Diagnostic;
use crate::link::graph::Hop;
use crate::model::FunctionId;

impl Explainer<'_, '_> {
    /// Where the last call of a chain is, unless it goes through a pointer.
    fn call_site(&self, hops: &[Hop]) -> Option<Place> {
        let [caller, callee] = hops.last_chunk().filter(|[_, callee]| !callee.is_indirect)?;
        let (program, resolution) = (&self.link.program, &self.link.resolution);
        let is_callee = |symbol| resolution.function(program, symbol) == Some(callee.function);
        self.locator.reference(program.functions[caller.function].code, is_callee)
    }

    /// Points at the last call of a chain that is not made by a toolkit's header.
    pub(super) fn last_call_of_user(&self, diagnostic: Diagnostic, mut hops: &[Hop]) -> Diagnostic {
        while let Some(place) = self.call_site(hops) {
            let (callee, callers) = (hops[hops.len() - 1], &hops[..hops.len() - 1]);
            if !self.locator.is_toolkit_code(place) {
                return self.locator.point_at(
                    diagnostic,
                    &format!("{} is called", self.function_name(callee.function)),
                    place,
                );
            }
            hops = callers;
        }
        diagnostic
    }

    pub fn register_chain(
        &self,
        diagnostic: Diagnostic,
        kernel: FunctionId,
        callee: FunctionId,
    ) -> Diagnostic {
        let hops = self.link.live.graph.paths_from([kernel]).to(callee);
        self.last_call_of_user(diagnostic.note(format!("the calls are {}", self.chain(&hops))), &hops)
    }

    pub fn too_many_registers(
        &self,
        diagnostic: Diagnostic,
        kernel: FunctionId,
        callee: FunctionId,
        limit: u32,
    ) -> Diagnostic {
        self.register_chain(diagnostic, kernel, callee).cure(format!(
            "compile '{}' with -maxrregcount={limit}, or raise the cap of {}",
            self.file(callee),
            self.function_name(kernel)
        ))
    }

    /// `groups` are the attributes of `.cta_group::1` and `.cta_group::2`.
    pub fn mixed_cta_groups(
        &self,
        mut diagnostic: Diagnostic,
        kernel: FunctionId,
        groups: [Attribute; 2],
    ) -> Diagnostic {
        let (program, live) = (&self.link.program, &self.link.live);
        // A program's only kernel answers for functions that it cannot be seen to reach.
        let reached = live.graph.reach(kernel);
        for (size, group) in (1..).zip(groups) {
            let uses_group = |&&id: &&FunctionId| program.functions[id].records().get(group).is_some();
            if let Some(&user) = reached.iter().chain(&live.functions).find(uses_group) {
                let (name, file) = (self.function_name(user), self.file(user));
                diagnostic = diagnostic.note(format!("{name} in '{file}' uses .cta_group::{size}"));
            }
        }
        diagnostic
    }

    /// `culprit` is in a cycle, or has no fixed frame.
    pub fn unknown_stack(
        &self,
        diagnostic: Diagnostic,
        kernel: FunctionId,
        culprit: FunctionId,
    ) -> Diagnostic {
        let graph = &self.link.live.graph;
        let paths = graph.paths_from([kernel]);
        let entry = paths.functions().find(|&function| graph.is_recursive(function)).unwrap_or(culprit);
        let approach = paths.to(entry);
        let diagnostic = diagnostic
            .notes((approach.len() > 1).then(|| format!("the calls are {}", self.chain(&approach))));
        let Some(cycle) = graph.cycle(entry) else {
            return diagnostic.note(format!("the frame of {} has no fixed size", self.function_name(entry)));
        };
        let through_pointer = cycle.iter().any(|hop| hop.is_indirect).then(|| {
            "a call through a pointer may go to any function of its prototype whose address is taken"
                .to_owned()
        });
        self.last_call_of_user(
            diagnostic.note(format!("the cycle is {}", self.chain(&cycle))).notes(through_pointer),
            &cycle,
        )
    }
}
