//! One pool of threads for a whole link, and parallel loops whose results do not depend on its size.

use std::any::Any;
use std::num::NonZeroUsize;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;

use crossbeam::channel::{self, Receiver, Sender};
use crossbeam::sync::WaitGroup;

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

/// `None` tells a thread to end.
type Task = Option<Box<dyn FnOnce() + Send>>;

/// The threads that help the one which calls a loop. Each is started when it is first needed.
///
/// A task is only handed to a thread that is free, so nothing waits in a queue and loops can nest.
pub struct Workers {
    /// The most threads that may work at once, the caller's included.
    /// Counting the cores means reading several files, which a small link does without.
    most: OnceLock<NonZeroUsize>,
    /// Each helper needs a token from it while it works.
    jobserver: Option<&'static jobserver::Client>,
    tasks: (Sender<Task>, Receiver<Task>),
    helpers: Mutex<Helpers>,
}

#[derive(Default)]
struct Helpers {
    threads: Vec<JoinHandle<()>>,
    busy: usize,
    lent: usize,
}

/// The helpers that have joined one loop.
struct Crew<'c> {
    workers: &'c Workers,
    help: &'c (dyn Fn() + Sync),
    first_panic: &'c Mutex<Option<Box<dyn Any + Send>>>,
    finished: WaitGroup,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Workers {
    /// By default one thread for each core, as far as the jobserver allows.
    pub fn new(threads: Option<NonZeroUsize>) -> Self {
        Self {
            most: threads.map_or_else(OnceLock::new, OnceLock::from),
            jobserver: JOBSERVER.get().filter(|_| threads.is_none()),
            tasks: channel::unbounded(),
            helpers: Mutex::default(),
        }
    }

    fn most(&self) -> usize {
        self.most.get_or_init(|| std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)).get()
    }

    /// Tells `work` how many threads of its own it may run, and does without these meanwhile.
    pub fn lend_threads<R>(&self, work: impl FnOnce(usize) -> R) -> R {
        let mut tokens = Vec::new();
        let mut helpers = lock(&self.helpers);
        let mut lent = self.most() - 1 - helpers.busy - helpers.lent;
        if let Some(jobserver) = self.jobserver {
            tokens.extend((0..lent).map_while(|_| jobserver.try_acquire().ok().flatten()));
            lent = tokens.len();
        }
        helpers.lent += lent;
        drop(helpers);
        let result = work(lent + 1);
        lock(&self.helpers).lent -= lent;
        result
    }

    /// Sets a free thread aside for the next task, if there is one or one can be started.
    fn claim_thread(&self) -> bool {
        let mut helpers = lock(&self.helpers);
        if helpers.busy + helpers.lent + 1 == self.most() {
            return false;
        }
        if helpers.busy == helpers.threads.len() {
            let tasks = self.tasks.1.clone();
            let serve = move || {
                while let Ok(Some(task)) = tasks.recv() {
                    task();
                }
            };
            let Ok(thread) = std::thread::Builder::new().spawn(serve) else { return false };
            helpers.threads.push(thread);
        }
        helpers.busy += 1;
        true
    }

    /// Runs `lead` on this thread, and `help` on each thread that it recruits. Returns once all are done.
    fn with_crew<R>(&self, help: &(dyn Fn() + Sync), lead: impl FnOnce(&Crew<'_>) -> R) -> R {
        let first_panic = Mutex::new(None);
        let crew = Crew { workers: self, help, first_panic: &first_panic, finished: WaitGroup::new() };
        // Even a panic must wait for the helpers, since they borrow from this frame and its callers.
        let result = panic::catch_unwind(AssertUnwindSafe(|| lead(&crew)));
        crew.finished.wait();
        match (result, lock(&first_panic).take()) {
            (Ok(result), None) => result,
            (Err(panic), _) | (_, Some(panic)) => panic::resume_unwind(panic),
        }
    }

    /// Runs both, at once if `is_worthwhile` and a thread is free.
    pub fn join<A, B: Send>(
        &self,
        is_worthwhile: bool,
        first: impl FnOnce() -> A,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        if !is_worthwhile {
            return (first(), second());
        }
        let (second, second_result) = (Mutex::new(Some(second)), Mutex::new(None));
        // Whichever thread comes first takes it.
        let run_second = || {
            let work = lock(&second).take();
            if let Some(work) = work {
                let result = work();
                *lock(&second_result) = Some(result);
            }
        };
        let first_result = self.with_crew(&run_second, |crew| {
            crew.recruit();
            let result = first();
            run_second();
            result
        });
        (first_result, lock(&second_result).take().expect("one of the threads has run it"))
    }

    /// Applies `work` to each item and returns the results in the items' order.
    ///
    /// Threads take `grain` items at a time, and none is woken for less than that.
    pub fn map<'i, T: Sync, R: Send>(
        &self,
        items: &'i [T],
        grain: usize,
        work: impl Fn(&'i T) -> R + Sync,
    ) -> Vec<R> {
        self.map_with(items, grain, || (), |(), item| work(item))
    }

    /// Like [`Workers::map`], with scratch state that each thread makes once.
    pub fn map_with<'i, T: Sync, S, R: Send>(
        &self,
        items: &'i [T],
        grain: usize,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, &'i T) -> R + Sync,
    ) -> Vec<R> {
        let threads = if items.len() <= grain { 1 } else { self.most().min(items.len().div_ceil(grain)) };
        if threads <= 1 {
            let mut state = scratch();
            return items.iter().map(|item| work(&mut state, item)).collect();
        }
        let (next_chunk, finished_chunks) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let take_chunks = |before_each: &mut dyn FnMut()| {
            let (mut state, mut finished) = (scratch(), Vec::new());
            loop {
                let number = next_chunk.fetch_add(1, Ordering::Relaxed);
                let Some(chunk) = items.chunks(grain).nth(number) else { break };
                before_each();
                finished.push((number, chunk.iter().map(|item| work(&mut state, item)).collect::<Vec<_>>()));
            }
            lock(&finished_chunks).extend(finished);
        };
        self.with_crew(&|| take_chunks(&mut || ()), |crew| {
            // A thread that is refused now may be granted later. Until then the others do its share.
            let mut working = 1;
            take_chunks(&mut || {
                while working < threads && crew.recruit() {
                    working += 1;
                }
            });
        });

        let mut chunks = std::mem::take(&mut *lock(&finished_chunks));
        chunks.sort_unstable_by_key(|&(number, _)| number);
        let mut results = Vec::with_capacity(items.len());
        for (_, chunk) in chunks {
            results.extend(chunk);
        }
        results
    }
}

