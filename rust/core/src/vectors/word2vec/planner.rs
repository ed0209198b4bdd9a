//! Builds a [`Plan`] for a block of the corpus: subsamples it, and draws window sizes and negative
//! samples. The random stream depends only on the seed, the epoch and the block's position.

use std::ops::Range;

use rand::Rng;

use super::huffman::HuffmanTree;
use super::options::{Architecture, Loss, TrainingOptions, Word2VecOptions};
use super::plan::{Partition, Plan, RowUsage, SgdStep, Window};
use super::weights::WeightLayout;
use crate::Result;
use crate::math::sampling::{AliasTable, SeededRng, create_rng};
use crate::math::simd::{dispatch, level};
use crate::vectors::corpus::{PackedCorpus, TokenBlock};

/// [`RowUsage`] has one bit for each partition.
pub const MAX_PARTITIONS: usize = u32::BITS as usize;

/// Chooses the context vectors that a prediction scores.
pub enum OutputLayer {
    NegativeSampling(AliasTable),
    HierarchicalSoftmax(HuffmanTree),
    Softmax,
}

impl OutputLayer {
    pub fn new(training: &TrainingOptions, word_counts: &[u64]) -> Self {
        let compute_noise_weight = |&count: &u64| {
            if count > 0 { (count as f64).powf(training.noise_exponent) } else { 0.0 }
        };
        match training.loss {
            Loss::Negative => Self::NegativeSampling(AliasTable::new(
                word_counts.iter().map(compute_noise_weight).collect(),
            )),
            Loss::Hierarchical => Self::HierarchicalSoftmax(HuffmanTree::new(word_counts)),
            Loss::Softmax => Self::Softmax,
        }
    }
}

pub struct Planner<'a> {
    pub corpus: &'a PackedCorpus,
    pub options: &'a Word2VecOptions,
    output_layer: OutputLayer,
    pub layout: WeightLayout,
    /// The number of corpus units in one plan.
    pub block_units: usize,
    /// The maximum number of words that a partition predicts in a round.
    max_partition_words: usize,
    max_batch_inputs: usize,
}

/// Memory that a thread reuses between plans.
pub struct PlannerBuffers {
    block: TokenBlock,
    /// Positions in `block.words`.
    windows: Vec<Window>,
    row_usages: Vec<RowUsage>,
}

impl<'a> Planner<'a> {
    pub fn new(
        corpus: &'a PackedCorpus,
        options: &'a Word2VecOptions,
        output_layer: OutputLayer,
    ) -> Self {
        let TrainingOptions { architecture, loss, dim, negative_count, partition_count, .. } =
            options.training;
        // With more partitions, two would share a bit and could write one row concurrently.
        assert!((1..=MAX_PARTITIONS).contains(&partition_count), "invalid partition count");
        let word_count = corpus.vocabulary.word_count();
        let (typical_outputs, max_outputs) = match output_layer {
            OutputLayer::NegativeSampling(_) => (negative_count + 1, negative_count + 1),
            OutputLayer::HierarchicalSoftmax(ref tree) => {
                let path_lengths = (0..word_count as u32).map(|word| tree.path(word).count());
                (16, path_lengths.fold(0, usize::max))
            }
            OutputLayer::Softmax => (word_count, word_count),
        };
        let input_count = if architecture == Architecture::Cbow { 1 } else { 2 * corpus.window };
        // Expensive steps get short rounds, so that Ctrl-C is prompt and copies are not stale.
        let max_partition_words =
            ((1 << 15) / (input_count * typical_outputs + corpus.window)).clamp(4, 256);
        let max_partition_rows = word_count.min(max_partition_words + 2 * corpus.window)
            + word_count.min(max_partition_words * max_outputs + 1);
        let max_copies = partition_count * max_partition_rows;
        let layout = WeightLayout { word_count, dim, partition_count, max_copies };
        let block_units = ((1 << 20) / (typical_outputs + 8 + corpus.window / max_partition_words))
            .clamp(1 << 8, 1 << 16);
        // Updates in one batch overshoot if they often hit the same rows, so the batch is limited
        // by the probability that two random tokens are the same word.
        let token_count = corpus.word_counts.iter().sum::<u64>() as f64;
        let collision_probability: f64 =
            corpus.word_counts.iter().map(|&count| (count as f64 / token_count).powi(2)).sum();
        let sample_count = if loss == Loss::Negative { negative_count as f64 } else { 0.0 };
        let collision_rate = collision_probability * (1.0 + sample_count * collision_probability);
        let max_batch_inputs = collision_rate.recip().max(1.0) as usize;
        Self {
            corpus,
            options,
            output_layer,
            layout,
            block_units,
            max_partition_words,
            max_batch_inputs,
        }
    }

    /// Returns the loss of one prediction by an untrained model, or slightly more.
    pub fn baseline_loss(&self) -> f64 {
        match self.output_layer {
            OutputLayer::NegativeSampling(_) => {
                (self.options.training.negative_count + 1) as f64 * std::f64::consts::LN_2
            }
            _ => (self.layout.word_count as f64).ln() + 1.0,
        }
    }

    pub fn create_buffers(&self) -> PlannerBuffers {
        let row_usages = vec![RowUsage::default(); 2 * self.layout.word_count];
        PlannerBuffers { block: TokenBlock::default(), windows: Vec::new(), row_usages }
    }

