//! The sort that decides the order of equal variables in nvlink's layouts.

use std::cmp::Ordering;

/// Which half of a merge goes first among equals.
#[derive(Clone, Copy)]
pub enum Tie {
    Even,
    Odd,
}

/// An unstable merge sort that deals the items into their even and odd positions, reversing each
/// half. Offsets are baked into code, so an equivalent cubin needs exactly this order.
pub fn dealt_sort<T: Copy>(items: &[T], tie: Tie, compare: &impl Fn(&T, &T) -> Ordering) -> Vec<T> {
    if items.len() < 2 {
        return items.to_vec();
    }
    let half = |first: usize| {
        let dealt: Vec<_> = items[first..].iter().step_by(2).rev().copied().collect();
        dealt_sort(&dealt, tie, compare).into_iter().peekable()
    };
    let (mut preferred, mut other) = match tie {
        Tie::Even => (half(0), half(1)),
        Tie::Odd => (half(1), half(0)),
    };
    let next = || match (preferred.peek(), other.peek()) {
        (Some(first), Some(second)) if compare(first, second).is_gt() => other.next(),
        _ => preferred.next().or_else(|| other.next()),
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_items_come_out_as_nvlink_has_them() {
        assert_eq!(dealt_sort(b"abcde", Tie::Odd, &|_, _| Ordering::Equal), b"bdcea");
        assert_eq!(dealt_sort(b"abcde", Tie::Even, &|_, _| Ordering::Equal), b"aecdb");
    }

    #[test]
    fn distinct_items_are_sorted() {
        assert_eq!(dealt_sort(b"quickbrown", Tie::Odd, &u8::cmp), b"bciknoqruw");
    }
}
