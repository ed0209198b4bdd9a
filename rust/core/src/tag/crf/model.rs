//! The trained model: scoring of sentences, inspection of weights, and the file format.

use serde::{Deserialize, Serialize};

use super::features::{FeatureChunk, for_each_feature_chunk};
use super::options::CrfOptions;
use super::sparsity::SparsityPattern;
use super::templates::FeatureTemplates;
use crate::brown::Clusters;
use crate::collections::{Array, Vocabulary};
use crate::io::ModelArchive;
use crate::math::simd::{AlignedF32x16, dispatch, level};
use crate::math::top_k::select_top_k;
use crate::runtime::prefetch;
use crate::tag::{Lattice, SentenceBatch, Tagger, TaggerBase};
use crate::{Error, Job, Result};

const KIND: &str = "crf";
const CLUSTERS_PART: &str = "clusters";
const UNKNOWN_FEATURE: u32 = u32::MAX;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct CrfMetadata {
    /// `None` if the model takes precomputed features.
    pub templates: Option<Vec<String>>,
    /// `None` if the model was imported.
    #[serde(rename = "training")]
    pub options: Option<CrfOptions>,
    /// For L-BFGS, the initial loss and the loss after each iteration. For the perceptron, the
    /// token error rate of each epoch.
    pub history: Vec<f64>,
}

pub struct Crf {
    pub(super) base: TaggerBase,
    pub(super) metadata: CrfMetadata,
    pub(super) templates: Option<FeatureTemplates>,
    pub(super) features: Vocabulary,
    pub(super) pattern: SparsityPattern,
    pub(super) weights: Array<f32>,
    /// The words of the training data. Empty if there are no templates.
    pub(super) words: Vocabulary,
}

pub struct FeatureWeight {
    pub feature: String,
    pub label: u32,
    pub weight: f32,
}

impl Crf {
    /// Returns whether a token is a set of precomputed features, rather than a row of columns.
    pub fn takes_features(&self) -> bool {
        self.templates.is_none()
    }

    pub fn feature_count(&self) -> usize {
        self.features.word_count()
    }

    pub fn weight_count(&self) -> usize {
        self.weights.len()
    }

    /// Returns the `k` weights of largest magnitude for `label`, or with `None` for all labels.
    pub fn find_top_weights(&self, k: usize, label: Option<u32>) -> Vec<FeatureWeight> {
        let is_selected = |id: u32| {
            (id as usize) < self.base.labels.len() && label.is_none_or(|label| label == id)
        };
        let magnitudes: Vec<_> = self
            .weights
            .iter()
            .zip(self.pattern.labels.iter())
            .map(|(weight, &id)| if is_selected(id) { weight.abs() } else { 0.0 })
            .collect();
        let describe_weight = |index: u32| {
            let feature_id =
                self.pattern.offsets.partition_point(|&start| start <= index).saturating_sub(1);
            let key = self.features.word(feature_id as u32);
            FeatureWeight {
                feature: match &self.templates {
                    Some(templates) => templates.format_key(key),
                    None => String::from_utf8_lossy(key).into_owned(),
                },
                label: self.pattern.labels[index as usize],
                weight: self.weights[index as usize],
            }
        };
        select_top_k(&magnitudes, k).into_iter().map(describe_weight).collect()
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = self.base.to_archive(KIND, &self.metadata);
        if let Some(clusters) = self.templates.as_ref().and_then(FeatureTemplates::clusters) {
            archive.put_part(CLUSTERS_PART, &clusters.to_archive());
        }
        self.words.store(&mut archive);
        self.features.store_as("features", &mut archive);
        archive.put("offsets", &self.pattern.offsets);
        archive.put("labels", &self.pattern.labels);
        archive.put("weights", &self.weights);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let base = TaggerBase::from_archive(archive)?;
        let metadata = archive.options::<CrfMetadata>()?;
        let has_clusters = !archive.header.options["parts"][CLUSTERS_PART].is_null();
        let clusters = has_clusters
            .then(|| Clusters::from_archive(&archive.part(CLUSTERS_PART)?))
            .transpose()?;
        let templates = metadata
            .templates
            .clone()
            .map(|names| FeatureTemplates::new(names, clusters, base.layout.input_count()))
            .transpose()
            .map_err(Error::corrupt_model)?;
        let pattern =
            SparsityPattern { offsets: archive.get("offsets")?, labels: archive.get("labels")? };
        let weights = archive.get::<f32>("weights")?;
        if pattern.labels.len() != weights.len() {
            return Err(Error::corrupt_model("the weights and their labels differ in length"));
        }
        let features = Vocabulary::restore_as("features", archive)?;
        let words = Vocabulary::restore(archive)?;
        Ok(Self { base, metadata, templates, features, pattern, weights, words })
    }
}

impl Tagger for Crf {
    fn base(&self) -> &TaggerBase {
        &self.base
    }

    fn build_lattice(&self, batch: &SentenceBatch, job: &Job) -> Result<Lattice> {
        const PREFETCH_DISTANCE: usize = 16;
        let chain = &self.base.chain;
        let pattern = &self.pattern;
        if self.templates.is_some() {
            batch.check_column_count(self.base.layout.input_count())?;
        }
        let batch = batch.normalize_case(&self.base.preprocessor);
        let mut table =
            AlignedF32x16::as_floats(&chain.make_zero_row()).repeat(batch.token_count());
        let mut rows = table.chunks_exact_mut(chain.row_width());
        let mut ids = Vec::new();
        for_each_feature_chunk(self.templates.as_ref(), &batch, |chunk| {
            let FeatureChunk { text, keys, values, token_ends } = chunk;
            ids.clear();
            self.features.lookup(text, keys, UNKNOWN_FEATURE, &mut ids);
            for &id in &ids {
                prefetch(&pattern.offsets, if id == UNKNOWN_FEATURE { 0 } else { id as usize });
            }
            let mut index = 0;
            dispatch!(level(), _ => for (&end, row) in token_ends.iter().zip(&mut rows) {
                while index < end as usize {
                    let upcoming_id = ids.get(index + PREFETCH_DISTANCE).copied();
                    let upcoming = pattern.weight_range(upcoming_id.unwrap_or(UNKNOWN_FEATURE));
                    prefetch(&self.weights, upcoming.start);
                    prefetch(&self.weights, upcoming.end);
                    prefetch(&pattern.labels, upcoming.start);
                    let value = values.get(index).copied().unwrap_or(1.0);
                    let scores = &mut row[..chain.label_count];
                    pattern.add_scores(ids[index], value, &self.weights, scores);
                    index += 1;
                }
            });
            job.check_cancelled()
        })?;
        Ok(Lattice::new(chain.clone(), table.into(), None, batch.sentence_offsets.clone()))
    }

    fn is_known_word(&self, word: &[u8]) -> Option<bool> {
        self.templates.as_ref().map(|_| self.words.id(word).is_some())
    }
}
