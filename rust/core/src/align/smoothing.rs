//! Converts expected counts to translation probabilities. p(generated | conditioning) is
//! [`Smoothing::smooth_count`] of the word pair's count, times [`Smoothing::compute_scale`] of the
//! conditioning word's total.

use crate::math::special::exp_digamma;

/// The lower bound of every translation probability.
pub const MIN_PROBABILITY: f32 = 1e-9;

#[derive(Clone, Copy)]
pub struct Smoothing {
    /// The value that is added to each count.
    pub pseudocount: f64,
    /// Selects variational Bayes, whose probabilities sum to less than 1, instead of add-n
    /// smoothing (Moore 2004).
    pub is_variational: bool,
}

/// The sum and the number of one conditioning word's counts.
#[derive(Clone, Copy, Default)]
pub struct CountTotal {
    pub sum: f64,
    pub entry_count: u32,
}

impl CountTotal {
    pub fn add(&mut self, count: f64) {
        self.sum += count;
        self.entry_count += 1;
    }
}

impl Smoothing {
    #[inline]
    pub fn smooth_count(self, count: f32) -> f32 {
        let count = count + self.pseudocount as f32;
        if self.is_variational { exp_digamma(count) } else { count }
    }

    /// Returns the reciprocal of the normalizer. `language_size` is the number of distinct words of
    /// the generated language.
    pub fn compute_scale(self, total: CountTotal, language_size: usize) -> f32 {
        let normalizer = if self.is_variational {
            exp_digamma((total.sum + self.pseudocount * f64::from(total.entry_count)) as f32)
        } else {
            (total.sum + self.pseudocount * language_size as f64) as f32
        };
        if normalizer > 1e-30 { normalizer.recip() } else { 0.0 }
    }
}
