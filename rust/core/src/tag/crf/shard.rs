//! The loss and gradient of one batch of training sentences.
//!
//! A shard is the transpose of a batch: it lists the tokens of each feature. A frequent feature is
//! dense. Its weights are a padded row that stays in registers while it is added to the scores of
//! its tokens, and its gradient is summed from their residuals in the same way. The other features
//! are sparse, and have one entry per occurrence and weight.

use fearless_simd::{f32x16, prelude::*};

use super::examples::ExampleBatch;
use super::sparsity::SparsityPattern;
use crate::math::simd::AlignedF32x16;
use crate::runtime::prefetch_slice;
use crate::tag::Chain;
use crate::tag::lattice::{ForwardBackward, LANES, dispatch_tiled};
use crate::{Error, Job, Result};

/// The dense row of a sparse feature.
pub const NO_DENSE_ROW: u32 = u32::MAX;
const PREFETCH_DISTANCE: usize = 12;

/// Feature occurrences with their values.
struct Occurrences<T> {
    entries: Vec<T>,
    /// Empty if all values are 1.
    values: Vec<f32>,
}

impl<T> Occurrences<T> {
    fn new(occurrences: impl Iterator<Item = (T, f32)>) -> Self {
        let (mut entries, mut values): (Vec<_>, Vec<_>) = occurrences.unzip();
        entries.shrink_to_fit();
        if values.iter().all(|value| value.to_bits() == 1f32.to_bits()) {
            values = Vec::new();
        }
        Self { entries, values }
    }

    #[inline(always)]
    fn value(&self, index: usize) -> f32 {
        self.values.get(index).copied().unwrap_or(1.0)
    }
}

/// The occurrences of one dense feature within an aligned range of 65,536 tokens.
#[derive(Clone, Copy)]
struct PostingList {
    dense_row: u32,
    /// The end of the list in [`Shard::postings`]. It starts at the end of the previous list.
    end: u32,
    /// The token index that the list's 16-bit entries are relative to.
    base_token: u32,
}

/// One occurrence of one weight of a sparse feature.
#[derive(Clone, Copy)]
struct SparseEntry {
    weight_index: u32,
    /// An index into the padded matrix of tokens by labels.
    score_index: u32,
}

/// The feature weights, in both representations.
#[derive(Clone, Copy)]
pub struct ShardWeights<'a> {
    /// A padded row per dense feature.
    pub dense: &'a [AlignedF32x16],
    /// All weights, in the order of the sparsity pattern.
    pub sparse: &'a [f32],
}

/// A shard's contribution to the loss and to the gradient.
#[derive(Default)]
pub struct PartialGradient {
    /// The sum of the log-partitions, minus the label scores of the gold paths.
    pub loss: f64,
    pub expected_transitions: Vec<f64>,
    /// A padded row per posting list.
    dense: Vec<AlignedF32x16>,
    /// A term per sparse entry.
    sparse: Vec<f32>,
}

pub struct Shard {
    sentence_offsets: Vec<usize>,
    gold_labels: Vec<u32>,
    /// Sorted by length, which makes the loops over them predictable.
    posting_lists: Vec<PostingList>,
    postings: Occurrences<u16>,
    sparse_entries: Occurrences<SparseEntry>,
}

