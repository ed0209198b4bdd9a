//! Sampling for many topics, a word at a time, over lists of each row's nonzero counts.
//!
//! For the current word, a *factor* (count + beta) / (total + words * beta) is kept for every topic.
//! A topic's weight is its factor times the owner's count, plus its factor times alpha (Yu, Hsieh,
//! Yun, Vishwanathan and Dhillon 2015). The first term is summed over the owner's list. The sum of
//! the second term is maintained incrementally, and is searched only when a draw falls in it.

use fearless_simd::{f32x8, i32x8, prelude::*, u32x8};

use super::categorical::{LanePrefixSums, draw_uniforms};
use super::count_table::CountTable;
use super::grid::{Token, TokenOrder};
use super::kernel::{CellState, SamplingKernel};
use super::priors::Priors;
use crate::math::sampling::SeededRng;
use crate::math::simd::{AlignedF32x8, dispatch, level};
use crate::runtime::prefetch;
use crate::topics::topic_rows::{LANES, MAX_TOPICS};

/// The length of the array of factors. An index modulo this power of two needs no bounds check.
const TOPIC_CAPACITY: usize = (MAX_TOPICS + 1).next_power_of_two();
/// The topic of an unused slot in a list.
const NO_TOPIC: u32 = TOPIC_CAPACITY as u32 - 1;
const NO_SLOT: usize = usize::MAX;
const PREFETCH_DISTANCE: usize = 4;

/// Eight slots of a list, in one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct SlotBlock {
    topics: [u32; LANES],
    counts: [i32; LANES],
}

const EMPTY_BLOCK: SlotBlock = SlotBlock { topics: [NO_TOPIC; LANES], counts: [0; LANES] };

#[derive(Clone, Copy)]
struct ListHeader {
    first_block: u32,
    /// The number of slots in use.
    length: u32,
}

/// An unordered list of (topic, count) for each row. A list keeps a count that has fallen to 0 until
/// a new topic reuses its slot.
pub struct SparseCounts {
    blocks: Vec<SlotBlock>,
    headers: Vec<ListHeader>,
}

impl SparseCounts {
    #[inline(always)]
    fn row_mut(&mut self, row: u32) -> &mut [SlotBlock] {
        let ListHeader { first_block, length } = self.headers[row as usize];
        &mut self.blocks[first_block as usize..][..(length as usize).div_ceil(LANES)]
    }

    /// Iterates over the topics and counts of `row`.
    #[inline(always)]
    fn entries(&self, row: usize) -> impl Iterator<Item = (usize, i32)> {
        let ListHeader { first_block, length } = self.headers[row];
        let blocks = &self.blocks[first_block as usize..];
        (0..length as usize).map(move |slot| {
            let block = &blocks[slot / LANES];
            (block.topics[slot % LANES] as usize, block.counts[slot % LANES])
        })
    }

    #[inline(always)]
    fn set_slot(&mut self, row: u32, slot: usize, topic: u32, count: i32) {
        let block =
            &mut self.blocks[self.headers[row as usize].first_block as usize + slot / LANES];
        block.topics[slot % LANES] = topic;
        block.counts[slot % LANES] = count;
    }

    #[inline(always)]
    fn push_entry(&mut self, row: u32, topic: u32, count: i32) {
        self.set_slot(row, self.headers[row as usize].length as usize, topic, count);
        self.headers[row as usize].length += 1;
    }

    /// Adds 1 to the count of `topic`. A new topic reuses the first slot whose count is 0. If a later
    /// block has such a slot too, the last entry moves there, which shortens the list.
    #[inline(always)]
    fn increment_simd<S: Simd>(&mut self, simd: S, row: u32, topic: u32) {
        let length = self.headers[row as usize].length as usize;
        let (mut first_free, mut second_free) = (NO_SLOT, NO_SLOT);
        for (index, block) in self.row_mut(row).iter_mut().enumerate().rev() {
            let match_mask = u32x8::load_array_ref(simd, &block.topics).simd_eq(topic).to_bitmask();
            if match_mask != 0 {
                block.counts[match_mask.trailing_zeros() as usize % LANES] += 1;
                return;
            }
            let zero_mask = i32x8::load_array_ref(simd, &block.counts).simd_eq(0).to_bitmask();
            let slot = LANES * index + zero_mask.trailing_zeros() as usize;
            (first_free, second_free) = if zero_mask != 0 && slot < length {
                (slot, first_free)
            } else {
                (first_free, second_free)
            };
        }
        if first_free == NO_SLOT {
            return self.push_entry(row, topic, 1);
        }
        self.set_slot(row, first_free, topic, 1);
        if second_free != NO_SLOT {
            let last_slot = length - 1;
            let block = self.row_mut(row)[last_slot / LANES];
            self.set_slot(
                row,
                second_free,
                block.topics[last_slot % LANES],
                block.counts[last_slot % LANES],
            );
            self.set_slot(row, last_slot, NO_TOPIC, 0);
            self.headers[row as usize].length -= 1;
        }
    }
}

