//! The E-step over sentence pairs: expected counts under a model.
//!
//! The two directions of the HMM are trained to agree (Liang, Taskar and Klein 2006): both count a
//! link by the product of their posteriors. Counts are fixed-point integers in one array (see
//! [`CountLayout`]), so any partition of the pairs gives the same sums.

use super::fertility::CountUpdate;
use super::hmm::JUMP_STATISTIC_COUNT;
use super::model::{Aligner, Distortion};
use super::numeric::{FIXED_POINT_SCALE, from_fixed_point, to_fixed_point};
use super::options::ModelKind;
use super::pair::PairInference;
use super::prior::WordPosition;
use crate::collections::Array;
use crate::io::ModelArchive;
use crate::runtime::prefetch;
use crate::{Error, Parameter, Result, message};

/// The number of totals at the end of the counts: the generated words of each direction, followed
/// by the fixed-point negative log-likelihood of each direction.
const TOTAL_COUNT: usize = 4;
/// How many updates ahead the accumulator prefetches.
const PREFETCH_DISTANCE: usize = 32;

/// The offset of each section of the counts. The first section, at offset 0, has two counts (one
/// per direction) for each slot of the translation table. Arrays are indexed by direction.
#[derive(Clone, Copy)]
pub struct CountLayout {
    /// By generated word: its links to NULL.
    pub null: [usize; 2],
    /// The counts of the prior, of the jumps or of the fertility model.
    pub distortion: [usize; 2],
    pub totals: usize,
}

impl CountLayout {
    pub fn new(model: &Aligner) -> Self {
        let null_offset = 2 * model.table.slot_count();
        let null_length = model.vocabulary.word_count() + 1;
        let [forward_length, reverse_length] =
            model.directions.each_ref().map(|direction| match &direction.distortion {
                Distortion::Independent(prior) => prior.parameter_count(),
                Distortion::Jumps(_) => direction
                    .fertility
                    .as_ref()
                    .map_or(JUMP_STATISTIC_COUNT, |fertility| fertility.layout.table_length()),
            });
        let distortion_offset = null_offset + 2 * null_length;
        Self {
            null: [null_offset, null_offset + null_length],
            distortion: [distortion_offset, distortion_offset + forward_length],
            totals: distortion_offset + forward_length + reverse_length,
        }
    }

    pub fn total_length(self) -> usize {
        self.totals + TOTAL_COUNT
    }
}

/// The counts of one batch: sparse updates, and dense sums for the few counts that every pair has.
#[derive(Default)]
pub struct PartialCounts {
    updates: Vec<CountUpdate>,
    jump_sums: Vec<u64>,
    totals: [u64; TOTAL_COUNT],
    /// A buffer for the current pair. By direction and generated position: the count for NULL.
    null_counts: [Vec<f32>; 2],
}

impl PartialCounts {
    /// Adds the expected counts of one pair under `model`.
    pub fn add_pair(
        &mut self,
        model: &Aligner,
        sentences: [&[u32]; 2],
        inference: &mut PairInference,
    ) {
        inference.compute_posteriors(model, sentences, true);
        let layout = CountLayout::new(model);
        self.add_link_counts(inference, model.options.model == ModelKind::Hmm);
        for (direction, matrix) in inference.matrices.iter().enumerate() {
            let words = sentences[1 - direction].iter().zip(&self.null_counts[direction]);
            self.updates.extend(words.map(|(word, count)| {
                CountUpdate::new(layout.null[direction] as u32 + word, count.max(0.0))
            }));
            self.totals[direction] += matrix.generated_length as u64;
            let loss = (-inference.log_likelihoods[direction] * FIXED_POINT_SCALE) as u64;
            self.totals[2 + direction] = self.totals[2 + direction].saturating_add(loss);
            self.add_distortion_counts(model, direction, layout.distortion[direction], inference);
        }
    }

    /// Adds the counts of the translation table, and fills `null_counts`.
    fn add_link_counts(&mut self, inference: &PairInference, use_agreement: bool) {
        let Self { updates, null_counts, .. } = self;
        for (counts, matrix) in null_counts.iter_mut().zip(&inference.matrices) {
            counts.clear();
            counts.extend(matrix.rows().map(|row| if use_agreement { 1.0 } else { row[0] }));
        }
        for lookup in inference.lookups() {
            let [source, target] = [lookup.source, lookup.target].map(usize::from);
            let forward = inference.matrices[0].get(source, target);
            let reverse = inference.matrices[1].get(target, source);
            if !use_agreement {
                let directional = [
                    CountUpdate::new(2 * lookup.slot, forward),
                    CountUpdate::new(2 * lookup.slot + 1, reverse),
                ];
                updates.extend(directional.into_iter().filter(|update| update.amount > 0.0));
            } else if forward * reverse > 1e-5 {
                let product = forward * reverse;
                updates.push(CountUpdate::new(2 * lookup.slot, product));
                null_counts[0][target] -= product;
                null_counts[1][source] -= product;
            }
        }
    }