    /// Replaces `plan` with the plan for `units` of the corpus in `epoch`.
    pub fn plan_block(
        &self,
        epoch: usize,
        units: Range<usize>,
        buffers: &mut PlannerBuffers,
        plan: &mut Plan,
    ) -> Result<()> {
        let TrainingOptions { partition_count, epochs, learning_rate, min_learning_rate, .. } =
            self.options.training;
        let PlannerBuffers { block, windows, row_usages } = buffers;
        let mut rng = create_rng(self.options.context.seed, epoch, units.start);
        self.corpus.read_block(units.clone(), &mut rng, block)?;
        self.draw_windows(block, &mut rng, windows);
        plan.clear();
        plan.max_batch_inputs = self.max_batch_inputs;
        let round_count = windows.len().div_ceil(partition_count * self.max_partition_words);
        let total_partitions = partition_count * round_count;
        for index in 0..total_partitions {
            let unit = units.start as f64 + (units.len() * index) as f64 / total_partitions as f64;
            let progress = (epoch as f64 + unit / self.corpus.unit_count() as f64) / epochs as f64;
            let rate = learning_rate + (min_learning_rate - learning_rate) * progress * progress;
            let start = windows.len() * index / total_partitions;
            let end = windows.len() * (index + 1) / total_partitions;
            let first_step = plan.steps.len();
            let first_row = plan.rows.len();
            self.add_steps(&block.words, &windows[start..end], &mut rng, plan);
            plan.partitions.push(Partition {
                steps: first_step..plan.steps.len(),
                rows: first_row..plan.rows.len(),
                copies: 0..0,
                learning_rate: rate as f32,
            });
            if (index + 1) % partition_count == 0 {
                let first_partition = index + 1 - partition_count;
                dispatch!(level(), _ => plan.finish_round(first_partition, self.layout, row_usages));
            }
        }
        Ok(())
    }

    /// Replaces `windows` with a window for each center word of `block`.
    fn draw_windows(&self, block: &TokenBlock, rng: &mut SeededRng, windows: &mut Vec<Window>) {
        let max_radius = self.corpus.window;
        let is_dynamic = self.options.context.is_window_dynamic();
        windows.clear();
        for record in block.records() {
            windows.extend(record.centers.map(|center| {
                let reduction =
                    if is_dynamic { (rng.next_u32() as usize * max_radius) >> 32 } else { 0 };
                let radius = max_radius - reduction;
                Window {
                    start: record.tokens.start.max(center.saturating_sub(radius)) as u32,
                    center: center as u32,
                    end: record.tokens.end.min(center + radius + 1) as u32,
                }
            }));
        }
    }

    /// Appends the rows and steps of one partition, whose `windows` are positions in `words`.
    fn add_steps(&self, words: &[u32], windows: &[Window], rng: &mut SeededRng, plan: &mut Plan) {
        let Plan { steps, rows, path_signs, prediction_count, .. } = plan;
        let (Some(first), Some(last)) = (windows.first(), windows.last()) else { return };
        let first_context_row = self.layout.word_count as u32;
        let negative_count = self.options.training.negative_count as u32;
        let is_cbow = self.options.training.architecture == Architecture::Cbow;

        let (words_start, words_end) =
            windows.iter().fold((first.center, last.center), |(start, end), window| {
                (start.min(window.start), end.max(window.end))
            });
        let inputs_offset = rows.len() as u32;
        rows.extend_from_slice(&words[words_start as usize..words_end as usize]);

        let positives_offset = rows.len() as u32;
        if !matches!(self.output_layer, OutputLayer::HierarchicalSoftmax(_)) {
            let centers = &words[first.center as usize..=last.center as usize];
            rows.extend(centers.iter().map(|word| first_context_row + word));
        }

        let pool_start = rows.len() as u32;
        match &self.output_layer {
            // A partition cycles through a small pool of sample sets, which saves memory traffic.
            OutputLayer::NegativeSampling(noise) => {
                let windows_per_set = if is_cbow { 8 } else { 4 };
                let set_count = (windows.len() / windows_per_set).max(16).min(windows.len()) as u32;
                let samples = (0..set_count * negative_count).map(|_| noise.sample(rng.next_u64()));
                rows.extend(samples.map(|word| first_context_row + word));
            }
            OutputLayer::Softmax => rows.extend(first_context_row..2 * first_context_row),
            OutputLayer::HierarchicalSoftmax(_) => {}
        }
        let pool_end = rows.len() as u32;

        let mut set_start = pool_start;
        let to_row_index = |position: u32| position - words_start + inputs_offset;
        for window in windows.iter().filter(|window| window.end - window.start > 1) {
            let outputs = match &self.output_layer {
                OutputLayer::NegativeSampling(_) => {
                    let next_set = set_start + negative_count;
                    set_start = if next_set == pool_end { pool_start } else { next_set };
                    set_start..set_start + negative_count
                }
                OutputLayer::Softmax => pool_start..pool_end,
                OutputLayer::HierarchicalSoftmax(tree) => {
                    let path_start = rows.len();
                    path_signs.resize(path_start, 0);
                    for (node, sign) in tree.path(words[window.center as usize]) {
                        rows.push(first_context_row + node);
                        path_signs.push(sign);
                    }
                    path_start as u32..rows.len() as u32
                }
            };
            steps.push(SgdStep {
                window: Window {
                    start: to_row_index(window.start),
                    center: to_row_index(window.center),
                    end: to_row_index(window.end),
                },
                positive: window.center - first.center + positives_offset,
                outputs_start: outputs.start,
                outputs_end: outputs.end,
            });
            *prediction_count += if is_cbow { 1 } else { u64::from(window.end - window.start - 1) };
        }
    }
}