impl CountTable for SparseCounts {
    fn new(row_totals: &[u32], topic_count: usize) -> Self {
        let mut block_count = 0;
        let allocate_list = |&total: &u32| {
            let first_block = block_count;
            block_count += total.min(topic_count as u32).div_ceil(LANES as u32);
            ListHeader { first_block, length: 0 }
        };
        let headers = row_totals.iter().map(allocate_list).collect();
        Self { headers, blocks: vec![EMPTY_BLOCK; block_count as usize] }
    }

    fn increment(&mut self, row: u32, topic: u32) {
        dispatch!(level(), simd => self.increment_simd(simd, row, topic));
    }

    fn for_each_nonzero(&self, mut visit: impl FnMut(usize, usize, u32)) {
        for row in 0..self.headers.len() {
            for (topic, count) in self.entries(row).filter(|&(_, count)| count > 0) {
                visit(row, topic, count as u32);
            }
        }
    }
}

/// The dense counts and factors of the word that is being sampled.
struct WordSampler<'a> {
    priors: &'a Priors,
    /// Padded to whole tiles of 8 x 8 topics.
    alpha: Vec<AlignedF32x8>,
    topic_totals: &'a mut [i32],
    inverse_totals: Vec<f32>,
    counts: Vec<i32>,
    /// Every topic whose count is positive. It may also have other topics, and duplicates.
    active_topics: Vec<u32>,
    factors: Box<[f32; TOPIC_CAPACITY]>,
    /// The sum of the factors times alpha.
    prior_mass: f64,
}

impl<'a> WordSampler<'a> {
    /// Starts with no word loaded, so every count is 0.
    #[inline(always)]
    fn new(priors: &'a Priors, topic_totals: &'a mut [i32]) -> Self {
        let mut alpha = priors.padded_alpha.clone();
        alpha.resize(alpha.len().next_multiple_of(LANES), AlignedF32x8::default());
        let mut sampler = Self {
            priors,
            alpha,
            topic_totals,
            inverse_totals: vec![0.0; priors.topic_count],
            counts: vec![0; priors.topic_count],
            active_topics: Vec::new(),
            factors: bytemuck::zeroed_box(),
            prior_mass: 0.0,
        };
        (0..priors.topic_count).for_each(|topic| sampler.add_to_counts(topic, 0));
        sampler
    }

    #[inline(always)]
    fn set_count(&mut self, topic: usize, count: i32) {
        let factor = (count as f32 + self.priors.beta) * self.inverse_totals[topic];
        let previous = std::mem::replace(&mut self.factors[topic % TOPIC_CAPACITY], factor);
        let alpha = AlignedF32x8::as_floats(&self.alpha)[topic];
        self.prior_mass += f64::from(alpha) * (f64::from(factor) - f64::from(previous));
        self.counts[topic] = count;
    }

    #[inline(always)]
    fn add_to_counts(&mut self, topic: usize, delta: i32) {
        self.topic_totals[topic] += delta;
        self.inverse_totals[topic] =
            (self.topic_totals[topic] as f32 + self.priors.beta_sum()).recip();
        self.set_count(topic, self.counts[topic] + delta);
    }

    /// Moves the counts of `word` out of its list.
    #[inline(always)]
    fn load_word(&mut self, word_counts: &mut SparseCounts, word: u32) {
        for (topic, count) in word_counts.entries(word as usize) {
            self.active_topics.push(topic as u32);
            self.set_count(topic, count);
        }
        word_counts.headers[word as usize].length = 0;
    }

    /// Moves the counts back to the list of `word`.
    #[inline(always)]
    fn store_word(&mut self, word_counts: &mut SparseCounts, word: u32) {
        while let Some(topic) = self.active_topics.pop() {
            if self.counts[topic as usize] > 0 {
                word_counts.push_entry(word, topic, self.counts[topic as usize]);
                self.set_count(topic as usize, 0);
            }
        }
    }

