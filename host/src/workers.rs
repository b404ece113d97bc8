//! Parallel loops whose results do not depend on the number of threads.

use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Runs loops on scoped threads. The calling thread is one of them.
#[derive(Clone, Copy)]
pub struct Workers(NonZeroUsize);

impl Workers {
    /// By default, one for each core.
    pub fn or_all(threads: Option<NonZeroUsize>) -> Self {
        Self(threads.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN))
    }

    /// Applies `work` to each item and returns the results in the items' order.
    ///
    /// Threads take `grain` items at a time, and none is started for less than that.
    pub fn map<'i, T: Sync, R: Send>(
        self,
        items: &'i [T],
        grain: usize,
        work: impl Fn(&'i T) -> R + Sync,
    ) -> Vec<R> {
        self.map_with(items, grain, || (), |(), item| work(item))
    }

    /// Like [`Workers::map`], with scratch state that each thread makes once.
    pub fn map_with<'i, T: Sync, S, R: Send>(
        self,
        items: &'i [T],
        grain: usize,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, &'i T) -> R + Sync,
    ) -> Vec<R> {
        let threads = self.0.get().min(items.len().div_ceil(grain));
        if threads <= 1 {
            let mut state = scratch();
            return items.iter().map(|item| work(&mut state, item)).collect();
        }
        let next = AtomicUsize::new(0);
        let drain = || {
            let mut state = scratch();
            let mut done = Vec::new();
            loop {
                let number = next.fetch_add(1, Ordering::Relaxed);
                let Some(chunk) = items.chunks(grain).nth(number) else { return done };
                done.push((number, chunk.iter().map(|item| work(&mut state, item)).collect::<Vec<_>>()));
            }
        };
        let mut chunks = crossbeam::scope(|scope| {
            // If the system refuses a thread, the others do its share.
            let helpers: Vec<_> =
                (1..threads).filter_map(|_| scope.builder().spawn(|_| drain()).ok()).collect();
            let mut chunks = drain();
            for helper in helpers {
                chunks.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
            }
            chunks
        })
        .unwrap_or_else(|panic| resume_unwind(panic));
        chunks.sort_unstable_by_key(|&(number, _)| number);
        let mut results = Vec::with_capacity(items.len());
        chunks.into_iter().for_each(|(_, chunk)| results.extend(chunk));
        results
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_the_order_of_the_items() {
        let items: Vec<u32> = (0..1000).collect();
        let doubled = Workers::or_all(NonZeroUsize::new(4)).map(&items, 7, |item| item * 2);
        assert!(doubled.into_iter().eq((0..2000).step_by(2)));
    }
}
