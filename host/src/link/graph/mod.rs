//! The call graph, condensed so that questions about everything a kernel reaches take one sweep.

mod paths;

use std::sync::Arc;

use foldhash::HashSet;
use index_vec::{IndexVec, define_index_type, index_vec};
use roaring::RoaringBitmap;

pub use paths::{Hop, Paths};

use super::resolve::Resolution;
use crate::model::{FunctionId, NameId, Program, SymbolId};

define_index_type! {
    /// Functions that can all call each other. Callees have lower ids than their callers.
    pub struct ComponentId = u32;
}

/// A function, or from `function_count` on, a prototype.
type Node = u32;

/// Lists of nodes, stored end to end.
#[derive(Default)]
struct Lists {
    ends: Vec<u32>,
    nodes: Vec<Node>,
}

impl Lists {
    fn push(&mut self, nodes: impl IntoIterator<Item = Node>) {
        self.nodes.extend(nodes);
        self.ends.push(self.nodes.len() as u32);
    }

    fn get(&self, index: usize) -> &[Node] {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.nodes[start as usize..self.ends[index] as usize]
    }
}

/// Who can call whom, among the code that the roots reach.
///
/// An indirect call goes to a node for its prototype, and from there to each function whose address
/// is taken with that prototype. That keeps the number of edges linear.
pub struct CallGraph {
    function_count: usize,
    edges: Lists,
    prototype_nodes: IndexVec<NameId, Option<Node>>,
    component_of: Vec<Option<ComponentId>>,
    members: Lists,
}

/// A set of kernels, by their place in a list. Equal sets often share one allocation.
pub type KernelSet = Arc<RoaringBitmap>;

impl CallGraph {
    /// No pointer leads to a function that is `discarded`.
    pub fn new(
        program: &Program<'_>,
        resolution: &Resolution,
        name_count: usize,
        roots: &[FunctionId],
        discarded: &HashSet<SymbolId>,
    ) -> Self {
        let function_count = program.functions.len();
        let mut prototype_nodes = index_vec![None; name_count];
        let mut targets: Vec<Vec<Node>> = Vec::new();
        for &symbol in &resolution.symbols {
            if let (Some(prototype), Some(function)) =
                (program.symbols[symbol].address_taken_as, program.function_of(symbol))
                && !discarded.contains(&program.functions[function].symbol)
            {
                let node: &mut Node = prototype_nodes[prototype].get_or_insert_with(|| {
                    targets.push(Vec::new());
                    (function_count + targets.len() - 1) as Node
                });
                targets[*node as usize - function_count].push(function.raw());
            }
        }
        let mut edges = Lists::default();
        for function in &program.functions {
            let direct = function.calls.iter().filter_map(|&callee| resolution.function(program, callee));
            let indirect = function.indirect_calls.iter().filter_map(|&prototype| prototype_nodes[prototype]);
            edges.push(direct.map(FunctionId::raw).chain(indirect));
        }
        for functions in targets {
            edges.push(functions);
        }

        let component_of = vec![None; edges.ends.len()];
        let mut graph =
            Self { function_count, edges, prototype_nodes, component_of, members: Lists::default() };
        graph.condense(roots);
        graph
    }

    /// Tarjan's algorithm, with an explicit stack since call chains can be very deep.
    fn condense(&mut self, roots: &[FunctionId]) {
        const UNSEEN: u32 = u32::MAX;
        // A node's place on `open` doubles as its visiting number.
        let mut lowest = vec![UNSEEN; self.component_of.len()];
        let mut open: Vec<Node> = Vec::new();
        let mut path: Vec<(Node, u32, usize)> = Vec::new();
        for root in roots {
            let mut entering = (lowest[root.index()] == UNSEEN).then_some(root.raw());
            loop {
                if let Some(node) = entering.take() {
                    lowest[node as usize] = open.len() as u32;
                    path.push((node, open.len() as u32, 0));
                    open.push(node);
                }
                let Some((node, place, next_edge)) = path.last_mut() else { break };
                let node = *node as usize;
                match self.edges.get(node).get(*next_edge).map(|&callee| callee as usize) {
                    Some(callee) if lowest[callee] == UNSEEN => entering = Some(callee as Node),
                    Some(callee) => {
                        if self.component_of[callee].is_none() {
                            lowest[node] = lowest[node].min(lowest[callee]);
                        }
                        *next_edge += 1;
                    }
                    None => {
                        if lowest[node] == *place {
                            let component = ComponentId::new(self.members.ends.len());
                            for &member in &open[*place as usize..] {
                                self.component_of[member as usize] = Some(component);
                            }
                            self.members.push(open.drain(*place as usize..));
                        }
                        path.pop();
                    }
                }
            }
        }
    }

