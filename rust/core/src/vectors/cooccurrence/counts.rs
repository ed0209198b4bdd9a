//! Counting, merging and storing co-occurrences.

use std::cmp::Reverse;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::matrix::{CountMatrix, RowAccumulator};
use crate::collections::{Array, Interner, Ragged, Vocabulary, is_valid_csr};
use crate::io::ModelArchive;
use crate::math::sampling::create_rng;
use crate::preprocessor::Preprocessor;
use crate::runtime::{chunk_ranges, prefetch};
use crate::text::Source;
use crate::vectors::corpus::{ContextOptions, PackedCorpus, RECORD_BOUNDARY, TokenBlock};
use crate::{Error, Job, Result};

/// The corpus units that share a random stream for subsampling. It is fixed, so that the result
/// does not depend on the size of a pass.
const BLOCK_UNITS: usize = 1 << 16;
const PREFETCH_DISTANCE: usize = 16;

pub struct Cooccurrences {
    /// Sorted by descending count, and then by bytes.
    pub vocabulary: Vocabulary,
    pub word_counts: Array<u64>,
    pub matrix: CountMatrix,
    pub options: ContextOptions,
    pub preprocessor: Preprocessor,
}

/// Words in the order of [`Cooccurrences::vocabulary`].
struct SortedVocabulary {
    /// The index in `vocabulary` of each word of the unsorted input.
    new_ids: Vec<u32>,
    vocabulary: Vocabulary,
    word_counts: Array<u64>,
}

fn sort_vocabulary<'a>(words: impl Iterator<Item = &'a [u8]>, counts: &[u64]) -> SortedVocabulary {
    let mut entries: Vec<_> =
        counts.iter().map(|&count| Reverse(count)).zip(words).zip(0..).collect();
    entries.sort_unstable();
    let mut new_ids = vec![0; entries.len()];
    for (new_id, &(_, old_id)) in (0..).zip(&entries) {
        new_ids[old_id] = new_id;
    }
    let (counts, words): (Vec<_>, Vec<_>) =
        entries.into_iter().map(|((Reverse(count), word), _)| (count, word)).unzip();
    SortedVocabulary { new_ids, vocabulary: Vocabulary::new(&words), word_counts: counts.into() }
}

/// The subsampled tokens of one pass over a part of the corpus.
struct PassTokens {
    /// Word ids, with `RECORD_BOUNDARY` before and after each record.
    words: Vec<u32>,
    /// For each word, the indices in `words` at which it is the center of a window.
    positions: Ragged<u32>,
}

impl PassTokens {
    fn read(
        corpus: &PackedCorpus,
        units: Range<usize>,
        new_ids: &[u32],
        seed: u64,
        job: &Job,
    ) -> Result<Self> {
        let mut block = TokenBlock::default();
        let mut words = vec![RECORD_BOUNDARY];
        let mut positions = Vec::new();
        for block_units in chunk_ranges(units, BLOCK_UNITS) {
            job.check_cancelled()?;
            let mut rng = create_rng(seed, 0, block_units.start);
            corpus.read_block(block_units, &mut rng, &mut block)?;
            for record in block.records() {
                let start =
                    record.tokens.start.max(record.centers.start.saturating_sub(corpus.window));
                let end = record.tokens.end.min(record.centers.end + corpus.window);
                positions
                    .extend(record.centers.map(|center| (words.len() + center - start) as u32));
                words.extend(block.words[start..end].iter().map(|&word| new_ids[word as usize]));
                words.push(RECORD_BOUNDARY);
            }
        }
        let positions =
            Ragged::group(&positions, new_ids.len(), |&position| words[position as usize] as usize);
        Ok(Self { words, positions })
    }

    /// Returns the sum of `previous` and the co-occurrences in these tokens.
    fn add_to_matrix(
        &self,
        previous: &CountMatrix,
        window: usize,
        is_dynamic: bool,
        job: &Job,
    ) -> Result<CountMatrix> {
        let Self { words, positions } = self;
        let cumulative_costs: Vec<u64> = positions
            .offsets
            .iter()
            .zip(&*previous.offsets)
            .map(|(&token_count, entry_count)| token_count as u64 + entry_count / 4)
            .collect();
        CountMatrix::build(&cumulative_costs, job, &|row, accumulator| {
            for index in positions.offsets[row]..positions.offsets[row + 1] {
                if (index + 1) % ((1 << 22) / window) == 0 {
                    job.check_cancelled()?;
                }
                let upcoming = positions.values.get(index + PREFETCH_DISTANCE);
                prefetch(words, upcoming.map_or(0, |&position| position as usize));
                let (before, after) = words.split_at(positions.values[index] as usize);
                add_neighbors(before.iter().rev(), window, is_dynamic, accumulator);
                add_neighbors(after[1..].iter(), window, is_dynamic, accumulator);
            }
            previous.accumulate_row(row, |column| column, accumulator)
        })
    }
}

/// Counts the `neighbors` on one side of a word, which are ordered by increasing distance.
#[inline(always)]
fn add_neighbors<'a>(
    neighbors: impl Iterator<Item = &'a u32>,
    window: usize,
    is_dynamic: bool,
    accumulator: &mut RowAccumulator,
) {
    let weighted = (1..=window as u64).rev().zip(neighbors);
    for (weight, &word) in weighted.take_while(|&(_, &word)| word != RECORD_BOUNDARY) {
        accumulator.add(word, if is_dynamic { weight } else { 1 });
    }
}

/// A row of one input of a merge.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct InputRow {
    merged_row: u32,
    part: u32,
    row: u32,
}

