//! The M-step: estimates a new model from [`ExpectedCounts`], in time linear in the table's size.

use xxhash_rust::xxh3::xxh3_64;

use super::counts::{CountLayout, ExpectedCounts};
use super::fertility::FertilityModel;
use super::model::{Aligner, DirectionModel, Distortion, TableEntry};
use super::numeric::from_fixed_point;
use super::options::{IterationRecord, ModelKind};
use super::smoothing::CountTotal;
use crate::collections::{PairTable, Vocabulary};
use crate::{Error, Job, Result};

/// The pseudocount that the HMM adds for two words with the same prefix. Names, numbers and cognates
/// share a prefix in many language pairs, and are usually too rare to be learned from the data.
const SHARED_PREFIX_BONUS: f32 = 5.0;
/// In characters.
const PREFIX_LENGTH: usize = 4;

/// The counts of the word pairs, after pruning.
struct TranslationCounts {
    /// The values are the bits of each direction's count.
    entries: Vec<TableEntry>,
    /// By direction and conditioning word, followed by NULL. They include the pruned entries.
    totals: [Vec<CountTotal>; 2],
}

impl Aligner {
    /// Returns the model after one more EM iteration, whose E-step gave `counts`.
    pub fn reestimate(&self, counts: &ExpectedCounts, job: &Job) -> Result<Self> {
        let layout = CountLayout::new(self);
        let values = &*counts.values;
        if counts.table_checksum != self.table.checksum() || values.len() != layout.total_length() {
            return Err(Error::invalid("these counts were computed by another aligner"));
        }
        if values[layout.totals] == 0 {
            return Err(Error::invalid("these counts were computed from no pairs"));
        }
        let mut translations = self.collect_translation_counts(values, job)?;
        let directions = [0, 1].map(|direction| {
            self.reestimate_direction(direction, values, layout, &mut translations)
        });
        job.check_cancelled()?;
        let table = PairTable::new(&translations.entries);
        let mut model = Self { table, directions, ..self.clone() };
        model.options.history.push(IterationRecord {
            model: self.options.model,
            log_likelihoods: counts.log_likelihoods(),
        });
        Ok(model)
    }

    fn collect_translation_counts(&self, values: &[u64], job: &Job) -> Result<TranslationCounts> {
        let word_count = self.vocabulary.word_count();
        let get_count = |index: usize| from_fixed_point(values[index]) as f32;
        let prefix_hashes = hash_prefixes(&self.vocabulary);
        let get_bonus = |[source, target]: [u32; 2]| {
            let has_bonus = self.options.smoothing > 0.0
                && prefix_hashes[source as usize] == prefix_hashes[target as usize];
            if has_bonus { SHARED_PREFIX_BONUS } else { 0.0 }
        };
        let mut totals = std::array::from_fn(|_| vec![CountTotal::default(); word_count + 1]);
        let mut entries = Vec::new();
        for (slot, words, _) in self.table.entries() {
            if words.iter().any(|&word| word as usize >= word_count) {
                continue;
            }
            if entries.len() % (1 << 16) == 1 << 15 {
                job.check_cancelled()?;
            }
            let counts = if self.options.model == ModelKind::Hmm {
                [get_count(2 * slot) + get_bonus(words); 2]
            } else {
                [get_count(2 * slot), get_count(2 * slot + 1)]
            };
            for direction in 0..2 {
                totals[direction][words[direction] as usize].add(counts[direction].into());
            }
            if counts[0].max(counts[1]) >= self.options.prune {
                entries.push((words, counts.map(f32::to_bits)));
            }
        }
        Ok(TranslationCounts { entries, totals })
    }

    /// Estimates one direction, and replaces its counts in `translations` with probabilities.
    fn reestimate_direction(
        &self,
        direction: usize,
        values: &[u64],
        layout: CountLayout,
        translations: &mut TranslationCounts,
    ) -> DirectionModel {
        let current = &self.directions[direction];
        let smoothing = self.options.to_smoothing();
        let word_count = self.vocabulary.word_count();
        let totals = &mut translations.totals[direction];
        let null_counts = values[layout.null[direction]..][..word_count].iter();
        let null_counts: Vec<_> =
            null_counts.map(|&count| from_fixed_point(count) as f32).collect();
        for &count in null_counts.iter().filter(|&&count| count > 0.0) {
            totals[word_count].add(count.into());
        }
        let scales: Vec<_> = totals
            .iter()
            .map(|&total| smoothing.compute_scale(total, current.language_size))
            .collect();
        for (words, bits) in &mut translations.entries {
            let count = smoothing.smooth_count(f32::from_bits(bits[direction]));
            bits[direction] = (count * scales[words[direction] as usize]).to_bits();
        }
        let counts = &values[layout.distortion[direction]..];
        let distortion = match &current.distortion {
            Distortion::Independent(prior) => {
                Distortion::Independent(prior.reestimate(counts, smoothing.pseudocount > 0.0))
            }
            Distortion::Jumps(_) if current.fertility.is_some() => current.distortion.clone(),
            Distortion::Jumps(jumps) => Distortion::Jumps(jumps.reestimate(counts)),
        };
        let fertility = current.fertility.as_ref().map(|fertility| {
            FertilityModel::from_counts(fertility.layout, fertility.word_classes.clone(), counts)
        });
        DirectionModel {
            fertility,
            ..DirectionModel::new(
                &null_counts,
                &scales,
                smoothing,
                current.language_size,
                distortion,
            )
        }
    }
}

/// Returns a hash of each word's lowercased prefix.
fn hash_prefixes(vocabulary: &Vocabulary) -> Vec<u64> {
    let hash_prefix = |word| {
        let word = String::from_utf8_lossy(word);
        let prefix: String =
            word.chars().take(PREFIX_LENGTH).flat_map(char::to_lowercase).collect();
        xxh3_64(prefix.as_bytes())
    };
    vocabulary.words().map(hash_prefix).collect()
}
