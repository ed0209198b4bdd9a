//! Sampling over dense rows of counts, eight topics per instruction.
//!
//! One token's draw is a long chain of dependent instructions. So a cell is split into *streams*,
//! far enough apart to be in different documents, and one token of each is drawn at a time. The
//! inverse topic totals are refreshed every few steps, which is a smaller error than the delay
//! between cells.

use fearless_simd::{f32x8, i32x8, prelude::*};

use super::categorical::{LanePrefixSums, draw_uniforms};
use super::count_table::CountTable;
use super::grid::{Token, TokenOrder};
use super::kernel::{CellState, SamplingKernel};
use crate::Job;
use crate::collections::{Ragged, SparseView};
use crate::math::sampling::SeededRng;
use crate::math::simd::{AlignedF32x8, dispatch, level};
use crate::runtime::prefetch;
use crate::topics::topic_rows::{LANES, count_blocks};

/// The number of streams that are drawn together.
const BATCH_STREAMS: usize = 4;
/// Two batches alternate, so that the stores of one complete while the other computes.
const STREAM_COUNT: usize = 2 * BATCH_STREAMS;
/// The number of batches between refreshes of the inverse totals.
const REFRESH_INTERVAL: usize = 8;
const PREFETCH_DISTANCE: usize = 2;

pub struct DenseCounts {
    /// Padded rows of `i32`. The element type only provides the alignment.
    blocks: Vec<AlignedF32x8>,
    blocks_per_row: usize,
}

impl CountTable for DenseCounts {
    fn new(row_totals: &[u32], topic_count: usize) -> Self {
        let blocks_per_row = count_blocks(topic_count);
        Self { blocks: AlignedF32x8::zeroed_vec(row_totals.len() * blocks_per_row), blocks_per_row }
    }

    fn increment(&mut self, row: u32, topic: u32) {
        let counts: &mut [i32] = bytemuck::cast_slice_mut(&mut self.blocks);
        counts[row as usize * self.blocks_per_row * LANES + topic as usize] += 1;
    }

    fn for_each_nonzero(&self, mut visit: impl FnMut(usize, usize, u32)) {
        dispatch!(level(), simd => for (row, blocks) in self.blocks.chunks(self.blocks_per_row).enumerate() {
            let blocks: &[[i32; LANES]] = bytemuck::cast_slice(blocks);
            // Each chunk of 64 topics has one bit mask.
            for (chunk_index, chunk) in blocks.chunks(8).enumerate() {
                let mut nonzero_mask = 0;
                for (index, block) in chunk.iter().enumerate() {
                    let is_nonzero = i32x8::load_array_ref(simd, block).simd_gt(0);
                    nonzero_mask |= is_nonzero.to_bitmask() << (LANES * index);
                }
                while nonzero_mask != 0 {
                    let offset = nonzero_mask.trailing_zeros() as usize;
                    visit(row, 64 * chunk_index + offset, chunk.as_flattened()[offset] as u32);
                    nonzero_mask &= nonzero_mask - 1;
                }
            }
        });
    }
}

/// `BLOCKS` is the number of blocks in a row, or 0 if that is known only at run time.
struct DenseSampler<'a, S, const BLOCKS: usize> {
    simd: S,
    tokens: &'a mut [Token],
    owner_counts: &'a mut [i32],
    word_counts: &'a mut [i32],
    topic_totals: &'a mut [i32],
    alpha: &'a [AlignedF32x8],
    beta: f32,
    beta_sum: f32,
    last_topic: usize,
    rng: SeededRng,
    /// 1 / (total + `beta_sum`) for each topic, and 0 in the padding.
    inverse_totals: &'a mut [AlignedF32x8],
    /// For each block, the running sums of each token that is being drawn.
    running_sums: &'a mut [AlignedF32x8],
}

impl<'a, S: Simd, const BLOCKS: usize> DenseSampler<'a, S, BLOCKS> {
    #[inline(always)]
    fn new(simd: S, cell: CellState<'a, DenseCounts>, scratch: &'a mut Vec<AlignedF32x8>) -> Self {
        let CellState { tokens, owner_counts, word_counts, topic_totals, priors, rng } = cell;
        let block_count = if BLOCKS == 0 { word_counts.blocks_per_row } else { BLOCKS };
        *scratch = AlignedF32x8::zeroed_vec((1 + BATCH_STREAMS) * block_count);
        let (inverse_totals, running_sums) = scratch.split_at_mut(block_count);
        Self {
            simd,
            tokens,
            owner_counts: bytemuck::cast_slice_mut(&mut owner_counts.blocks),
            word_counts: bytemuck::cast_slice_mut(&mut word_counts.blocks),
            topic_totals: &mut topic_totals[..LANES * block_count],
            alpha: &priors.padded_alpha[..block_count],
            beta: priors.beta,
            beta_sum: priors.beta_sum(),
            last_topic: priors.topic_count - 1,
            rng,
            inverse_totals,
            running_sums,
        }
    }

