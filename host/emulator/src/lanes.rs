//! The 32 threads of a warp, which are its lanes.

pub const WARP_SIZE: usize = 32;

/// A value for each lane.
pub type Lanes<T> = [T; WARP_SIZE];
/// A bit for each lane.
pub type Mask = u32;

pub const ALL: Mask = Mask::MAX;

/// The bit of each lane. Any vector unit can test these, and not all can shift by the lane's number.
const LANE_BITS: Lanes<Mask> = {
    let (mut bits, mut lane) = ([0; WARP_SIZE], 0);
    while lane < WARP_SIZE {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

#[inline(always)]
pub fn each<T: Copy + Default>(mut value: impl FnMut(usize) -> T) -> Lanes<T> {
    let mut values = [T::default(); WARP_SIZE];
    for (lane, own) in values.iter_mut().enumerate() {
        *own = value(lane);
    }
    values
}

#[inline(always)]
pub fn has(mask: Mask, lane: usize) -> bool {
    mask & LANE_BITS[lane % WARP_SIZE] != 0
}

/// The lanes for which `holds` is true.
#[inline(always)]
pub fn mask_of(mut holds: impl FnMut(usize) -> bool) -> Mask {
    let mut mask = 0;
    for (lane, bit) in LANE_BITS.into_iter().enumerate() {
        mask |= if holds(lane) { bit } else { 0 };
    }
    mask
}

/// The lowest lane of a mask that is not empty.
#[inline(always)]
pub fn first(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % WARP_SIZE
}

/// The lanes of a mask, from the lowest.
#[inline(always)]
pub fn lanes_of(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Like [`each`] for a costly function: it skips the lanes outside `mask`, and those whose input repeats.
#[inline]
pub fn each_distinct<I: Copy + PartialEq, T: Copy + Default>(
    mask: Mask,
    input: impl Fn(usize) -> I,
    compute: impl Fn(I) -> T,
) -> Lanes<T> {
    let mut results = [T::default(); WARP_SIZE];
    let mut last = None;
    for lane in lanes_of(mask) {
        let input = input(lane);
        results[lane] = match last {
            Some((known, result)) if known == input => result,
            _ => compute(input),
        };
        last = Some((input, results[lane]));
    }
    results
}

/// Runs `compute` with the processor's fused multiply-add. Code for x86 at large makes a call for each lane instead.
#[inline(always)]
#[cfg_attr(
    target_arch = "x86_64",
    expect(unsafe_code, reason = "not every x86 processor has the instruction")
)]
pub fn with_fma<T>(compute: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("fma") {
        #[target_feature(enable = "fma")]
        fn compiled_for_it<T>(compute: impl FnOnce() -> T) -> T {
            compute()
        }
        // SAFETY: this processor has it.
        return unsafe { compiled_for_it(compute) };
    }
    compute()
}
