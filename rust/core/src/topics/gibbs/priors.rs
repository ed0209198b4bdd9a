//! The Dirichlet priors: an alpha for each topic and a single beta, which is the combination that
//! Wallach et al. (2009) found best. They are learned by Minka's (2000) fixed-point iteration, from
//! histograms of the counts. The same histograms give the likelihood.

use std::sync::Mutex;

use super::count_table::{CountTable, lock};
use crate::math::simd::AlignedF32x8;
use crate::math::special::{digamma, ln_gamma};
use crate::runtime::map_ordered;
use crate::{Job, Result};

// The lower bounds keep every topic possible. The upper bounds keep a tiny corpus from making all
// the topics uniform.
const MIN_ALPHA: f64 = 1e-5;
const MAX_ALPHA: f64 = 5.0;
const MIN_BETA: f64 = 1e-4;
const MAX_BETA: f64 = 0.5;
const FIXED_POINT_STEPS: usize = 5;

/// A multiset of counts.
#[derive(Clone, Default)]
struct Histogram {
    /// The frequency of each count below 1024.
    small_frequencies: Vec<u32>,
    large_counts: Vec<u32>,
}

impl Histogram {
    #[inline]
    fn add(&mut self, count: u32) {
        match count as usize {
            count if count < self.small_frequencies.len() => self.small_frequencies[count] += 1,
            count @ ..1024 => {
                self.small_frequencies.resize(count + 1, 0);
                self.small_frequencies[count] = 1;
            }
            _ => self.large_counts.push(count),
        }
    }

    /// Sums `function(count + prior) - function(prior)` over the counts.
    fn sum_differences(&self, function: fn(f64) -> f64, prior: f64) -> f64 {
        let small = (0..)
            .zip(self.small_frequencies.iter().copied())
            .filter(|&(_, frequency)| frequency > 0);
        let large = self.large_counts.iter().map(|&count| (count, 1));
        let baseline = function(prior);
        small
            .chain(large)
            .map(|(count, frequency)| {
                f64::from(frequency) * (function(f64::from(count) + prior) - baseline)
            })
            .sum()
    }
}

#[derive(Default)]
pub struct OwnerHistograms {
    /// For each topic, the owners' counts in it.
    counts_by_topic: Vec<Histogram>,
    owner_totals: Histogram,
}

impl OwnerHistograms {
    fn new(tables: &[Mutex<impl CountTable>], topic_count: usize, job: &Job) -> Result<Self> {
        let mut counts_by_topic = vec![Histogram::default(); topic_count];
        let mut owner_totals = Histogram::default();
        for table in tables {
            job.check_cancelled()?;
            let mut current_row = 0;
            let mut row_total = 0;
            lock(table).for_each_nonzero(|row, topic, count| {
                if std::mem::replace(&mut current_row, row) != row {
                    owner_totals.add(std::mem::take(&mut row_total));
                }
                row_total += count;
                counts_by_topic[topic].add(count);
            });
            owner_totals.add(row_total);
        }
        Ok(Self { counts_by_topic, owner_totals })
    }
}

#[derive(Default)]
pub struct WordHistograms {
    /// The words' counts in all topics.
    counts: Histogram,
    topic_totals: Histogram,
    token_count: u64,
}

impl WordHistograms {
    fn new(tables: &[Mutex<impl CountTable>], topic_count: usize, job: &Job) -> Result<Self> {
        let mut histograms = Self::default();
        let mut topic_totals = vec![0; topic_count];
        for table in tables {
            job.check_cancelled()?;
            lock(table).for_each_nonzero(|_, topic, count| {
                topic_totals[topic] += count;
                histograms.counts.add(count);
            });
        }
        for total in topic_totals {
            histograms.token_count += u64::from(total);
            histograms.topic_totals.add(total);
        }
        Ok(histograms)
    }
}

#[derive(Default)]
pub struct CountHistograms {
    pub owners: OwnerHistograms,
    pub words: WordHistograms,
}

impl CountHistograms {
    /// Scans the owners' tables and the words' tables on two threads.
    pub fn new<Table: CountTable>(
        owner_counts: &[Mutex<Table>],
        word_counts: &[Mutex<Table>],
        topic_count: usize,
        job: &Job,
    ) -> Result<Self> {
        enum Task<'a> {
            Owners(&'a mut OwnerHistograms),
            Words(&'a mut WordHistograms),
        }
        let mut histograms = Self::default();
        let tasks = [Task::Owners(&mut histograms.owners), Task::Words(&mut histograms.words)];
        map_ordered(job, tasks, |task| {
            match task {
                Task::Owners(output) => {
                    *output = OwnerHistograms::new(owner_counts, topic_count, job)?;
                }
                Task::Words(output) => {
                    *output = WordHistograms::new(word_counts, topic_count, job)?;
                }
            }
            Ok(())
        })?;
        Ok(histograms)
    }
}

pub struct Priors {
    pub topic_count: usize,
    pub padded_alpha: Vec<AlignedF32x8>,
    pub beta: f32,
    word_count: usize,
}

impl Priors {
    pub fn new(alpha: &[f32], beta: f32, word_count: usize) -> Self {
        Self {
            topic_count: alpha.len(),
            padded_alpha: AlignedF32x8::from_padded(alpha),
            beta,
            word_count,
        }
    }

    pub fn alpha(&self) -> &[f32] {
        &AlignedF32x8::as_floats(&self.padded_alpha)[..self.topic_count]
    }

    /// The sum of beta over the vocabulary.
    #[inline(always)]
    pub fn beta_sum(&self) -> f32 {
        self.word_count as f32 * self.beta
    }

    fn alpha_sum(&self) -> f64 {
        self.alpha().iter().map(|&alpha| f64::from(alpha)).sum()
    }

    pub fn update_alpha(&mut self, histograms: &OwnerHistograms) {
        for _ in 0..FIXED_POINT_STEPS {
            let denominator = histograms.owner_totals.sum_differences(digamma, self.alpha_sum());
            let alphas = AlignedF32x8::as_floats_mut(&mut self.padded_alpha);
            for (alpha, counts) in alphas.iter_mut().zip(&histograms.counts_by_topic) {
                let previous = f64::from(*alpha);
                let updated = previous * counts.sum_differences(digamma, previous) / denominator;
                *alpha = updated.clamp(MIN_ALPHA, MAX_ALPHA) as f32;
            }
        }
    }

    pub fn update_beta(&mut self, histograms: &WordHistograms) {
        let word_count = self.word_count as f64;
        for _ in 0..FIXED_POINT_STEPS {
            let previous = f64::from(self.beta);
            let ratio = histograms.counts.sum_differences(digamma, previous)
                / histograms.topic_totals.sum_differences(digamma, word_count * previous);
            self.beta = (previous * ratio / word_count).clamp(MIN_BETA, MAX_BETA) as f32;
        }
    }

    /// Returns the joint log-likelihood of the words and their topics, per token.
    pub fn compute_log_likelihood(
        &self,
        CountHistograms { owners, words }: &CountHistograms,
    ) -> f64 {
        let beta = f64::from(self.beta);
        let topic_terms = (owners.counts_by_topic.iter().zip(self.alpha()))
            .map(|(counts, &alpha)| counts.sum_differences(ln_gamma, f64::from(alpha)));
        let log_likelihood = topic_terms.sum::<f64>()
            - owners.owner_totals.sum_differences(ln_gamma, self.alpha_sum())
            + words.counts.sum_differences(ln_gamma, beta)
            - words.topic_totals.sum_differences(ln_gamma, self.word_count as f64 * beta);
        log_likelihood / words.token_count as f64
    }
}
