//! The smoothing formulas (Chen and Goodman 1998). Every method is written in one interpolated
//! form:
//!
//! `p(w | h) = (count(h w) - discount) / total(h) + backoff(h) p(w | h without its first word)`
//!
//! `backoff(h)` is the probability mass that discounting and pruning removed, and the distribution
//! below the unigrams is uniform. A back-off file stores exactly this form.

use serde::{Deserialize, Serialize};

use crate::Job;
use crate::ngram::trie::{get_row_value, is_gap};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "smoothing")]
pub enum Smoothing {
    Mle,
    /// Only contexts of full length use their counts. All shorter contexts are uniform.
    AddK {
        k: f64,
    },
    /// If `discount` is `None`, it is `t1 / (t1 + 2 t2)` for each order.
    Absolute {
        discount: Option<f64>,
    },
    /// Continuation counts and three discounts for each order, as in Heafield et al. (2013).
    KneserNey,
    /// Brants et al. (2007), on sentences padded with `<s>` to the full order. It is not
    /// normalized.
    StupidBackoff {
        alpha: f64,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Estimator {
    #[serde(flatten)]
    pub smoothing: Smoothing,
    /// For each order, n-grams with at most this count are dropped. The thresholds never decrease.
    pub prune: Vec<u64>,
}

impl Estimator {
    /// Returns the pruning threshold at `depth`. The last threshold applies to all higher orders.
    pub(super) fn get_prune_threshold(&self, depth: usize) -> u64 {
        self.prune.get(depth).or(self.prune.last()).copied().unwrap_or(0)
    }
}

/// The number of n-grams of one order with a count of 0, 1, 2, 3, 4, and 5 or more.
pub type CountHistogram = [u64; 6];
/// The discounts for counts of 1, 2, and 3 or more.
pub type Discounts = [f64; 3];

/// The two counts of one n-gram.
#[derive(Clone, Copy, Default)]
pub struct CountPair {
    /// The number of occurrences, which pruning uses.
    pub raw: u64,
    /// The count that the probability is estimated from.
    pub adjusted: u64,
}

impl Smoothing {
    /// Returns the count that an n-gram's probability is estimated from. An n-gram that starts with
    /// `<s>` or has the top order has no continuation count, and keeps its `raw` count.
    #[inline(always)]
    fn adjust_count(self, raw: u64, continuation_count: u32) -> u64 {
        if matches!(self, Self::KneserNey) && continuation_count > 0 {
            continuation_count.into()
        } else {
            raw
        }
    }

    /// Returns the counts of each row in `cells`, with zeros for gaps.
    #[inline(always)]
    pub(super) fn compute_counts(
        self,
        cells: &[u32],
        stride: usize,
        continuation_counts: &[u32],
    ) -> Vec<CountPair> {
        let counts = cells.chunks_exact(stride).enumerate().map(|(index, row)| {
            let raw = if is_gap(row[0]) { 0 } else { get_row_value(row) };
            let continuation_count = continuation_counts.get(index).copied().unwrap_or(0);
            CountPair { raw, adjusted: self.adjust_count(raw, continuation_count) }
        });
        counts.collect()
    }

    /// Returns the discounts of each order. One notice lists the orders that use fallback values.
    pub(super) fn choose_discounts(
        self,
        histograms: &[CountHistogram],
        job: &Job,
    ) -> Vec<Discounts> {
        let fallback = if self == Self::KneserNey { [0.5, 1.0, 1.5] } else { [0.75; 3] };
        let mut fallback_orders = Vec::new();
        let mut discounts = Vec::new();
        for (order, histogram) in (1usize..).zip(histograms) {
            let estimate = self.estimate_discounts(histogram);
            if estimate.is_none() && histogram[1..].iter().any(|&ngram_count| ngram_count > 0) {
                fallback_orders.push(order.to_string());
            }
            discounts.push(estimate.unwrap_or(fallback));
        }
        if !fallback_orders.is_empty() {
            job.add_notice(format!(
                "the counts of order {} are too few or too regular to estimate discounts from; \
                using {fallback:?}",
                fallback_orders.join(", ")
            ));
        }
        discounts
    }

    /// Returns `None` if an estimate is out of range. `t` and `y` are named as in the papers.
    fn estimate_discounts(self, histogram: &CountHistogram) -> Option<Discounts> {
        let t = histogram.map(|ngram_count| ngram_count as f64);
        let y = t[1] / (t[1] + 2.0 * t[2]);
        match self {
            Self::Absolute { discount: Some(discount) } => Some([discount; 3]),
            Self::Absolute { discount: None } => (y > 0.0 && y < 1.0).then_some([y; 3]),
            Self::KneserNey => {
                let discounts = [1, 2, 3].map(|k| k as f64 - (k + 1) as f64 * y * t[k + 1] / t[k]);
                discounts.iter().all(|&discount| discount > 0.0).then_some(discounts)
            }
            _ => Some([0.0; 3]),
        }
    }
}

/// The smoothing formula of one order.
pub struct OrderSmoother {
    pub smoothing: Smoothing,
    pub discounts: Discounts,
    pub prune_threshold: u64,
    /// The top order minus this order.
    pub orders_above: usize,
    /// The number of words that can be predicted, which excludes `<s>`.
    pub word_count: usize,
}

impl OrderSmoother {
    /// Smooths the children of one context, and returns the context's back-off weight.
    ///
    /// On entry, `probabilities` holds the probability of each child's suffix. On return, it holds
    /// the probability of each child, or NaN if the child is pruned. `starts_sentence` is whether
    /// the context begins with `<s>`.
    #[inline(always)]
    pub fn smooth_context(
        &self,
        counts: &[CountPair],
        starts_sentence: bool,
        probabilities: &mut [f32],
    ) -> f32 {
        let [one, two, three_or_more] = self.discounts;
        let discounts = [0.0, one, two, three_or_more];
        let is_pruned = |raw: u64| raw.wrapping_sub(1) < self.prune_threshold;
        let mut total = 0.0;
        let mut removed_mass = 0.0;
        for &CountPair { raw, adjusted } in counts {
            total += adjusted as i64 as f64;
            removed_mass += if is_pruned(raw) {
                adjusted as i64 as f64
            } else {
                discounts[adjusted.min(3) as usize]
            };
        }
        if total == 0.0 {
            return 1.0;
        }
        let is_full_length = starts_sentence || self.orders_above == 0;
        let (scale, backoff) = match self.smoothing {
            Smoothing::AddK { k } if is_full_length => {
                let added_mass = k * self.word_count as f64;
                ((total + added_mass).recip(), (removed_mass + added_mass) / (total + added_mass))
            }
            Smoothing::AddK { .. } => (0.0, 1.0),
            Smoothing::StupidBackoff { alpha } => {
                let factor =
                    if is_full_length { 1.0 } else { alpha.powi(self.orders_above as i32) };
                (factor / total, 0.0)
            }
            _ => (total.recip(), removed_mass / total),
        };
        let is_stupid_backoff = matches!(self.smoothing, Smoothing::StupidBackoff { .. });
        for (&CountPair { raw, adjusted }, probability) in counts.iter().zip(probabilities) {
            // Stupid back-off scores an unseen word as if it occurred once.
            let count = adjusted.max(is_stupid_backoff.into());
            let discounted = (count as i64 as f64 - discounts[count.min(3) as usize]) * scale;
            let interpolated = (discounted + backoff * f64::from(*probability)) as f32;
            *probability = if is_pruned(raw) { f32::NAN } else { interpolated };
        }
        if is_stupid_backoff { 1.0 } else { backoff as f32 }
    }
}
