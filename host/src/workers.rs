//! Parallel loops whose results do not depend on the number of threads.

use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use crossbeam::thread::{Scope, ScopedJoinHandle};

/// That of the make or ninja which started this process.
static JOBSERVER: OnceLock<jobserver::Client> = OnceLock::new();

/// Lets the build tool, if there is one, decide how many threads may run. Call this before any file is opened.
pub fn join_jobserver() {
    // SAFETY: no file is open yet, so the descriptors that MAKEFLAGS names are inherited or closed.
    #[expect(unsafe_code)]
    if let Ok(client) = unsafe { jobserver::Client::from_env_ext(true) }.client {
        JOBSERVER.get_or_init(|| client);
    }
}

/// Runs loops on scoped threads. The calling thread is one of them.
#[derive(Clone, Copy)]
pub struct Workers {
    most: NonZeroUsize,
    /// Each further thread needs a token from it.
    jobserver: Option<&'static jobserver::Client>,
}

impl Workers {
    /// By default one for each core, as far as the jobserver allows.
    pub fn or_all(threads: Option<NonZeroUsize>) -> Self {
        let most = threads.or_else(|| std::thread::available_parallelism().ok());
        Self {
            most: most.unwrap_or(NonZeroUsize::MIN),
            jobserver: JOBSERVER.get().filter(|_| threads.is_none()),
        }
    }

    /// Starts `work` on another thread, within the caller's `tracing` span, if one can be had now.
    fn try_spawn<'scope, 'env, R: Send + 'env>(
        self,
        scope: &'scope Scope<'env>,
        work: impl FnOnce() -> R + Send + 'env,
    ) -> Option<ScopedJoinHandle<'scope, R>> {
        let token = match self.jobserver {
            Some(jobserver) => Some(jobserver.try_acquire().ok()??),
            None => None,
        };
        let (dispatch, span) = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
        let run = move |_: &_| {
            let _token = token;
            tracing::dispatcher::with_default(&dispatch, move || span.in_scope(work))
        };
        scope.builder().spawn(run).ok()
    }

    /// Runs both, at once if `is_worthwhile`.
    pub fn join<A, B: Send>(
        self,
        is_worthwhile: bool,
        first: impl FnOnce() -> A,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        if !is_worthwhile || self.most == NonZeroUsize::MIN {
            return (first(), second());
        }
        // It stays here if no thread can be had.
        let second = Mutex::new(Some(second));
        let second = || second.lock().ok().and_then(|mut work| work.take()).expect("one thread runs it")();
        unwrap_panic(crossbeam::scope(|scope| {
            let helper = self.try_spawn(scope, second);
            (first(), helper.map_or_else(second, |helper| unwrap_panic(helper.join())))
        }))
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
        let threads = self.most.get().min(items.len().div_ceil(grain));
        if threads <= 1 {
            let mut state = scratch();
            return items.iter().map(|item| work(&mut state, item)).collect();
        }
        let next = AtomicUsize::new(0);
        let drain = |before_each: &mut dyn FnMut()| {
            let mut state = scratch();
            let mut done = Vec::new();
            loop {
                let number = next.fetch_add(1, Ordering::Relaxed);
                let Some(chunk) = items.chunks(grain).nth(number) else { return done };
                before_each();
                done.push((number, chunk.iter().map(|item| work(&mut state, item)).collect::<Vec<_>>()));
            }
        };
        let help = || drain(&mut || ());
        let mut chunks = unwrap_panic(crossbeam::scope(|scope| {
            let mut helpers = Vec::new();
            // A thread that is refused now may be granted later. Until then the others do its share.
            let mut chunks = drain(&mut || {
                let wanted = threads - 1 - helpers.len();
                helpers.extend(std::iter::from_fn(|| self.try_spawn(scope, help)).take(wanted));
            });
            chunks.extend(helpers.into_iter().flat_map(|helper| unwrap_panic(helper.join())));
            chunks
        }));
        chunks.sort_unstable_by_key(|&(number, _)| number);
        let mut results = Vec::with_capacity(items.len());
        chunks.into_iter().for_each(|(_, chunk)| results.extend(chunk));
        results
    }
}

fn unwrap_panic<R>(result: std::thread::Result<R>) -> R {
    result.unwrap_or_else(|panic| resume_unwind(panic))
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