    /// Draws a topic in proportion to its factor times alpha. `column_uniform` selects a lane of a
    /// tile, and `block_uniform` selects one of that lane's eight topics.
    #[inline(always)]
    fn draw_from_prior<S: Simd>(
        &self,
        simd: S,
        running_sums: &mut [AlignedF32x8],
        [column_uniform, block_uniform]: [f32; 2],
    ) -> u32 {
        let (factor_blocks, _) = self.factors.as_chunks::<LANES>();
        let (factor_tiles, _) = factor_blocks.as_chunks::<LANES>();
        let (alpha_tiles, _) = self.alpha.as_chunks::<LANES>();
        let mut sums = f32x8::splat(simd, 0.0);
        for ((alpha, factors), running_sum) in
            alpha_tiles.iter().zip(factor_tiles).zip(&mut *running_sums)
        {
            let mut tile_sums = f32x8::splat(simd, 0.0);
            for block in 0..LANES {
                let factors = f32x8::load_array_ref(simd, &factors[block]);
                tile_sums = alpha[block].load(simd).mul_add(factors, tile_sums);
            }
            sums += tile_sums;
            running_sum.store(sums);
        }
        let prefix_sums = LanePrefixSums::new([sums]);
        let (running_sums, _) = running_sums[..alpha_tiles.len()].as_chunks();
        let [column] =
            prefix_sums.find_indices(simd, running_sums, [column_uniform * prefix_sums.total(0)]);
        let (tile, lane) = (column / LANES, column % LANES);
        let weights = f32x8::from_fn(simd, |block| {
            alpha_tiles[tile][block].0[lane] * factor_tiles[tile][block][lane]
        });
        let prefix_sums = LanePrefixSums::new([weights]);
        let target = block_uniform * prefix_sums.total(0);
        let [block] = prefix_sums.find_indices(simd, &[[AlignedF32x8::default()]], [target]);
        ((tile * LANES + block) * LANES + lane).min(self.priors.topic_count - 1) as u32
    }

    /// Draws a new topic for `token`, whose word is loaded, and updates the counts.
    #[inline(always)]
    fn resample_token<S: Simd>(
        &mut self,
        simd: S,
        token: Token,
        owner_counts: &mut SparseCounts,
        running_sums: &mut [AlignedF32x8],
        rng: &mut SeededRng,
    ) -> u32 {
        self.add_to_counts(token.topic as usize, -1);
        let list = owner_counts.row_mut(token.owner);
        let mut sums = f32x8::splat(simd, 0.0);
        for (block, running_sum) in list.iter_mut().zip(&mut *running_sums) {
            // A true lane of a mask is -1, so this removes the token from the owner's count.
            let is_old_topic = u32x8::load_array_ref(simd, &block.topics).simd_eq(token.topic);
            let counts = i32x8::load_array_ref(simd, &block.counts) + is_old_topic.to_vector();
            block.counts = counts.to_array();
            let factors = f32x8::from_fn(simd, |lane| {
                self.factors[block.topics[lane] as usize % TOPIC_CAPACITY]
            });
            sums = factors.mul_add(counts.to_float::<f32x8<S>>(), sums);
            running_sum.store(sums);
        }
        let prefix_sums = LanePrefixSums::new([sums]);
        let [uniform] = draw_uniforms(rng);
        let target = uniform * (prefix_sums.total(0) + self.prior_mass as f32);
        let slot = (target < prefix_sums.total(0)).then(|| {
            prefix_sums.find_indices(simd, running_sums[..list.len()].as_chunks().0, [target])[0]
        });
        let topic = if let Some(slot) =
            slot.filter(|slot| list[slot / LANES].topics[slot % LANES] != NO_TOPIC)
        {
            list[slot / LANES].counts[slot % LANES] += 1;
            list[slot / LANES].topics[slot % LANES]
        } else {
            let topic = self.draw_from_prior(simd, running_sums, draw_uniforms(rng));
            owner_counts.increment_simd(simd, token.owner, topic);
            topic
        };
        if self.counts[topic as usize] == 0 && topic != token.topic {
            self.active_topics.push(topic);
        }
        self.add_to_counts(topic as usize, 1);
        topic
    }
}

pub struct SparseKernel;

impl SamplingKernel for SparseKernel {
    type Table = SparseCounts;
    const TOKEN_ORDER: TokenOrder = TokenOrder::ByWord;

    fn sample_cell(&self, cell: CellState<SparseCounts>) {
        let CellState { tokens, owner_counts, word_counts, topic_totals, priors, mut rng } = cell;
        let mut sampler = WordSampler::new(priors, topic_totals);
        let mut running_sums = AlignedF32x8::zeroed_vec(priors.padded_alpha.len());
        dispatch!(level(), simd => for index in 0..tokens.len() {
            let token = tokens[index];
            if let Some(upcoming) = tokens.get(index + PREFETCH_DISTANCE) {
                let first_block = owner_counts.headers[upcoming.owner as usize].first_block as usize;
                (first_block..first_block + 4).for_each(|block| prefetch(&owner_counts.blocks, block));
            }
            if index == 0 || tokens[index - 1].word != token.word {
                sampler.load_word(word_counts, token.word);
            }
            tokens[index].topic =
                sampler.resample_token(simd, token, owner_counts, &mut running_sums, &mut rng);
            if tokens.get(index + 1).is_none_or(|next| next.word != token.word) {
                sampler.store_word(word_counts, token.word);
            }
        });
    }
}