    /// `None` if no root reaches the function.
    pub fn component(&self, function: FunctionId) -> Option<ComponentId> {
        self.component_of[function.index()]
    }

    /// Whether reached code calls through a pointer that can lead to functions of this prototype.
    pub fn is_called_indirectly(&self, prototype: NameId) -> bool {
        self.prototype_nodes[prototype].is_some_and(|node| self.component_of[node as usize].is_some())
    }

    /// All components, callees first.
    pub fn components(&self) -> impl DoubleEndedIterator<Item = ComponentId> + ExactSizeIterator + use<> {
        (0..self.members.ends.len()).map(ComponentId::new)
    }

    pub fn functions_in(&self, component: ComponentId) -> impl Iterator<Item = FunctionId> {
        let members = self.members.get(component.index()).iter();
        members.filter(|&&node| (node as usize) < self.function_count).map(|&node| FunctionId::from_raw(node))
    }

    /// The components that this one calls, with repeats. It is among them if it is recursive.
    pub fn callees_of(&self, component: ComponentId) -> impl Iterator<Item = ComponentId> {
        let edges =
            self.members.get(component.index()).iter().flat_map(|&node| self.edges.get(node as usize));
        edges.filter_map(|&callee| self.component_of[callee as usize])
    }

    /// Every function that `kernel` reaches, itself included. This walks the graph, so it is for
    /// explaining errors and not for every kernel.
    pub fn reach(&self, kernel: FunctionId) -> Vec<FunctionId> {
        let mut found: Vec<_> = self.component(kernel).into_iter().collect();
        let mut seen: HashSet<_> = found.iter().copied().collect();
        let mut next = 0;
        while let Some(&component) = found.get(next) {
            found.extend(self.callees_of(component).filter(|&callee| seen.insert(callee)));
            next += 1;
        }
        found.into_iter().flat_map(|component| self.functions_in(component)).collect()
    }

    /// For each `wanted` function, which of `kernels` reach it. Only the part of the graph that
    /// leads to such a function is worked on.
    pub fn kernels_reaching(&self, kernels: &[FunctionId], wanted: &[FunctionId]) -> Vec<KernelSet> {
        if wanted.is_empty() {
            return Vec::new();
        }
        let count = self.components().len();
        let mut is_wanted: IndexVec<ComponentId, bool> = index_vec![false; count];
        for component in wanted.iter().filter_map(|&function| self.component(function)) {
            is_wanted[component] = true;
        }
        let mut leads_there = is_wanted.clone();
        for component in self.components() {
            leads_there[component] |= self.callees_of(component).any(|callee| leads_there[callee]);
        }

        let mut sets: IndexVec<ComponentId, Option<KernelSet>> = index_vec![None; count];
        for (place, &kernel) in kernels.iter().enumerate() {
            if let Some(component) = self.component(kernel).filter(|&component| leads_there[component]) {
                Arc::make_mut(sets[component].get_or_insert_default()).insert(place as u32);
            }
        }
        for component in self.components().rev() {
            let Some(set) = sets[component].take() else { continue };
            for callee in
                self.callees_of(component).filter(|&callee| callee != component && leads_there[callee])
            {
                add_kernels(sets[callee].get_or_insert_with(|| set.clone()), &set);
            }
            sets[component] = is_wanted[component].then_some(set);
        }
        let set_of = |&function: &FunctionId| sets[self.component(function)?].clone();
        wanted.iter().map(|function| set_of(function).unwrap_or_default()).collect()
    }
}

/// Adds `more` to `set`, copying neither if one holds the other.
pub fn add_kernels(set: &mut KernelSet, more: &KernelSet) {
    if Arc::ptr_eq(set, more) || more.is_subset(set) {
        return;
    }
    if set.is_subset(more) {
        *set = more.clone();
    } else {
        *Arc::make_mut(set) |= &**more;
    }
}