    /// Adds one direction's counts to the distortion section that starts at `offset`.
    fn add_distortion_counts(
        &mut self,
        model: &Aligner,
        direction: usize,
        offset: usize,
        inference: &PairInference,
    ) {
        match &model.directions[direction].distortion {
            _ if model.directions[direction].fertility.is_some() => {
                let counts = inference.climbers[direction].counts.iter();
                self.updates.extend(
                    counts.map(|update| {
                        CountUpdate::new(offset as u32 + update.index, update.amount)
                    }),
                );
            }
            Distortion::Jumps(_) => {
                self.jump_sums.resize(2 * JUMP_STATISTIC_COUNT, 0);
                let sums = self.jump_sums[direction * JUMP_STATISTIC_COUNT..].iter_mut();
                for (sum, count) in sums.zip(inference.jump_statistics[direction].values()) {
                    *sum = sum.saturating_add(to_fixed_point(count.max(0.0)));
                }
            }
            Distortion::Independent(prior) => {
                let matrix = &inference.matrices[direction];
                for (index, row) in matrix.rows().enumerate() {
                    let position = WordPosition {
                        index,
                        conditioning_length: matrix.conditioning_length,
                        generated_length: matrix.generated_length,
                    };
                    if let Some(row_offset) = prior.get_parameter_offset(position) {
                        let counts = ((offset + row_offset) as u32..).zip(row);
                        self.updates
                            .extend(counts.map(|(index, &count)| CountUpdate::new(index, count)));
                    }
                }
            }
        }
    }
}

/// Sums [`PartialCounts`].
pub struct CountAccumulator {
    values: Vec<u64>,
    layout: CountLayout,
}

impl CountAccumulator {
    pub fn new(model: &Aligner) -> Result<Self> {
        let layout = CountLayout::new(model);
        if u32::try_from(layout.totals).is_err() {
            return Err(Error::invalid(message![
                "the translation table has too many word pairs; raise ",
                Parameter::new("prune"),
                ", or lower ",
                Parameter::new("memory"),
            ]));
        }
        Ok(Self { values: vec![0; layout.total_length()], layout })
    }

    pub fn add(&mut self, counts: &PartialCounts) {
        for (position, update) in counts.updates.iter().enumerate() {
            let upcoming = counts.updates.get(position + PREFETCH_DISTANCE);
            prefetch(&self.values, upcoming.map_or(0, |upcoming| upcoming.index as usize));
            self.values[update.index as usize] += to_fixed_point(update.amount);
        }
        let (sections, totals) = self.values.split_at_mut(self.layout.totals);
        let jump_sums = sections[self.layout.distortion[0]..].iter_mut().zip(&counts.jump_sums);
        for (sum, amount) in jump_sums.chain(totals.iter_mut().zip(&counts.totals)) {
            *sum = sum.saturating_add(*amount);
        }
    }

    pub fn into_counts(self, model: &Aligner) -> ExpectedCounts {
        ExpectedCounts { values: self.values.into(), table_checksum: model.table.checksum() }
    }
}

/// The result of an E-step.
#[derive(Clone)]
pub struct ExpectedCounts {
    pub(super) values: Array<u64>,
    /// Identifies the translation table that the counts were computed with.
    pub(super) table_checksum: u64,
}

impl ExpectedCounts {
    pub const KIND: &str = "alignment-counts";

    /// Returns each direction's mean log-likelihood of a generated word.
    pub fn log_likelihoods(&self) -> [f64; 2] {
        let (word_counts, losses) = self.values[self.values.len() - TOTAL_COUNT..].split_at(2);
        [0, 1].map(|direction| {
            -from_fixed_point(losses[direction]) / word_counts[direction].max(1) as f64
        })
    }

    pub fn merge(parts: &[&Self]) -> Result<Self> {
        let (first, remaining) =
            parts.split_first().ok_or_else(|| Error::invalid("there are no counts to merge"))?;
        let mut values = first.values.to_vec();
        for part in remaining {
            if part.table_checksum != first.table_checksum || part.values.len() != values.len() {
                return Err(Error::invalid(
                    "counts can be merged only if one aligner computed them",
                ));
            }
            for (sum, count) in values.iter_mut().zip(&*part.values) {
                *sum = sum.saturating_add(*count);
            }
        }
        Ok(Self { values: values.into(), table_checksum: first.table_checksum })
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(Self::KIND, serde_json::json!({}));
        archive.put("counts", &self.values);
        archive.put("model", &vec![self.table_checksum].into());
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let values = archive.get::<u64>("counts")?;
        match *archive.get("model")? {
            [table_checksum] if values.len() >= TOTAL_COUNT => Ok(Self { values, table_checksum }),
            _ => Err(Error::corrupt_model("the counts are missing")),
        }
    }
}