impl Shard {
    /// Transposes `examples`. `dense_rows` maps each feature to its row or to [`NO_DENSE_ROW`], and
    /// `width` is the number of floats in a padded row.
    pub fn new(
        examples: ExampleBatch,
        pattern: &SparsityPattern,
        dense_rows: &[u32],
        width: usize,
    ) -> Result<Self> {
        if examples.gold_labels.len() * width > u32::MAX as usize {
            return Err(Error::invalid(
                "a sentence is too long to train on with this many tags; split it",
            ));
        }
        // The key of a dense occurrence has the row in its high half and the token in its low half.
        let mut dense = Vec::new();
        let mut sparse = Vec::new();
        for token in 0..examples.gold_labels.len() {
            for (feature, value) in examples.token_features(token) {
                let to_entry = |index: usize| {
                    let score_index = (token * width) as u32 + pattern.labels[index];
                    (SparseEntry { weight_index: index as u32, score_index }, value)
                };
                match dense_rows[feature as usize] {
                    NO_DENSE_ROW => sparse.extend(pattern.weight_range(feature).map(to_entry)),
                    row => dense.push((u64::from(row) << 32 | token as u64, value)),
                }
            }
        }
        dense.sort_unstable_by_key(|&(key, _)| key);
        sparse.sort_unstable_by_key(|(entry, _)| {
            u64::from(entry.weight_index) << 32 | u64::from(entry.score_index)
        });
        let mut lists: Vec<_> =
            dense.chunk_by(|(left, _), (right, _)| left >> 16 == right >> 16).collect();
        lists.sort_by_key(|list| list.len());
        let posting_lists = lists.iter().scan(0, |end, list| {
            let (key, _) = list[0];
            *end += list.len() as u32;
            Some(PostingList {
                dense_row: (key >> 32) as u32,
                end: *end,
                base_token: key as u32 & !0xffff,
            })
        });
        let postings = Occurrences::new(
            lists.iter().copied().flatten().map(|&(key, value)| (key as u16, value)),
        );
        Ok(Self {
            posting_lists: posting_lists.collect(),
            postings,
            sparse_entries: Occurrences::new(sparse.into_iter()),
            sentence_offsets: examples.sentence_offsets,
            gold_labels: examples.gold_labels,
        })
    }

    /// Adds the weights of each token's features to its row of `scores`.
    #[inline(always)]
    fn accumulate_scores<S: Simd, const TILE: usize>(
        &self,
        simd: S,
        block_count: usize,
        weights: ShardWeights,
        scores: &mut [AlignedF32x16],
    ) {
        let tile_count = block_count / TILE;
        let weight_tiles = weights.dense.as_chunks::<TILE>().0;
        let score_tiles = scores.as_chunks_mut::<TILE>().0;
        let mut start = 0;
        for (list_index, &PostingList { dense_row, end, base_token }) in
            self.posting_lists.iter().enumerate()
        {
            if let Some(upcoming) = self.posting_lists.get(list_index + PREFETCH_DISTANCE) {
                let first_tile = upcoming.dense_row as usize * tile_count;
                prefetch_slice(weight_tiles[first_tile..][..tile_count].as_flattened());
            }
            for tile in 0..tile_count {
                let weight_tile = weight_tiles[dense_row as usize * tile_count + tile];
                for (index, &offset) in (start..).zip(&self.postings.entries[start..end as usize]) {
                    let value = self.postings.value(index);
                    let token = base_token as usize + usize::from(offset);
                    for (scores, weights) in
                        score_tiles[token * tile_count + tile].iter_mut().zip(&weight_tile)
                    {
                        scores.store(weights.load(simd).mul_add(value, scores.load(simd)));
                    }
                }
            }
            start = end as usize;
        }
        let scores = AlignedF32x16::as_floats_mut(scores);
        for (index, entry) in self.sparse_entries.entries.iter().enumerate() {
            scores[entry.score_index as usize] +=
                self.sparse_entries.value(index) * weights.sparse[entry.weight_index as usize];
        }
    }

    /// Sets the loss and the expected transitions of `output`. Replaces `scores` with the
    /// residuals: each label's marginal probability, minus 1 for the gold label.
    fn compute_loss(
        &self,
        chain: &Chain,
        scores: &mut [AlignedF32x16],
        output: &mut PartialGradient,
        job: &Job,
    ) -> Result<()> {
        let mut forward_backward = ForwardBackward::with_transition_counts(chain);
        let width = chain.row_width();
        let gold_indices = || {
            self.gold_labels
                .iter()
                .enumerate()
                .map(|(token, &label)| token * width + label as usize)
        };
        output.loss = -gold_indices()
            .map(|index| f64::from(AlignedF32x16::as_floats(scores)[index]))
            .sum::<f64>();
        for &[start, end] in self.sentence_offsets.array_windows() {
            let rows = &mut scores[start * chain.block_count..end * chain.block_count];
            let (log_partition, marginals) = forward_backward.run(chain, rows, job)?;
            output.loss += if log_partition.is_finite() { log_partition } else { f64::INFINITY };
            rows.copy_from_slice(marginals);
        }
        gold_indices().for_each(|index| AlignedF32x16::as_floats_mut(scores)[index] -= 1.0);
        output.expected_transitions = forward_backward.into_transition_counts(chain);
        Ok(())
    }