    #[inline(always)]
    fn row_offset(&self, row: u32) -> usize {
        row as usize * LANES * self.alpha.len()
    }

    #[inline(always)]
    fn add_to_counts(&mut self, token: Token, delta: i32) {
        self.owner_counts[self.row_offset(token.owner) + token.topic as usize] += delta;
        self.word_counts[self.row_offset(token.word) + token.topic as usize] += delta;
        self.topic_totals[token.topic as usize] += delta;
    }

    #[inline(always)]
    fn refresh_inverse_totals(&mut self) {
        let simd = self.simd;
        let (total_blocks, _) = self.topic_totals.as_chunks();
        for (inverses, (totals, alpha)) in
            self.inverse_totals.iter_mut().zip(total_blocks.iter().zip(self.alpha))
        {
            let totals: f32x8<S> = i32x8::load_array_ref(simd, totals).to_float();
            let is_topic = alpha.load(simd).simd_gt(0.0);
            inverses
                .store(is_topic.select((totals + self.beta_sum).recip(), f32x8::splat(simd, 0.0)));
        }
    }

    /// Fills `running_sums` with the topic weights of `tokens`, which must not be in the counts.
    /// Returns the total of each lane.
    #[inline(always)]
    fn sum_topic_weights<const N: usize>(&mut self, tokens: &[Token; N]) -> [f32x8<S>; N] {
        let simd = self.simd;
        let block_count = self.alpha.len();
        let (owner_blocks, _) = self.owner_counts.as_chunks();
        let (word_blocks, _) = self.word_counts.as_chunks();
        let mut owner_rows: [&[[i32; LANES]]; N] = [&[]; N];
        let mut word_rows: [&[[i32; LANES]]; N] = [&[]; N];
        for (draw, token) in tokens.iter().enumerate() {
            owner_rows[draw] = &owner_blocks[token.owner as usize * block_count..][..block_count];
            word_rows[draw] = &word_blocks[token.word as usize * block_count..][..block_count];
        }
        let running_sums = &mut self.running_sums.as_chunks_mut::<N>().0[..block_count];
        let inverse_totals = &self.inverse_totals[..block_count];
        let mut sums = [f32x8::splat(simd, 0.0); N];
        for block in 0..block_count {
            let alpha = self.alpha[block].load(simd);
            let inverses = inverse_totals[block].load(simd);
            let smoothing = inverses * self.beta;
            for draw in 0..N {
                let owner: f32x8<S> =
                    i32x8::load_array_ref(simd, &owner_rows[draw][block]).to_float();
                let word: f32x8<S> =
                    i32x8::load_array_ref(simd, &word_rows[draw][block]).to_float();
                sums[draw] = (owner + alpha).mul_add(word.mul_add(inverses, smoothing), sums[draw]);
                running_sums[block][draw].store(sums[draw]);
            }
        }
        sums
    }

    /// Draws topics for the tokens at `indices`, which must not be in the counts, and adds them.
    #[inline(always)]
    fn draw_topics<const N: usize>(&mut self, indices: [usize; N]) {
        let mut tokens = [self.tokens[indices[0]]; N];
        for draw in 1..N {
            tokens[draw] = self.tokens[indices[draw]];
        }
        let prefix_sums = LanePrefixSums::new(self.sum_topic_weights(&tokens));
        let mut targets = draw_uniforms(&mut self.rng);
        for (draw, target) in targets.iter_mut().enumerate() {
            *target *= prefix_sums.total(draw);
        }
        let running_sums = &self.running_sums.as_chunks().0[..self.alpha.len()];
        let topics = prefix_sums.find_indices(self.simd, running_sums, targets);
        for draw in 0..N {
            let topic = topics[draw].min(self.last_topic) as u32;
            self.tokens[indices[draw]].topic = topic;
            self.add_to_counts(Token { topic, ..tokens[draw] }, 1);
        }
    }

    /// Resamples the first `STREAM_COUNT * stream_length` tokens.
    #[inline(always)]
    fn sample_streams(&mut self, stream_length: usize) {
        if stream_length == 0 {
            return;
        }
        for stream in 0..STREAM_COUNT {
            self.add_to_counts(self.tokens[stream * stream_length], -1);
        }
        for batch in 0..2 * stream_length {
            if batch % REFRESH_INTERVAL == 0 {
                self.refresh_inverse_totals();
            }
            let position = batch / 2;
            let first_stream = batch % 2 * BATCH_STREAMS;
            let indices: [usize; BATCH_STREAMS] =
                std::array::from_fn(|stream| (first_stream + stream) * stream_length + position);
            self.draw_topics(indices);
            for index in indices.into_iter().filter(|_| position + 1 < stream_length) {
                self.add_to_counts(self.tokens[index + 1], -1);
                if let Some(upcoming) = self.tokens.get(index + 1 + PREFETCH_DISTANCE) {
                    for cache_line in 0..=self.alpha.len() / 2 {
                        prefetch(
                            self.word_counts,
                            self.row_offset(upcoming.word) + 2 * LANES * cache_line,
                        );
                    }
                }
            }
        }
    }
}

