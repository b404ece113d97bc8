//! Gathers the questions of many threads into few runs of nvdisasm, which is slow to start.

use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

/// How long the askers must have been silent before a run starts.
const PATIENCE: Duration = Duration::from_millis(60);

type Question<T> = (Vec<u128>, Sender<Vec<Option<T>>>);

pub struct Oracle<T>(Sender<Question<T>>);

impl<T: Send> Oracle<T> {
    /// Runs `work`, whose questions `answer` gets in batches.
    pub fn serve<R>(answer: impl Fn(&[u128]) -> Vec<Option<T>> + Send, work: impl FnOnce(&Self) -> R) -> R {
        let (sender, questions) = mpsc::channel::<Question<T>>();
        thread::scope(|scope| {
            scope.spawn(move || {
                while let Ok(first) = questions.recv() {
                    let more = std::iter::from_fn(|| questions.recv_timeout(PATIENCE).ok());
                    let batch: Vec<_> = [first].into_iter().chain(more).collect();
                    let words: Vec<_> = batch.iter().flat_map(|(words, _)| words).copied().collect();
                    let mut answers = answer(&words).into_iter();
                    for (words, asker) in batch {
                        let _ = asker.send(answers.by_ref().take(words.len()).collect());
                    }
                }
            });
            work(&Self(sender))
        })
    }

    /// `None` for a word that nvdisasm refuses.
    pub fn ask(&self, words: &[u128]) -> Vec<Option<T>> {
        if words.is_empty() {
            return Vec::new();
        }
        let (sender, answers) = mpsc::channel();
        self.0.send((words.to_vec(), sender)).expect("the oracle is running");
        answers.recv().expect("the oracle answers")
    }
}

/// A thread for each item, since all mostly wait for the oracle.
pub fn in_parallel<I: Send, R: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no learner panics")).collect()
    })
}