impl Cooccurrences {
    pub const KIND: &str = "cooccurrences";

    pub fn train(
        source: &mut dyn Source,
        preprocessor: Preprocessor,
        options: ContextOptions,
        job: &Job,
    ) -> Result<Self> {
        let corpus = PackedCorpus::read(source, &preprocessor, &options, None, job)?;
        let SortedVocabulary { new_ids, vocabulary, word_counts } =
            sort_vocabulary(corpus.vocabulary.words(), &corpus.word_counts);
        let mut matrix = CountMatrix::zeros(new_ids.len());
        let pass_units = (job.memory_budget() / 80 / BLOCK_UNITS).clamp(1, 128) * BLOCK_UNITS;
        job.start_stage("counting", corpus.unit_count(), "tokens");
        for units in chunk_ranges(0..corpus.unit_count(), pass_units) {
            let tokens = PassTokens::read(&corpus, units.clone(), &new_ids, options.seed, job)?;
            matrix =
                tokens.add_to_matrix(&matrix, corpus.window, options.is_window_dynamic(), job)?;
            job.advance(units.len());
        }
        Ok(Self { vocabulary, word_counts, matrix, options, preprocessor })
    }

    pub fn merge(parts: &[&Self], job: &Job) -> Result<Self> {
        let first = parts.first().ok_or_else(|| Error::invalid("there are no counts to merge"))?;
        let mut words = Interner::with_capacity(first.word_counts.len());
        let mut word_counts = Vec::new();
        // For each part, the merged id of each of its words.
        let mut id_maps = Vec::new();
        for part in parts {
            job.check_cancelled()?;
            part.validate_matrix()?;
            let options = ContextOptions { seed: first.options.seed, ..part.options.clone() };
            if part.preprocessor != first.preprocessor || options != first.options {
                return Err(Error::invalid(
                    "counts can be merged only if they were made with the same options",
                ));
            }
            let ids: Vec<u32> = part.vocabulary.words().map(|word| words.intern(word)).collect();
            word_counts.resize(words.word_count(), 0u64);
            for (&id, &count) in ids.iter().zip(&*part.word_counts) {
                word_counts[id as usize] = word_counts[id as usize].saturating_add(count);
            }
            id_maps.push(ids);
        }
        let SortedVocabulary { new_ids, vocabulary, word_counts } =
            sort_vocabulary((0..words.word_count() as u32).map(|id| words.word(id)), &word_counts);
        for id in id_maps.iter_mut().flatten() {
            *id = new_ids[*id as usize];
        }
        Ok(Self {
            vocabulary,
            word_counts,
            matrix: Self::merge_matrices(parts, &id_maps, new_ids.len(), job)?,
            options: first.options.clone(),
            preprocessor: first.preprocessor.clone(),
        })
    }

    /// Sums the matrices of `parts`, whose rows and columns are renumbered by `id_maps`.
    fn merge_matrices(
        parts: &[&Self],
        id_maps: &[Vec<u32>],
        word_count: usize,
        job: &Job,
    ) -> Result<CountMatrix> {
        let mut inputs = Vec::new();
        for (part, ids) in (0..).zip(id_maps) {
            inputs.extend((0..).zip(ids).map(|(row, &merged_row)| InputRow {
                merged_row,
                part,
                row,
            }));
        }
        let inputs = Ragged::group(&inputs, word_count, |input| input.merged_row as usize);
        let count_entries = |input: &InputRow| {
            parts[input.part as usize].matrix.entry_range(input.row as usize).len() as u64
        };
        let mut cumulative_costs = vec![0];
        for row_inputs in inputs.rows() {
            let cost = row_inputs.iter().map(count_entries).sum::<u64>() / 4;
            cumulative_costs.push(cumulative_costs[cumulative_costs.len() - 1] + cost);
        }
        CountMatrix::build(&cumulative_costs, job, &|merged_row, accumulator| {
            inputs.row(merged_row).iter().try_for_each(|input| {
                let ids = &id_maps[input.part as usize];
                let matrix = &parts[input.part as usize].matrix;
                matrix.accumulate_row(
                    input.row as usize,
                    |column| ids[column as usize],
                    accumulator,
                )
            })
        })
    }

    /// Checks the offsets and columns, which `from_archive` does not read so that opening is fast.
    pub(super) fn validate_matrix(&self) -> Result<()> {
        is_valid_csr(&self.matrix.offsets, &self.matrix.columns, self.word_counts.len())
            .then_some(())
            .ok_or_else(|| Error::corrupt_model("the count matrix has invalid offsets or columns"))
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(Self::KIND, &self.options);
        self.preprocessor.store(&mut archive);
        self.vocabulary.store(&mut archive);
        archive.put("counts", &self.word_counts);
        archive.put("table.offsets", &self.matrix.offsets);
        archive.put("table.columns", &self.matrix.columns);
        archive.put("table.weights", &self.matrix.weights);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let vocabulary = Vocabulary::restore(archive)?;
        let word_counts = archive.get("counts")?;
        let matrix = CountMatrix {
            offsets: archive.get("table.offsets")?,
            columns: archive.get("table.columns")?,
            weights: archive.get("table.weights")?,
        };
        if word_counts.len() != vocabulary.word_count()
            || matrix.offsets.len() != vocabulary.word_count() + 1
            || matrix.columns.len() != matrix.weights.len()
        {
            return Err(Error::corrupt_model("the count arrays have inconsistent lengths"));
        }
        Ok(Self {
            vocabulary,
            word_counts,
            matrix,
            options: archive.options()?,
            preprocessor: Preprocessor::restore(archive)?,
        })
    }
}