pub struct DenseKernel {
    /// Whether to draw one token at a time, with no stale counts.
    pub is_exact: bool,
}

impl DenseKernel {
    fn sample_with_blocks<const BLOCKS: usize>(&self, cell: CellState<DenseCounts>) {
        let token_count = cell.tokens.len();
        let stream_length = if self.is_exact { 0 } else { token_count / STREAM_COUNT };
        let mut scratch = Vec::new();
        dispatch!(level(), simd => {
            let mut sampler = DenseSampler::<_, BLOCKS>::new(simd, cell, &mut scratch);
            sampler.sample_streams(stream_length);
            for index in STREAM_COUNT * stream_length..token_count {
                sampler.add_to_counts(sampler.tokens[index], -1);
                sampler.refresh_inverse_totals();
                sampler.draw_topics([index]);
            }
        });
    }
}

impl SamplingKernel for DenseKernel {
    type Table = DenseCounts;
    const TOKEN_ORDER: TokenOrder = TokenOrder::ByDocument;

    fn sample_cell(&self, cell: CellState<DenseCounts>) {
        // Loops over a few blocks are much faster when they are unrolled.
        match cell.word_counts.blocks_per_row {
            1 => self.sample_with_blocks::<1>(cell),
            2 => self.sample_with_blocks::<2>(cell),
            3 => self.sample_with_blocks::<3>(cell),
            4 => self.sample_with_blocks::<4>(cell),
            _ => self.sample_with_blocks::<0>(cell),
        }
    }
}

/// Draws each token's author and topic jointly. A token can move between authors, so the corpus
/// must be a single cell, in which the row of an author is the author's id.
pub struct CoauthorKernel<'a> {
    pub authors: &'a Ragged<u32>,
    pub counts: SparseView<'a>,
    pub job: &'a Job,
}

impl CoauthorKernel<'_> {
    #[inline(always)]
    fn sample_documents<S: Simd>(&self, mut sampler: DenseSampler<S, 0>) {
        let mut author_totals = vec![0; sampler.owner_counts.len() / sampler.row_offset(1)];
        sampler.tokens.iter().for_each(|token| author_totals[token.owner as usize] += 1);
        let alpha_sum: f32 = AlignedF32x8::as_floats(sampler.alpha).iter().sum();
        let mut cumulative_weights = Vec::new();
        let mut end = 0;
        // A cancelled sweep ends early without an error, and the caller's next check reports it.
        let documents =
            self.authors.rows().enumerate().take_while(|_| self.job.check_cancelled().is_ok());
        for (row, authors) in documents {
            let (_, word_counts) = self.counts.row(row);
            let start = end;
            end += word_counts.iter().map(|&count| count as usize).sum::<usize>();
            for index in start..end {
                let token = sampler.tokens[index];
                sampler.add_to_counts(token, -1);
                sampler.refresh_inverse_totals();
                if authors.len() > 1 {
                    author_totals[token.owner as usize] -= 1;
                    cumulative_weights.clear();
                    let mut total_weight = 0.0;
                    for &owner in authors {
                        let [lane_totals] = sampler.sum_topic_weights(&[Token { owner, ..token }]);
                        let normalizer = author_totals[owner as usize] as f32 + alpha_sum;
                        total_weight += lane_totals.reduce_sum() / normalizer;
                        cumulative_weights.push(total_weight);
                    }
                    let [uniform] = draw_uniforms(&mut sampler.rng);
                    let target = uniform * total_weight;
                    let boundaries = &cumulative_weights[..authors.len() - 1];
                    let owner = authors[boundaries.partition_point(|&weight| weight <= target)];
                    sampler.tokens[index].owner = owner;
                    author_totals[owner as usize] += 1;
                }
                sampler.draw_topics([index]);
            }
        }
    }
}

impl SamplingKernel for CoauthorKernel<'_> {
    type Table = DenseCounts;
    const TOKEN_ORDER: TokenOrder = TokenOrder::ByDocument;

    fn sample_cell(&self, cell: CellState<DenseCounts>) {
        dispatch!(level(), simd => self.sample_documents(DenseSampler::new(simd, cell, &mut Vec::new())));
    }
}
