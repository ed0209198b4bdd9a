//! The sparsity pattern of the feature weights, in compressed sparse row form.

use std::ops::Range;

use crate::collections::Array;

#[derive(Clone)]
pub struct SparsityPattern {
    /// The index of each feature's first weight, followed by the number of weights.
    pub offsets: Array<u32>,
    /// The label of each weight, in increasing order within a feature.
    pub labels: Array<u32>,
}

impl SparsityPattern {
    /// Returns the indices of the weights of `feature`. The range is empty if the feature is
    /// unknown or the file is corrupt.
    #[inline(always)]
    pub fn weight_range(&self, feature: u32) -> Range<usize> {
        match self.offsets.get(feature as usize..feature as usize + 2) {
            Some(&[start, end]) if start <= end && end as usize <= self.labels.len() => {
                start as usize..end as usize
            }
            _ => 0..0,
        }
    }

    /// Returns the index of the weight of `feature` for `label`, if it has one.
    #[inline(always)]
    pub fn find_weight(&self, feature: u32, label: u32) -> Option<usize> {
        let range = self.weight_range(feature);
        self.labels[range.clone()].binary_search(&label).ok().map(|index| range.start + index)
    }

    /// Adds `value` times the `weights` of `feature` to `scores`, which has an element per label.
    #[inline(always)]
    pub fn add_scores(&self, feature: u32, value: f32, weights: &[f32], scores: &mut [f32]) {
        let range = self.weight_range(feature);
        if range.len() == scores.len() {
            scores
                .iter_mut()
                .zip(&weights[range])
                .for_each(|(score, weight)| *score += value * weight);
            return;
        }
        for (&label, weight) in self.labels[range.clone()].iter().zip(&weights[range]) {
            if let Some(score) = scores.get_mut(label as usize) {
                *score += value * weight;
            }
        }
    }
}
