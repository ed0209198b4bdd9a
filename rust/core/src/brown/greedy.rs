//! Greedy merging within a window of clusters (Liang 2005), and the exchange algorithm (Kneser and
//! Ney 1993).
//!
//! A word is identified by its rank, which is the order of insertion. The mutual information counts
//! only the bigrams of inserted words, relative to the words' counts in the entire corpus.

use bytemuck::{Pod, Zeroable};

use super::window::{ClusterWindow, LEFT, Merge, NeighborCount, RIGHT, SIDES};
use crate::collections::Ragged;
use crate::{Job, Result};

/// A distinct bigram, as seen from one of its two words.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WordNeighbor {
    pub word: u32,
    /// Twice the rank of the other word, plus the side of `word` that it is on.
    neighbor_and_side: u32,
    count: u64,
}

impl WordNeighbor {
    pub fn new(word: u32, neighbor: u32, side: usize, count: u64) -> Self {
        Self { word, neighbor_and_side: 2 * neighbor + side as u32, count }
    }
}

pub struct MergeRecord {
    /// The most frequent word of each of the two clusters, in order of rank.
    pub words: [u32; 2],
    /// The loss of mutual information, multiplied by the number of tokens.
    pub loss: f64,
}

pub struct GreedyClusterer<'a> {
    window: ClusterWindow,
    word_counts: &'a [u64],
    word_neighbors: Ragged<WordNeighbor>,
    /// The slot of each inserted word.
    pub word_slots: Vec<u32>,
    /// The words of each slot. The most frequent one is first.
    members: Vec<Vec<u32>>,
    /// A counter per slot and side. It is all zeros between calls.
    neighbor_totals: Vec<u64>,
    pub history: Vec<MergeRecord>,
}

impl<'a> GreedyClusterer<'a> {
    pub fn new(
        cluster_count: usize,
        word_counts: &'a [u64],
        word_neighbors: Ragged<WordNeighbor>,
    ) -> Self {
        Self {
            window: ClusterWindow::new(cluster_count),
            word_counts,
            word_neighbors,
            word_slots: Vec::with_capacity(word_counts.len()),
            members: vec![Vec::new(); cluster_count + 1],
            neighbor_totals: vec![0; 2 * (cluster_count + 1)],
            history: Vec::new(),
        }
    }

    /// Sums the bigrams of `word` with the inserted words, by slot and side. Bigrams of `word` with
    /// itself are attributed to the candidate slot.
    fn count_neighbors(&mut self, word: usize) -> Vec<NeighborCount> {
        let mut neighbors = Vec::new();
        for bigram in self.word_neighbors.row(word) {
            let (neighbor, side) =
                (bigram.neighbor_and_side as usize / 2, bigram.neighbor_and_side as usize % 2);
            let slot = if neighbor == word {
                Some(self.window.candidate_slot)
            } else {
                self.word_slots.get(neighbor).map(|&slot| slot as usize)
            };
            let Some(slot) = slot else { continue };
            if self.neighbor_totals[2 * slot + side] == 0 {
                neighbors.push(NeighborCount { side, slot, count: 0 });
            }
            self.neighbor_totals[2 * slot + side] += bigram.count;
        }
        for neighbor in &mut neighbors {
            neighbor.count =
                std::mem::take(&mut self.neighbor_totals[2 * neighbor.slot + neighbor.side]);
        }
        neighbors
    }

    /// Applies the merge with the lowest loss, and returns it.
    pub fn merge_best_pair(&mut self) -> Merge {
        let merge = self.window.find_best_merge();
        let Merge { target, source, loss } = merge;
        self.window.apply_merge(merge);
        let target_length = self.members[target].len();
        let moved_words = std::mem::take(&mut self.members[source]);
        let mut words = [self.members[target][0], moved_words[0]];
        self.members[target].extend(&moved_words);
        if words[0] > words[1] {
            words.reverse();
            self.members[target].swap(0, target_length);
        }
        self.history.push(MergeRecord { words, loss: loss.max(0.0) });
        self.members.swap(source, self.window.candidate_slot);
        for (words, slot) in [(&moved_words, target), (&self.members[source], source)] {
            for &word in words {
                self.word_slots[word as usize] = slot as u32;
            }
        }
        merge
    }

