//! The training options of an aligner, which its model file stores.

use serde::{Deserialize, Serialize};

use super::smoothing::Smoothing;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelKind {
    Ibm1,
    Ibm2,
    FastAlign,
    Hmm,
    Ibm3,
    Ibm4,
    Ibm5,
}

impl ModelKind {
    /// Returns the sequence of models, ending with `self`, whose two directions are trained jointly,
    /// one sentence pair at a time. It is empty for a model that aligns words independently.
    pub(super) fn joint_stages(self) -> &'static [Self] {
        const STAGES: [ModelKind; 4] =
            [ModelKind::Hmm, ModelKind::Ibm3, ModelKind::Ibm4, ModelKind::Ibm5];
        &STAGES[..STAGES.iter().position(|&kind| kind == self).map_or(0, |index| index + 1)]
    }

    pub(super) fn has_fertility(self) -> bool {
        matches!(self, Self::Ibm3 | Self::Ibm4 | Self::Ibm5)
    }
}

/// One EM iteration. The model file stores it as a JSON array of three values.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "(ModelKind, f64, f64)", into = "(ModelKind, f64, f64)")]
pub struct IterationRecord {
    pub model: ModelKind,
    /// By direction: the mean log-likelihood of a generated word before the iteration.
    pub log_likelihoods: [f64; 2],
}

impl From<(ModelKind, f64, f64)> for IterationRecord {
    fn from((model, forward, reverse): (ModelKind, f64, f64)) -> Self {
        Self { model, log_likelihoods: [forward, reverse] }
    }
}

impl From<IterationRecord> for (ModelKind, f64, f64) {
    fn from(record: IterationRecord) -> Self {
        let [forward, reverse] = record.log_likelihoods;
        (record.model, forward, reverse)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AlignerOptions {
    pub model: ModelKind,
    pub iterations: usize,
    /// The iterations of Model 1, which initializes Model 2 and the HMM.
    pub initial_iterations: usize,
    pub smoothing: f64,
    pub null_probability: f32,
    pub tension: f32,
    /// A word pair is removed from the table if its expected count is lower in both directions.
    pub prune: f32,
    pub seed: u64,
    /// The number of word classes per language, in Models 4 and 5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub classes: Option<usize>,
    #[serde(default)]
    pub history: Vec<IterationRecord>,
}

impl AlignerOptions {
    pub(super) fn to_smoothing(&self) -> Smoothing {
        Smoothing {
            pseudocount: self.smoothing,
            is_variational: self.model == ModelKind::FastAlign && self.smoothing > 0.0,
        }
    }

    /// Returns the model of each iteration in which words are aligned independently.
    pub(super) fn list_independent_iterations(&self) -> Vec<ModelKind> {
        let initial = vec![ModelKind::Ibm1; self.initial_iterations];
        match self.model {
            ModelKind::Ibm1 | ModelKind::FastAlign => vec![self.model; self.iterations],
            ModelKind::Ibm2 => [initial, vec![ModelKind::Ibm2; self.iterations]].concat(),
            _ => initial,
        }
    }
}
