//! The state of the Markov chain, and the schedule that samples the cells of a diagonal in parallel.

use std::sync::Mutex;

use super::count_table::{CountTable, lock};
use super::grid::{Grouping, TokenGrid};
use super::kernel::{CellState, SamplingKernel};
use super::priors::Priors;
use crate::math::sampling::create_rng;
use crate::runtime::run_phases;
use crate::topics::topic_rows::{LANES, count_blocks};
use crate::{Job, Result};

/// The mutexes of the cells and tables are never contended, because the cells of one phase have
/// distinct groups.
pub struct MarkovChain<K: SamplingKernel> {
    kernel: K,
    pub grid: TokenGrid,
    /// A table for each group of owners, and for each group of words.
    pub owner_counts: Vec<Mutex<K::Table>>,
    pub word_counts: Vec<Mutex<K::Table>>,
    /// The topic totals of each group of words, double-buffered: a phase reads the buffer at its
    /// parity, and writes the other.
    group_totals: [Vec<Mutex<Vec<i32>>>; 2],
    pub priors: Priors,
    seed: u64,
    completed_phases: usize,
}

fn wrap_in_mutexes<T>(values: Vec<T>) -> Vec<Mutex<T>> {
    values.into_iter().map(Mutex::new).collect()
}

impl<K: SamplingKernel> MarkovChain<K> {
    pub fn new(kernel: K, grid: TokenGrid, priors: Priors, seed: u64, job: &Job) -> Result<Self> {
        let group_count = grid.group_count();
        let topic_count = priors.topic_count;
        let create_tables = |grouping: &Grouping| -> Vec<_> {
            grouping.row_totals.iter().map(|totals| K::Table::new(totals, topic_count)).collect()
        };
        let mut owner_counts = create_tables(&grid.owners);
        let mut word_counts = create_tables(&grid.words);
        let mut group_totals = vec![vec![0; LANES * count_blocks(topic_count)]; group_count];
        for (index, cell) in grid.cells.iter().enumerate() {
            let (owner_group, word_group) = (index / group_count, index % group_count);
            for tokens in lock(cell).chunks(1 << 16) {
                job.check_cancelled()?;
                for token in tokens {
                    owner_counts[owner_group].increment(token.owner, token.topic);
                    word_counts[word_group].increment(token.word, token.topic);
                    group_totals[word_group][token.topic as usize] += 1;
                }
            }
        }
        Ok(Self {
            kernel,
            grid,
            owner_counts: wrap_in_mutexes(owner_counts),
            word_counts: wrap_in_mutexes(word_counts),
            group_totals: [group_totals.clone(), group_totals].map(wrap_in_mutexes),
            priors,
            seed,
            completed_phases: 0,
        })
    }

    /// Resamples every token `sweep_count` times. A sweep has one phase for each diagonal.
    pub fn run_sweeps(&mut self, sweep_count: usize, job: &Job) -> Result<()> {
        let group_count = self.grid.group_count();
        let phase_count = sweep_count * group_count;
        let thread_count = job.thread_count().min(group_count);
        run_phases(
            job,
            thread_count,
            [phase_count, group_count],
            |(): &mut (), phase, word_group| {
                self.sample_cell(self.completed_phases + phase, word_group);
            },
        )?;
        self.completed_phases += phase_count;
        Ok(())
    }

    /// Returns the number of tokens in each topic at the start of `phase`, as a padded row.
    fn sum_topic_totals(&self, phase: usize) -> Vec<i32> {
        let mut sums = vec![0; LANES * count_blocks(self.priors.topic_count)];
        for totals in &self.group_totals[phase % 2] {
            sums.iter_mut().zip(&*lock(totals)).for_each(|(sum, count)| *sum += count);
        }
        sums
    }

    #[cfg(test)]
    pub fn topic_totals(&self) -> Vec<i32> {
        self.sum_topic_totals(self.completed_phases)
    }

    fn sample_cell(&self, phase: usize, word_group: usize) {
        let group_count = self.grid.group_count();
        let owner_group = (word_group + phase) % group_count;
        let mut topic_totals = self.sum_topic_totals(phase);
        let mut other_groups_totals = topic_totals.clone();
        subtract_counts(&mut other_groups_totals, &lock(&self.group_totals[phase % 2][word_group]));
        self.kernel.sample_cell(CellState {
            tokens: &mut lock(&self.grid.cells[owner_group * group_count + word_group]),
            owner_counts: &mut lock(&self.owner_counts[owner_group]),
            word_counts: &mut lock(&self.word_counts[word_group]),
            topic_totals: &mut topic_totals,
            priors: &self.priors,
            rng: create_rng(self.seed, phase + 1, word_group),
        });
        subtract_counts(&mut topic_totals, &other_groups_totals);
        *lock(&self.group_totals[(phase + 1) % 2][word_group]) = topic_totals;
    }
}

fn subtract_counts(totals: &mut [i32], counts: &[i32]) {
    totals.iter_mut().zip(counts).for_each(|(total, count)| *total -= count);
}
