//! The training procedure: encode the corpus, select the weights, optimize them, and prune zeros.

use std::sync::Arc;

use super::builder::CrfBuilder;
use super::examples::TrainingCorpus;
use super::model::{Crf, CrfMetadata};
use super::objective::CrfObjective;
use super::options::{CrfAlgorithm, CrfOptions};
use super::parameters::ParameterLayout;
use super::perceptron::train_perceptron;
use super::templates::FeatureTemplates;
use crate::collections::Vocabulary;
use crate::math::lbfgs;
use crate::preprocessor::Preprocessor;
use crate::runtime::allocator::release_free_memory;
use crate::tag::{Chain, ColumnLayout, SentenceBatches, TaggerBase};
use crate::{Job, Result};

/// Returns the diagonal preconditioner for L-BFGS. It is 0 for a frozen weight, whose curvature is
/// negative.
fn compute_preconditioner(curvatures: Vec<f32>, l2: f32) -> Vec<f32> {
    let invert = |curvature: f32| {
        if curvature < 0.0 { 0.0 } else { (curvature + (2.0 * l2).max(0.1)).recip() }
    };
    curvatures.into_iter().map(invert).collect()
}

impl Crf {
    /// Trains on `batches`. Without `templates`, the tokens' fields are precomputed features.
    /// `base_model` provides the initial weights, and must have the same templates.
    pub fn train(
        batches: SentenceBatches,
        layout: ColumnLayout,
        preprocessor: Preprocessor,
        templates: Option<FeatureTemplates>,
        base_model: Option<&Self>,
        options: CrfOptions,
        job: &Job,
    ) -> Result<Self> {
        let corpus = TrainingCorpus::read(
            batches,
            templates.as_ref(),
            layout.input_count(),
            &preprocessor,
            base_model,
            job,
        )?;
        let keys = corpus.features.into_words();
        let label_count = corpus.labels.len();
        let parameters = ParameterLayout::new(
            &corpus.batches,
            keys.len(),
            label_count,
            base_model,
            &options,
            job,
        )?;
        job.check_memory_budget(
            2 * corpus.byte_count + (lbfgs::BYTES_PER_WEIGHT + 12) * parameters.curvatures.len(),
            "training on these features",
        )?;
        let mut weights = parameters.initialize_weights(label_count, base_model);
        let ParameterLayout { pattern, feature_counts, curvatures } = parameters;
        let history = match options.algorithm {
            CrfAlgorithm::Perceptron => train_perceptron(
                &corpus.batches,
                label_count,
                &pattern,
                &mut weights,
                &options,
                job,
            )?,
            CrfAlgorithm::Lbfgs => {
                let preconditioner = compute_preconditioner(curvatures, options.l2);
                let mut objective =
                    CrfObjective::new(corpus.batches, label_count, &pattern, feature_counts, job)?;
                release_free_memory();
                let lbfgs_options = options.to_lbfgs_options();
                lbfgs::minimize_loss(
                    &mut weights,
                    &preconditioner,
                    &lbfgs_options,
                    0,
                    job,
                    |weights, gradient| objective.evaluate(weights, gradient, job),
                )?
            }
        };
        let (transitions, weights) = weights.split_at(label_count * label_count);
        let mut builder = CrfBuilder::new(TaggerBase {
            labels: corpus.labels,
            layout: corpus.named_layout.unwrap_or(layout),
            preprocessor,
            chain: Arc::new(Chain::from_transitions(label_count, transitions.into())),
        });
        for (feature, key) in (0..).zip(keys.rows()) {
            let range = pattern.weight_range(feature);
            builder.push_feature(key, &pattern.labels[range.clone()], &weights[range]);
        }
        let metadata = CrfMetadata {
            templates: templates.as_ref().map(|templates| templates.names().to_vec()),
            options: Some(options),
            history,
        };
        let words = Vocabulary::new(&corpus.words.words().collect::<Vec<_>>());
        Ok(builder.build(metadata, templates, words))
    }
}
