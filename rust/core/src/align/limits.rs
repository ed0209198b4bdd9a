//! The sentence lengths that can be aligned.

use crate::Job;

/// The maximum number of tokens on either side of a pair. A longer pair has no links.
pub const MAX_LENGTH: usize = 1000;

/// Whether both `lengths` are from 1 to [`MAX_LENGTH`].
pub fn is_alignable(lengths: [usize; 2]) -> bool {
    lengths.iter().all(|length| (1..=MAX_LENGTH).contains(length))
}

/// Adds a notice to `job` if any pairs exceeded [`MAX_LENGTH`].
pub fn report_long_pairs(pair_count: usize, job: &Job) {
    if pair_count > 0 {
        job.add_notice(format!(
            "pairs with more than {MAX_LENGTH} tokens on a side, left unaligned: {pair_count}"
        ));
    }
}