    /// Inserts the next `word` as a new cluster, and merges two clusters if the window is full.
    pub fn insert_word(&mut self, word: usize) {
        let neighbors = self.count_neighbors(word);
        let candidate_slot = self.window.candidate_slot;
        let slot = word.min(candidate_slot);
        self.word_slots.push(slot as u32);
        self.members[slot].push(word as u32);
        if word < candidate_slot {
            self.window.add_tokens(word, self.word_counts[word], &neighbors, candidate_slot);
        } else {
            self.window.insert_candidate(self.word_counts[word], &neighbors);
            self.merge_best_pair();
        }
    }

    /// Moves each word to the cluster with the lowest loss. Returns the number of words that moved.
    fn run_exchange_pass(&mut self, job: &Job) -> Result<usize> {
        let candidate_slot = self.window.candidate_slot;
        let mut moved_count = 0;
        for (word, &size) in self.word_counts.iter().enumerate() {
            job.check_cancelled()?;
            job.advance(1);
            let old_slot = self.word_slots[word] as usize;
            let neighbors = self.count_neighbors(word);
            if self.window.sizes[old_slot] == size {
                continue;
            }
            self.window.subtract_tokens(old_slot, size, &neighbors, candidate_slot);
            self.window.insert_candidate(size, &neighbors);
            let best = self.window.find_best_partner(candidate_slot);
            // The margin prevents rounding errors from making a word oscillate between clusters.
            let is_improvement =
                best.loss < self.window.get_latest_loss(old_slot) - 1e-4 * size as f64;
            let new_slot = if is_improvement { best.target } else { old_slot };
            self.window.remove_candidate();
            self.window.add_tokens(new_slot, size, &neighbors, candidate_slot);
            self.word_slots[word] = new_slot as u32;
            moved_count += usize::from(new_slot != old_slot);
        }
        Ok(moved_count)
    }

    /// Runs exchange passes until no word moves, or `max_passes` have run.
    pub fn exchange_words(&mut self, max_passes: usize, job: &Job) -> Result<()> {
        job.start_stage("exchanging", max_passes.saturating_mul(self.word_counts.len()), "words");
        self.window.tracks_gains = false;
        for _ in 0..max_passes {
            if self.run_exchange_pass(job)? == 0 {
                break;
            }
        }
        self.rebuild_window(job)
    }

    /// Recomputes the window's gains and bounds, and `members`, which exchanges do not maintain.
    fn rebuild_window(&mut self, job: &Job) -> Result<()> {
        let cluster_count = self.window.candidate_slot;
        let old_window = std::mem::replace(&mut self.window, ClusterWindow::new(cluster_count));
        for slot in 0..cluster_count {
            job.check_cancelled()?;
            let neighbors: Vec<_> = SIDES
                .into_iter()
                .flat_map(|side| (0..=slot).map(move |neighbor| (side, neighbor)))
                .map(|(side, neighbor)| old_window.get_neighbor_count(slot, side, neighbor))
                .filter(|neighbor| {
                    neighbor.count > 0 && (neighbor.side, neighbor.slot) != (LEFT, slot)
                })
                .collect();
            self.window.add_tokens(slot, old_window.sizes[slot], &neighbors, slot);
            self.members[slot].clear();
        }
        for (word, &slot) in (0..).zip(&self.word_slots) {
            self.members[slot as usize].push(word);
        }
        Ok(())
    }

    /// Returns the mutual information between the clusters of adjacent tokens, in nats.
    pub fn compute_mutual_information(&self) -> f64 {
        let cluster_count = self.window.candidate_slot;
        let bigrams = || {
            (0..cluster_count).flat_map(|from| {
                (0..cluster_count).map(move |to| {
                    (from, to, self.window.get_neighbor_count(from, RIGHT, to).count as f64)
                })
            })
        };
        let mut row_sums = vec![0.0; cluster_count];
        let mut column_sums = vec![0.0; cluster_count];
        for (from, to, count) in bigrams() {
            row_sums[from] += count;
            column_sums[to] += count;
        }
        let total: f64 = row_sums.iter().sum();
        bigrams()
            .filter(|&(_, _, count)| count > 0.0)
            .map(|(from, to, count)| {
                count / total * (count * total / (row_sums[from] * column_sums[to])).ln()
            })
            .sum::<f64>()
            .max(0.0)
    }
}
