//! Assembly of a model from the weights of each feature, with zero weights pruned.

use super::model::{Crf, CrfMetadata};
use super::sparsity::SparsityPattern;
use super::templates::FeatureTemplates;
use crate::collections::{Ragged, Vocabulary};
use crate::tag::TaggerBase;

pub struct CrfBuilder<'a> {
    base: TaggerBase,
    keys: Vec<&'a [u8]>,
    labels: Ragged<u32>,
    weights: Vec<f32>,
}

impl<'a> CrfBuilder<'a> {
    pub fn new(base: TaggerBase) -> Self {
        Self { base, keys: Vec::new(), labels: Ragged::default(), weights: Vec::new() }
    }

    /// Adds the feature `key`, with a weight for each of `labels`. Zero weights are dropped, unless
    /// the feature has a weight for every label and more than a third of them are nonzero.
    pub fn push_feature(&mut self, key: &'a [u8], labels: &[u32], weights: &[f32]) {
        let label_count = self.base.labels.len();
        let nonzero_count = weights.iter().filter(|&&weight| weight != 0.0).count();
        let is_dense = labels.len() == label_count && 3 * nonzero_count > label_count;
        for (&label, &weight) in
            labels.iter().zip(weights).filter(|(_, weight)| is_dense || **weight != 0.0)
        {
            self.labels.values.push(label);
            self.weights.push(weight);
        }
        if nonzero_count > 0 {
            self.keys.push(key);
            self.labels.end_row();
        }
    }

    pub fn build(
        self,
        metadata: CrfMetadata,
        templates: Option<FeatureTemplates>,
        words: Vocabulary,
    ) -> Crf {
        let offsets: Vec<_> = self.labels.offsets.into_iter().map(|offset| offset as u32).collect();
        Crf {
            base: self.base,
            metadata,
            templates,
            features: Vocabulary::new(&self.keys),
            pattern: SparsityPattern { offsets: offsets.into(), labels: self.labels.values.into() },
            weights: self.weights.into(),
            words,
        }
    }
}
