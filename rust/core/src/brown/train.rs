//! The training procedure: count bigrams, rank the words, cluster them, and build the tree.
//!
//! Words are ranked by descending count, with ties in order of first occurrence.

use super::bigrams::{BigramCounts, FIRST_WORD_ID};
use super::greedy::{GreedyClusterer, MergeRecord, WordNeighbor};
use super::model::{BrownOptions, Clusters, ClustersMetadata};
use super::window::{ClusterWindow, LEFT, Merge, RIGHT};
use crate::collections::{Ragged, Vocabulary};
use crate::message::Parameter;
use crate::preprocessor::Preprocessor;
use crate::text::Source;
use crate::{Error, Job, Result, message};

/// The rank of a word that gets no cluster.
const UNRANKED: u32 = u32::MAX;

/// Returns the ids of the words with at least `min_count` occurrences, in order of rank.
fn rank_words(counts: &[u64], min_count: u64, job: &Job) -> Result<Vec<u32>> {
    let (mut ranked_ids, rare_ids): (Vec<_>, Vec<_>) = (FIRST_WORD_ID as u32..counts.len() as u32)
        .partition(|&id| counts[id as usize] >= min_count);
    let parameter = Parameter::new("min_count");
    if ranked_ids.is_empty() {
        return Err(Error::invalid(message![
            "no word occurs {min_count} times; lower ",
            parameter
        ]));
    }
    if !rare_ids.is_empty() {
        let count = rare_ids.len();
        job.add_notice(message!["words below ", parameter, ", which get no cluster: {count}"]);
    }
    ranked_ids.sort_by_key(|&id| std::cmp::Reverse(counts[id as usize]));
    Ok(ranked_ids)
}

/// Groups the bigrams by word rank. A bigram is listed under its later word, which suffices for
/// merging. The exchange algorithm needs it under both words, which `is_symmetric` selects.
fn group_neighbors(
    bigrams: &BigramCounts,
    ranked_ids: &[u32],
    is_symmetric: bool,
    job: &Job,
) -> Result<Ragged<WordNeighbor>> {
    let mut ranks = vec![UNRANKED; bigrams.unigrams.counts.len()];
    (0..).zip(ranked_ids).for_each(|(rank, &id)| ranks[id as usize] = rank);
    let bytes_per_bigram = if is_symmetric { 80 } else { 48 };
    job.check_memory_budget(
        bigrams.distinct_count() * bytes_per_bigram,
        "holding the pairs of words",
    )?;
    let mut neighbors = Vec::new();
    for (ids, count) in bigrams.iter() {
        let [left, right] = ids.map(|id| ranks[id]);
        if left.max(right) == UNRANKED {
            continue;
        }
        if is_symmetric || right <= left {
            neighbors.push(WordNeighbor::new(left, right, RIGHT, count));
        }
        if left < right || (is_symmetric && left != right) {
            neighbors.push(WordNeighbor::new(right, left, LEFT, count));
        }
    }
    job.check_cancelled()?;
    Ok(Ragged::group(&neighbors, ranked_ids.len(), |neighbor| neighbor.word as usize))
}

#[derive(Clone)]
struct Leaf {
    /// The slot that the cluster had before the tree was built.
    slot: usize,
    path: Vec<u8>,
    /// The rank of the split that separates the leaf from the previous one.
    split: u32,
}

/// Merges the `cluster_count` clusters into one, and returns the leaves from left to right.
fn build_tree(
    clusterer: &mut GreedyClusterer,
    cluster_count: usize,
    job: &Job,
) -> Result<Vec<Leaf>> {
    job.start_stage("building the tree", cluster_count - 1, "merges");
    // The leaves of each slot's subtree. Their paths are built in reverse.
    let mut subtrees: Vec<_> =
        (0..cluster_count).map(|slot| vec![Leaf { slot, path: Vec::new(), split: 0 }]).collect();
    for split in (1..cluster_count as u32).rev() {
        job.check_cancelled()?;
        job.advance(1);
        let Merge { target, source, .. } = clusterer.merge_best_pair();
        let mut right_subtree = std::mem::take(&mut subtrees[source]);
        for leaf in &mut subtrees[target] {
            leaf.path.push(b'0');
        }
        for leaf in &mut right_subtree {
            leaf.path.push(b'1');
        }
        right_subtree[0].split = split;
        subtrees[target].append(&mut right_subtree);
    }
    let mut leaves = subtrees.concat();
    for leaf in &mut leaves {
        leaf.path.reverse();
    }
    Ok(leaves)
}

impl Clusters {
    pub fn train(
        source: &mut dyn Source,
        preprocessor: Preprocessor,
        options: BrownOptions,
        job: &Job,
    ) -> Result<Self> {
        let bigrams = BigramCounts::count(source, &preprocessor, false, job)?;
        let unigrams = &bigrams.unigrams;
        let has_exchange = options.exchange > 0;
        let ranked_ids = rank_words(&unigrams.counts, options.min_count, job)?;
        let neighbors = group_neighbors(&bigrams, &ranked_ids, has_exchange, job)?;
        let counts: Vec<_> = ranked_ids.iter().map(|&id| unigrams.counts[id as usize]).collect();
        let vocabulary = Vocabulary::new(
            &ranked_ids.iter().map(|&id| unigrams.words.word(id)).collect::<Vec<_>>(),
        );
        let token_count = unigrams.counts[FIRST_WORD_ID..].iter().sum::<u64>();
        drop(bigrams);

        let cluster_count = options.clusters.min(counts.len());
        if cluster_count < options.clusters {
            job.add_notice(format!(
                "there are only {cluster_count} words, so there are {cluster_count} clusters \
                 rather than {}",
                options.clusters
            ));
        }
        let window_count = if has_exchange { 2 } else { 1 };
        job.check_memory_budget(
            window_count * ClusterWindow::BYTES_PER_PAIR * cluster_count * cluster_count
                + size_of_val(&*neighbors.values),
            format!("a window of {cluster_count} clusters"),
        )?;
        let mut clusterer = GreedyClusterer::new(cluster_count, &counts, neighbors);
        job.start_stage("merging", counts.len(), "words");
        for word in 0..counts.len() {
            job.check_cancelled()?;
            job.advance(1);
            clusterer.insert_word(word);
        }
        if has_exchange {
            clusterer.exchange_words(options.exchange, job)?;
        }
        let word_slots = clusterer.word_slots.clone();
        let mutual_information = clusterer.compute_mutual_information();

        let leaves = build_tree(&mut clusterer, cluster_count, job)?;
        let mut slot_to_leaf = vec![0; cluster_count];
        for (index, leaf) in (0..).zip(&leaves) {
            slot_to_leaf[leaf.slot] = index;
        }
        let merges =
            clusterer.history.iter().flat_map(|&MergeRecord { words: [left, right], loss }| {
                [left, right, ((loss / token_count as f64) as f32).to_bits()]
            });
        Ok(Self {
            preprocessor,
            metadata: ClustersMetadata {
                options: Some(options),
                mutual_information: Some(mutual_information),
            },
            vocabulary,
            leaves: word_slots
                .iter()
                .map(|&slot| slot_to_leaf[slot as usize])
                .collect::<Vec<_>>()
                .into(),
            paths: Vocabulary::new(&leaves.iter().map(|leaf| &*leaf.path).collect::<Vec<_>>()),
            splits: leaves.iter().map(|leaf| leaf.split).collect::<Vec<_>>().into(),
            merges: merges.collect::<Vec<_>>().into(),
            counts: counts.into(),
        })
    }
}