    /// Sets the gradient of the feature weights in `output`.
    #[inline(always)]
    fn backpropagate<S: Simd, const TILE: usize>(
        &self,
        simd: S,
        block_count: usize,
        residuals: &[AlignedF32x16],
        output: &mut PartialGradient,
    ) {
        let tile_count = block_count / TILE;
        let residual_tiles = residuals.as_chunks::<TILE>().0;
        output.dense.resize(self.posting_lists.len() * block_count, AlignedF32x16([0.0; LANES]));
        let mut start = 0;
        for (&PostingList { end, base_token, .. }, row) in
            self.posting_lists.iter().zip(output.dense.chunks_exact_mut(block_count))
        {
            for (tile, gradient_tile) in row.as_chunks_mut::<TILE>().0.iter_mut().enumerate() {
                let mut sums = [f32x16::splat(simd, 0.0); TILE];
                for (index, &offset) in (start..).zip(&self.postings.entries[start..end as usize]) {
                    let value = self.postings.value(index);
                    let token = base_token as usize + usize::from(offset);
                    let residuals = &residual_tiles[token * tile_count + tile];
                    for block in 0..TILE {
                        sums[block] = residuals[block].load(simd).mul_add(value, sums[block]);
                    }
                }
                for block in 0..TILE {
                    gradient_tile[block].store(sums[block]);
                }
            }
            start = end as usize;
        }
        let residuals = AlignedF32x16::as_floats(residuals);
        let entries = self.sparse_entries.entries.iter().enumerate();
        output.sparse.clear();
        output.sparse.extend(entries.map(|(index, entry)| {
            self.sparse_entries.value(index) * residuals[entry.score_index as usize]
        }));
    }

    /// Overwrites `output` with this shard's contribution. `scores` is a reusable buffer.
    pub fn compute_gradient(
        &self,
        chain: &Chain,
        weights: ShardWeights,
        scores: &mut Vec<AlignedF32x16>,
        output: &mut PartialGradient,
        job: &Job,
    ) -> Result<()> {
        let zero_row = chain.make_zero_row();
        scores.resize(self.gold_labels.len() * chain.block_count, zero_row[0]);
        dispatch_tiled!(chain.block_count, |simd, TILE, block_count| {
            for row in scores.chunks_exact_mut(block_count) {
                row.copy_from_slice(&zero_row[..block_count]);
            }
            self.accumulate_scores::<_, TILE>(simd, block_count, weights, scores);
        });
        self.compute_loss(chain, scores, output, job)?;
        dispatch_tiled!(chain.block_count, |simd, TILE, block_count| {
            self.backpropagate::<_, TILE>(simd, block_count, scores, output);
        });
        Ok(())
    }

    /// Adds this shard's `partial` to the total gradient, whose parts have the layouts of
    /// [`ShardWeights`].
    #[inline(always)]
    pub fn add_gradient<S: Simd>(
        &self,
        simd: S,
        block_count: usize,
        partial: &PartialGradient,
        dense_gradient: &mut [AlignedF32x16],
        sparse_gradient: &mut [f32],
    ) {
        for (list_index, terms) in partial.dense.chunks_exact(block_count).enumerate() {
            if let Some(upcoming) = self.posting_lists.get(list_index + PREFETCH_DISTANCE) {
                let offset = upcoming.dense_row as usize * block_count;
                prefetch_slice(&dense_gradient[offset..][..block_count]);
            }
            let offset = self.posting_lists[list_index].dense_row as usize * block_count;
            for (sums, terms) in dense_gradient[offset..].iter_mut().zip(terms) {
                sums.store(sums.load(simd) + terms.load(simd));
            }
        }
        for (entry, term) in self.sparse_entries.entries.iter().zip(&partial.sparse) {
            sparse_gradient[entry.weight_index as usize] += term;
        }
    }
}
