//! Sets of word positions, as bit masks.

/// Bit `i` is set if the set contains the zero-based position `i`.
pub type PositionSet = u128;

/// The maximum sentence length in Models 3 to 5. The HMM alone aligns longer pairs.
pub const MAX_SENTENCE_LENGTH: usize = PositionSet::BITS as usize - 1;

/// Returns the members of `set` in increasing order.
pub fn iter_positions(mut set: PositionSet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// Returns the set of the positions in `0..end`.
#[inline(always)]
pub fn make_prefix_set(end: usize) -> PositionSet {
    (1 << end) - 1
}
