//! Matches kernel names against glob patterns, in which `*` stands for any text.

use foldhash::{HashMap, HashSet};
use memchr::memmem;

/// Patterns indexed by the text before their first `*`, so that a name is tried against few of them.
#[derive(Default)]
pub struct KernelFilter<'p> {
    exact: HashSet<&'p [u8]>,
    by_prefix: HashMap<&'p [u8], HashSet<&'p [u8]>>,
    prefix_lengths: Vec<usize>,
}

impl<'p> KernelFilter<'p> {
    pub fn new(patterns: &'p [Vec<u8>]) -> Self {
        let mut filter = Self::default();
        for pattern in patterns {
            match memchr::memchr(b'*', pattern) {
                Some(star) => {
                    filter.by_prefix.entry(&pattern[..star]).or_default().insert(&pattern[star + 1..])
                }
                None => filter.exact.insert(pattern),
            };
        }
        filter.prefix_lengths = filter.by_prefix.keys().map(|prefix| prefix.len()).collect();
        filter.prefix_lengths.sort_unstable();
        filter.prefix_lengths.dedup();
        filter
    }

    /// Whether some pattern matches the whole of `name`.
    pub fn matches(&self, name: &[u8]) -> bool {
        self.exact.contains(name)
            || self.prefix_lengths.iter().map_while(|&length| name.split_at_checked(length)).any(
                |(prefix, rest)| {
                    self.by_prefix
                        .get(prefix)
                        .is_some_and(|patterns| patterns.iter().any(|pattern| matches_end(pattern, rest)))
                },
            )
    }
}

/// Whether `*` followed by `pattern` matches `text`.
fn matches_end(pattern: &[u8], text: &[u8]) -> bool {
    let mut pieces = pattern.split(|&byte| byte == b'*');
    let Some(text) = text.strip_suffix(pieces.next_back().unwrap_or_default()) else { return false };
    pieces.try_fold(text, |rest, piece| Some(&rest[memmem::find(rest, piece)? + piece.len()..])).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names() {
        let patterns =
            ["plain", "_Z4fill*", "static_*2ks*", "*a*ab"].map(|pattern| pattern.as_bytes().to_vec());
        let filter = KernelFilter::new(&patterns);
        for name in ["plain", "_Z4fill", "_Z4fillIiEv", "static__Z2ksv", "aab"] {
            assert!(filter.matches(name.as_bytes()), "{name}");
        }
        for name in ["plainer", "explain", "_Z4fil", "x_Z4fill", "static__Z2kv", "ab"] {
            assert!(!filter.matches(name.as_bytes()), "{name}");
        }
    }
}
