//! Derives stop words in any language: frequent words that say little about their documents.
//!
//! A word's score is the chi-squared distance between the distribution of the other words in its
//! documents and their distribution in all documents. It is estimated as a product of deviations in
//! two halves of the corpus, in which sampling noise cancels. Distances shrink as documents grow,
//! so they are compared with their median and with their own standard errors.
//!
//! In a corpus of few subjects, a subject's name scores no higher than some function words. But it
//! is *bursty*: it occurs in fewer documents than it would if its tokens were spread at random.

use std::ops::Range;

use super::topic_rows::normalize_sum;
use crate::collections::SparseBuffer;
use crate::features::FeatureCounts;
use crate::runtime::chunk_ranges;
use crate::{Job, Result};

/// Only this many of the most frequent words can be stop words.
const MAX_CANDIDATES: usize = 400;
/// The frequency ranks of the words whose distribution is measured.
const CONTEXT_RANKS: Range<usize> = 30..2000;
/// The documents, and the co-occurring words, that a candidate needs for a reliable distance.
const MIN_DOCUMENTS: usize = 10;
const MIN_NEIGHBORS: usize = 1000;
/// The approximate number of matrix entries that are sampled.
const SAMPLE_ENTRIES: usize = 1 << 20;
/// Caps the threshold on the distance when the median is high, as it is in short texts.
const MAX_DISTANCE_THRESHOLD: f32 = 1.25;
/// A word is bursty above this ratio of its expected to its actual document frequency.
const BURSTINESS_THRESHOLD: f64 = 1.35;
/// Function words that are bursty, because person and past tense mark a genre. The languages are
/// English, German, French, Spanish, Italian, Portuguese, Dutch and Russian.
const BURSTY_FUNCTION_WORDS: &str = "\
    i me my we us our you your he him his she her they them their was were had said may shall \
    ich mir mich mein wir uns du dir dich er ihm ihn sein seine sie ihr ihre war waren hatte \
    je moi mon ma nous notre tu toi vous votre il ils elle elles lui son sa ses était avait \
    yo mi nos nosotros te él ella ellos su sus era fue había io noi voi lei loro suo sua aveva \
    eu meu nós você ele ela eles seu foi tinha ik mijn wij ons je jij hij hem zijn zij ze haar \
    я меня мне мы нас ты вы вас он его ему она её ее они их был была было были";

#[derive(Clone, Copy)]
struct ChiSquared {
    distance: f32,
    standard_error: f32,
}

struct CorpusSample {
    /// For each candidate, by frequency rank.
    statistics: Vec<ChiSquared>,
    /// The token count of each sampled document.
    document_lengths: Vec<f64>,
}

/// Returns whether the word frequencies have both the heavy head and the long tail of natural text.
/// The ten most frequent words are a fifth of English, and under a tenth without its stop words.
pub fn is_unfiltered_text(corpus: &FeatureCounts, word_totals: &[f64]) -> bool {
    let word_count = word_totals.len();
    let mut totals = word_totals.to_vec();
    let (head, _, _) =
        totals.select_nth_unstable_by(10.min(word_count - 1), |left, right| right.total_cmp(left));
    let max_tail_frequency = (corpus.document_count() as u64 / 5000).max(1);
    let frequencies = corpus.document_frequencies().iter();
    let tail_size = frequencies.filter(|&&frequency| frequency <= max_tail_frequency).count();
    word_count >= 200
        && head.iter().sum::<f64>() >= 0.09 * word_totals.iter().sum::<f64>()
        && 4 * tail_size >= word_count
}

/// Returns the ids of the stop words by descending distance, so the least certain is first.
/// `ranked_ids` has the word ids by descending document frequency.
pub fn derive_stop_words(
    corpus: &FeatureCounts,
    word_totals: &[f64],
    ranked_ids: &[u32],
    job: &Job,
) -> Result<Vec<u32>> {
    let document_count = corpus.document_count();
    let get_frequency = |rank: usize| corpus.document_frequencies()[ranked_ids[rank] as usize];
    let documents_for_neighbors =
        (MIN_NEIGHBORS * document_count / corpus.counts.columns.len()).min(document_count / 8);
    let min_frequency =
        documents_for_neighbors.max(MIN_DOCUMENTS.min(document_count)).max(2) as u64;
    let candidate_count = (0..ranked_ids.len().min(MAX_CANDIDATES))
        .take_while(|&rank| get_frequency(rank) >= min_frequency)
        .count();
    if candidate_count == 0 {
        return Ok(Vec::new());
    }
    let CorpusSample { statistics, mut document_lengths } =
        compute_chi_squared(corpus, ranked_ids, candidate_count, job)?;
    document_lengths.sort_unstable_by(f64::total_cmp);
    let token_count: f64 = word_totals.iter().sum();
    let mut distances: Vec<f32> = statistics.iter().map(|statistic| statistic.distance).collect();
    let (_, median, _) = distances.select_nth_unstable_by(candidate_count / 2, f32::total_cmp);
    let median = median.max(0.0);

    let is_subject_name = |rank: usize| {
        let id = ranked_ids[rank];
        let ChiSquared { distance, standard_error } = statistics[rank];
        let word = String::from_utf8_lossy(corpus.names.word(id)).to_lowercase();
        let probability = word_totals[id as usize] / token_count;
        distance > (0.6 * median).max(4.0 * standard_error)
            && !BURSTY_FUNCTION_WORDS.split(' ').any(|function_word| function_word == word)
            && estimate_document_frequency(probability, &document_lengths, document_count)
                > BURSTINESS_THRESHOLD * get_frequency(rank) as f64
    };
    let is_stop_word = |&rank: &usize| {
        let relative_frequency =
            get_frequency(rank) as f32 / get_frequency(candidate_count - 1) as f32;
        let threshold = (1.75 * median * relative_frequency.sqrt()).min(MAX_DISTANCE_THRESHOLD);
        // Grammar raises the distance of pronouns and prepositions, but few such words are long.
        let length_factor = match corpus.names.word(ranked_ids[rank]).len() {
            ..=4 if rank < 150 => 2.5,
            8.. => 0.6,
            _ => 1.0,
        };
        let ChiSquared { distance, standard_error } = statistics[rank];
        distance < (length_factor * threshold).max(1.5 * standard_error) && !is_subject_name(rank)
            || 2 * get_frequency(rank) > document_count as u64
    };
    let mut ranks: Vec<_> = (0..candidate_count).filter(is_stop_word).collect();
    ranks.sort_by(|&left, &right| statistics[right].distance.total_cmp(&statistics[left].distance));
    Ok(ranks.into_iter().map(|rank| ranked_ids[rank]).collect())
}