impl Crew<'_> {
    /// Sets one more thread to work, within the caller's `tracing` span. Returns whether one could be had.
    fn recruit(&self) -> bool {
        let Self { workers, help, first_panic, .. } = *self;
        let mut token = None;
        if let Some(jobserver) = workers.jobserver {
            let Ok(Some(granted)) = jobserver.try_acquire() else { return false };
            token = Some(granted);
        }
        if !workers.claim_thread() {
            return false;
        }
        let (dispatch, span) = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
        let borrowing: Box<dyn FnOnce() + Send + '_> = Box::new(move || {
            let traced = || tracing::dispatcher::with_default(&dispatch, || span.in_scope(help));
            if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(traced)) {
                lock(first_panic).get_or_insert(panic);
            }
            drop(token);
            lock(&workers.helpers).busy -= 1;
        });
        // SAFETY: `with_crew` does not return before `finished` is dropped, and by then the task has run.
        #[expect(unsafe_code)]
        let task: Box<dyn FnOnce() + Send> = unsafe { std::mem::transmute(borrowing) };
        let finished = self.finished.clone();
        let run = move || {
            task();
            drop(finished);
        };
        workers.tasks.0.send(Some(Box::new(run))).expect("the pool holds a receiver");
        true
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        let threads = std::mem::take(&mut lock(&self.helpers).threads);
        for _ in &threads {
            self.tasks.0.send(None).expect("the pool holds a receiver");
        }
        for thread in threads {
            thread.join().expect("tasks catch their panics");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn four() -> Workers {
        Workers::new(NonZeroUsize::new(4))
    }

    #[test]
    fn results_keep_the_order_of_the_items() {
        let items: Vec<u32> = (0..1000).collect();
        let doubled = four().map(&items, 7, |item| item * 2);
        assert!(doubled.into_iter().eq((0..2000).step_by(2)));
    }

    #[test]
    fn loops_share_the_same_threads_and_may_nest() {
        let (workers, items) = (four(), [0; 16]);
        let mut seen = std::collections::HashSet::new();
        for _ in 0..50 {
            let inner = |_: &_| workers.map(&items, 1, |_| std::thread::current().id());
            let (left, right) = workers.join(true, || workers.map(&items, 1, inner), || inner(&0));
            seen.extend(left.into_iter().flatten().chain(right));
        }
        assert!(seen.len() <= 4, "{seen:?}");
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_usable() {
        let (workers, items) = (four(), Vec::from_iter(0..100));
        let failed =
            panic::catch_unwind(AssertUnwindSafe(|| workers.map(&items, 1, |&item| assert!(item < 50))));
        assert!(failed.is_err());
        assert_eq!(workers.map(&items, 1, |&item| item), items);
    }
}
