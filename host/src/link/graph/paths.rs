//! Shortest chains of calls. Each search is a sweep, so these are for explaining and not for every kernel.

use super::{CallGraph, Node};
use crate::model::FunctionId;

const UNSEEN: Node = Node::MAX;

/// One function of a chain.
#[derive(Clone, Copy)]
pub struct Hop {
    pub function: FunctionId,
    /// Whether the one before calls it through a pointer.
    pub is_indirect: bool,
}

/// How some functions reach the others.
pub struct Paths {
    function_count: usize,
    /// A start is its own caller.
    callers: Vec<Node>,
    order: Vec<Node>,
}

impl CallGraph {
    pub fn paths_from(&self, starts: impl IntoIterator<Item = FunctionId>) -> Paths {
        let (mut callers, mut order) = (vec![UNSEEN; self.component_of.len()], Vec::new());
        for start in starts {
            callers[start.index()] = start.raw();
            order.push(start.raw());
        }
        let mut next = 0;
        while let Some(&node) = order.get(next) {
            for &callee in self.edges.get(node as usize) {
                if callers[callee as usize] == UNSEEN {
                    callers[callee as usize] = node;
                    order.push(callee);
                }
            }
            next += 1;
        }
        Paths { function_count: self.function_count, callers, order }
    }

    pub fn is_recursive(&self, function: FunctionId) -> bool {
        self.component(function)
            .is_some_and(|component| self.callees_of(component).any(|callee| callee == component))
    }

    /// A shortest chain from `function` back to itself.
    pub fn cycle(&self, function: FunctionId) -> Option<Vec<Hop>> {
        let paths = self.paths_from([function]);
        let &last =
            paths.order.iter().find(|&&node| self.edges.get(node as usize).contains(&function.raw()))?;
        let mut hops = paths.to_node(last);
        hops.push(Hop { function, is_indirect: last as usize >= self.function_count });
        Some(hops)
    }
}

impl Paths {
    fn function(&self, node: Node) -> Option<FunctionId> {
        ((node as usize) < self.function_count).then(|| FunctionId::from_raw(node))
    }

    /// All that are reached, the nearest first.
    pub fn functions(&self) -> impl Iterator<Item = FunctionId> {
        self.order.iter().filter_map(|&node| self.function(node))
    }

    /// From a start to `function`. Empty if none reaches it.
    pub fn to(&self, function: FunctionId) -> Vec<Hop> {
        self.to_node(function.raw())
    }

    fn to_node(&self, last: Node) -> Vec<Hop> {
        let caller = |node: Node| self.callers[node as usize];
        let backwards = std::iter::successors((caller(last) != UNSEEN).then_some(last), |&node| {
            Some(caller(node)).filter(|&caller| caller != node)
        });
        let hop = |node| {
            Some(Hop { function: self.function(node)?, is_indirect: self.function(caller(node)).is_none() })
        };
        let mut hops: Vec<_> = backwards.filter_map(hop).collect();
        hops.reverse();
        hops
    }
}