/// Returns the expected number of documents that contain a word with this `probability` per token,
/// under a Poisson model, from up to 512 quantiles of `sorted_lengths`.
fn estimate_document_frequency(
    probability: f64,
    sorted_lengths: &[f64],
    document_count: usize,
) -> f64 {
    let step = sorted_lengths.len().div_ceil(512);
    let quantiles = sorted_lengths[step / 2..].iter().step_by(step);
    let documents_per_quantile = document_count as f64 / quantiles.len() as f64;
    documents_per_quantile * quantiles.map(|length| -(-length * probability).exp_m1()).sum::<f64>()
}

/// Estimates the distance of the first `candidate_count` words of `ranked_ids`. It samples pairs of
/// adjacent documents, and assigns one of each pair to each half.
fn compute_chi_squared(
    corpus: &FeatureCounts,
    ranked_ids: &[u32],
    candidate_count: usize,
    job: &Job,
) -> Result<CorpusSample> {
    let mut ranks = vec![usize::MAX; ranked_ids.len()];
    for (rank, &id) in ranked_ids.iter().enumerate() {
        ranks[id as usize] = rank;
    }
    // The weight of each context word: for each candidate and half, and for each half overall. The
    // context words of one document have a total weight of 1.
    let mut conditional = vec![[0.0f32; CONTEXT_RANKS.end]; 2 * candidate_count];
    let mut marginal = [[0.0f32; CONTEXT_RANKS.end]; 2];
    let mut document_lengths = Vec::new();
    let mut context_ranks = Vec::new();
    let matrix = &corpus.counts;
    let stride = matrix.columns.len().div_ceil(SAMPLE_ENTRIES);
    for rows in chunk_ranges(0..matrix.row_count(), 2).step_by(stride) {
        job.check_cancelled()?;
        let SparseBuffer { offsets, columns, values } = matrix.read_rows(rows)?;
        for (half, &[start, end]) in offsets.array_windows().enumerate() {
            let entries = start as usize..end as usize;
            document_lengths.push(values[entries.clone()].iter().sum::<f32>().into());
            let word_ranks = columns[entries].iter().map(|&id| ranks[id as usize]);
            context_ranks.clear();
            context_ranks.extend(word_ranks.clone().filter(|rank| CONTEXT_RANKS.contains(rank)));
            let weight = (context_ranks.len() as f32).recip();
            let mut candidates_present = 0.0;
            for rank in word_ranks.filter(|&rank| rank < candidate_count) {
                let row = &mut conditional[2 * rank + half];
                for &context_rank in &context_ranks {
                    row[context_rank] += weight;
                }
                candidates_present += 1.0;
            }
            for &context_rank in &context_ranks {
                marginal[half][context_rank] += weight * candidates_present;
            }
        }
    }
    conditional.iter_mut().chain(&mut marginal).for_each(|row| normalize_sum(row));
    let compute_statistic = |(rank, halves): (usize, &[[f32; CONTEXT_RANKS.end]])| {
        let mut distance = 0.0;
        let mut sum_of_squares = 0.0;
        for context in CONTEXT_RANKS.filter(|&context| context != rank) {
            let [first, second] =
                [0, 1].map(|half| halves[half][context] - marginal[half][context]);
            let expected = marginal[0][context].midpoint(marginal[1][context]).max(1e-20);
            let term = first * second / expected;
            distance += term;
            sum_of_squares += term * term;
        }
        ChiSquared { distance, standard_error: f32::sqrt(sum_of_squares) }
    };
    let statistics = conditional.chunks(2).enumerate().map(compute_statistic).collect();
    Ok(CorpusSample { statistics, document_lengths })
}
