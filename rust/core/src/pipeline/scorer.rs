//! The models that give a record its label and score.

use std::sync::Arc;

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_128;

use super::ccnet::CcnetScorer;
use super::importance::DsirFeatures;
use super::normalize::Preset;
use crate::align::Aligner;
use crate::classify::{Classifier, argmax};
use crate::ngram::{Predictor, SentenceMarkers};
use crate::text::{Batch, Record};
use crate::{Job, Result};

/// The two numbers that a step stores in a record's row.
#[derive(Clone, Copy)]
pub struct StepResult {
    /// An index in the step's labels, or 0 if the step has none.
    pub label: f64,
    pub score: f64,
}

impl StepResult {
    pub(super) const MISSING: Self = Self { label: f64::NAN, score: f64::NAN };

    fn from_score(score: f64) -> Self {
        Self { label: 0.0, score }
    }
}

#[derive(Deserialize)]
pub struct ClassifierOptions {
    /// The index of the label whose probability is the score. `None` means the most probable.
    label: Option<usize>,
    /// With any preset, the model emulates the tool that defined its file format.
    preset: Option<Preset>,
}

type ScoreCallback = Box<dyn Fn(&[&str]) -> Result<Vec<StepResult>> + Send + Sync>;

pub enum Scorer {
    Classifier {
        model: Arc<dyn Classifier>,
        options: ClassifierOptions,
    },
    Perplexity(Arc<dyn Predictor>),
    Ccnet(CcnetScorer),
    /// The cross-entropy difference of Moore and Lewis (2010): the mean log probability of a token
    /// under `in_domain`, minus the lowest under the `general` models.
    Difference {
        in_domain: Arc<dyn Predictor>,
        general: Vec<Arc<dyn Predictor>>,
    },
    /// The log importance weight of DSIR, given that of each bucket.
    Importance {
        features: DsirFeatures,
        weights: Vec<f64>,
    },
    /// The lower of the scores of the two directions. It reads two texts per record.
    Alignment(Arc<Aligner>),
    /// A hash of `texts_per_record` texts, which replaces the label and the score.
    Fingerprint {
        texts_per_record: usize,
        lowercase: bool,
    },
    /// A model outside this crate.
    Callback(ScoreCallback),
}

/// Returns the mean log probability per token. Each line that is not blank is a sentence.
fn compute_mean_log_prob(model: &dyn Predictor, text: &str) -> Result<f64> {
    let mut log_prob = 0.0;
    let mut token_count = 0;
    for line in text.lines().filter(|line| !line.trim_ascii().is_empty()) {
        let total = model.score_text(line, SentenceMarkers { start: true, end: true })?;
        log_prob += total.log_prob;
        token_count += total.tokens;
    }
    Ok(log_prob / token_count as f64)
}

/// Returns a 104-bit hash of `texts` as two 52-bit integers. Texts that differ only in ASCII
/// whitespace have the same hash. `key` is scratch space.
fn compute_fingerprint(texts: &[&str], lowercase: bool, key: &mut Vec<u8>) -> StepResult {
    key.clear();
    for &text in texts {
        let lowercased = lowercase.then(|| text.to_lowercase());
        for word in lowercased.as_deref().unwrap_or(text).split_ascii_whitespace() {
            key.extend_from_slice(word.as_bytes());
            key.push(b' ');
        }
        key.push(b'\n');
    }
    let hash = xxh3_128(key);
    StepResult { label: (hash >> 76) as f64, score: (hash as u64 >> 12) as f64 }
}

/// `probabilities` is scratch space.
fn classify_text(
    model: &dyn Classifier,
    options: &ClassifierOptions,
    text: &str,
    probabilities: &mut Vec<f32>,
) -> Result<StepResult> {
    probabilities.resize(model.labels().len(), 0.0);
    match options.preset {
        None => model.predict(&Record::Text(text), probabilities),
        Some(Preset::Ccnet) => model.predict_as_original(&text.replace('\n', ""), probabilities),
        Some(Preset::Datatrove) => model.predict_as_original(text, probabilities),
    }?;
    let label = options.label.or_else(|| argmax(probabilities)).unwrap_or(0);
    let score = match options.preset {
        Some(Preset::Ccnet) => f64::from((probabilities[label] * 100.0).round_ties_even()) / 100.0,
        _ => probabilities[label].into(),
    };
    Ok(StepResult { label: label as f64, score })
}

/// `texts` alternate between sources and targets.
fn score_alignments(model: &Aligner, texts: &[&str], job: &Job) -> Result<Vec<StepResult>> {
    let mut batch = Batch::default();
    texts.iter().try_for_each(|text| batch.push_text(text))?;
    let scores = model.score_batch(&batch, job)?;
    let to_result = |[forward, reverse]: [f32; 2]| {
        let score = f64::from(forward.min(reverse));
        // A pair with an empty side has no score, which also excludes it from percentiles.
        StepResult::from_score(if score.is_finite() { score } else { f64::NAN })
    };
    Ok(scores.into_iter().map(to_result).collect())
}

impl Scorer {
    /// Returns a result for each record. `texts` has the step's inputs for each record in turn.
    pub(super) fn score_texts(&self, texts: &[&str], job: &Job) -> Result<Vec<StepResult>> {
        let map_texts = |score_text: &mut dyn FnMut(&str) -> Result<StepResult>| {
            texts.iter().map(|text| job.check_cancelled().and_then(|()| score_text(text))).collect()
        };
        match self {
            Self::Classifier { model, options } => {
                let mut probabilities = Vec::new();
                map_texts(&mut |text| classify_text(&**model, options, text, &mut probabilities))
            }
            Self::Perplexity(model) => map_texts(&mut |text| {
                Ok(StepResult::from_score((-compute_mean_log_prob(&**model, text)?).exp()))
            }),
            Self::Ccnet(scorer) => {
                let mut scratch = Box::default();
                map_texts(&mut |text| {
                    scorer.compute_perplexity(text, &mut scratch).map(StepResult::from_score)
                })
            }
            Self::Difference { in_domain, general } => map_texts(&mut |text| {
                let in_domain_log_prob = compute_mean_log_prob(&**in_domain, text)?;
                let mut general_log_prob = f64::NAN;
                for model in general {
                    general_log_prob = general_log_prob.min(compute_mean_log_prob(&**model, text)?);
                }
                Ok(StepResult::from_score(in_domain_log_prob - general_log_prob))
            }),
            Self::Importance { features, weights } => map_texts(&mut |text| {
                Ok(StepResult::from_score(features.sum_weights(text, weights)))
            }),
            Self::Alignment(model) => score_alignments(model, texts, job),
            &Self::Fingerprint { texts_per_record, lowercase } => {
                let mut key = Vec::new();
                let records = texts.chunks(texts_per_record);
                Ok(records.map(|texts| compute_fingerprint(texts, lowercase, &mut key)).collect())
            }
            Self::Callback(_) if texts.is_empty() => Ok(Vec::new()),
            Self::Callback(callback) => callback(texts),
        }
    }
}
