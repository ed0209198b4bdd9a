//! The statistics for perplexity and for topic coherence.
//!
//! Perplexity is measured by document completion (Wallach, Murray, Salakhutdinov and Mimno 2009):
//! each token is held out with probability 1/2, and predicted from the topics of the other tokens.
//! The random bits are seeded by the document's words, so its score does not depend on its position.

use rand::Rng;

use super::inference::BagOfWords;
use super::model::{DocumentInput, DocumentTransformer, TopicModel};
use crate::collections::{Ragged, SparseBuffer, SparseView};
use crate::math::sampling::create_rng;
use crate::math::simd::{dispatch, dot, level};
use crate::runtime::ObjectPool;
use crate::{Error, Job, Result};

/// The top words of a topic that are in a document are tracked in one 64-bit mask.
const MAX_TOP_WORDS: usize = 64;
/// The count that the unigram baseline adds to each word.
const UNIGRAM_SMOOTHING: f64 = 0.5;

/// Sums over the held-out tokens. They are zero for LSA.
#[derive(Default)]
pub struct CompletionScores {
    pub token_count: f64,
    pub log_likelihood: f64,
    /// Under the word frequencies of the training corpus.
    pub unigram_log_likelihood: f64,
}

#[derive(Default)]
pub struct Evaluation {
    pub document_count: u64,
    pub completion: CompletionScores,
    /// Entry `[topic][i][j]`, for `j <= i`, is the number of documents that contain both the `i`-th
    /// and the `j`-th top word of the topic.
    pub cooccurrences: Vec<u64>,
}

/// Returns how many of `count` tokens are held out, using one bit of `random_bits` per token. Above
/// 64 tokens, each bit decides for an equal fraction of them.
fn count_held_out(count: f32, random_bits: u64) -> f32 {
    let bit_count = count.ceil().clamp(1.0, 64.0);
    count * (random_bits >> (64 - bit_count as u32)).count_ones() as f32 / bit_count
}

/// An inverted index of the topics' top words.
struct TopWordIndex {
    /// For each word, its slots: `topic * words_per_topic + rank`.
    slots: Ragged<u32>,
    topic_count: usize,
    words_per_topic: usize,
}

impl TopWordIndex {
    /// Adds the co-occurrences in `documents` to `counts`; see [`Evaluation::cooccurrences`].
    fn count_cooccurrences(&self, documents: SparseView, counts: &mut [u64]) {
        let k = self.words_per_topic;
        let mut rank_masks = vec![0u64; self.topic_count];
        let mut document_slots: Vec<u32> = Vec::new();
        for row in 0..documents.row_count() {
            let (words, _) = documents.row(row);
            document_slots.extend(words.iter().flat_map(|&word| self.slots.row(word as usize)));
            for &slot in &document_slots {
                let (topic, rank) = (slot as usize / k, slot as usize % k);
                rank_masks[topic] |= 1 << rank;
                let mut remaining_ranks = rank_masks[topic];
                while remaining_ranks != 0 {
                    let other_rank = remaining_ranks.trailing_zeros() as usize;
                    counts[(topic * k + rank.max(other_rank)) * k + rank.min(other_rank)] += 1;
                    remaining_ranks &= remaining_ranks - 1;
                }
            }
            document_slots.drain(..).for_each(|slot| rank_masks[slot as usize / k] = 0);
        }
    }
}

impl TopicModel {
    /// `top_words` has the same number of word ids for each topic, at most 64.
    pub fn evaluate(
        &self,
        input: DocumentInput,
        top_words: &[u32],
        job: &Job,
    ) -> Result<Evaluation> {
        let topic_count = self.topic_count();
        let word_count = self.word_totals.len();
        let words_per_topic = top_words.len() / topic_count;
        if top_words.len() != words_per_topic * topic_count
            || words_per_topic > MAX_TOP_WORDS
            || top_words.iter().any(|&word| word as usize >= word_count)
        {
            return Err(Error::invalid(
                "the top words do not match the model's topics and vocabulary",
            ));
        }
        let slots: Vec<u32> = (0..top_words.len() as u32).collect();
        let slots = Ragged::group(&slots, word_count, |&slot| top_words[slot as usize] as usize);
        let index = TopWordIndex { slots, topic_count, words_per_topic };
        let create_counts = || vec![0; top_words.len() * words_per_topic];
        let count_pool = ObjectPool::default();
        let evaluate_batch = |batch: SparseBuffer| {
            let documents = SparseView::from_buffer(&batch, word_count);
            count_pool.with(create_counts, |counts| index.count_cooccurrences(documents, counts));
            let scores = if self.is_lsa() {
                CompletionScores::default()
            } else {
                self.score_completion(documents, job)?
            };
            Ok((documents.row_count(), scores))
        };
        let mut result = Evaluation { cooccurrences: create_counts(), ..Evaluation::default() };
        self.map_batches(input, job, &evaluate_batch, &mut |(document_count, scores)| {
            result.document_count += document_count as u64;
            result.completion.token_count += scores.token_count;
            result.completion.log_likelihood += scores.log_likelihood;
            result.completion.unigram_log_likelihood += scores.unigram_log_likelihood;
            Ok(())
        })?;
        let unigram_total: f64 =
            self.word_totals.iter().map(|&count| f64::from(count) + UNIGRAM_SMOOTHING).sum();
        result.completion.unigram_log_likelihood -=
            result.completion.token_count * unigram_total.ln();
        for counts in count_pool.into_vec() {
            result.cooccurrences.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
        Ok(result)
    }

    /// The unigram log-likelihood of the result is not normalized yet.
    fn score_completion(&self, documents: SparseView, job: &Job) -> Result<CompletionScores> {
        let mut transformer = DocumentTransformer::new(self);
        let mut proportions = vec![0.0; self.topic_count()];
        let mut scores = CompletionScores::default();
        let mut observed_words = Vec::new();
        let mut observed_counts = Vec::new();
        let mut held_out = Vec::new();
        dispatch!(level(), simd => {
            for (words, counts) in (0..documents.row_count()).map(|row| documents.row(row)) {
                let seed = words.iter().map(|&word| u64::from(word)).sum();
                observed_words.clear();
                observed_counts.clear();
                for (&word, &count) in words.iter().zip(counts) {
                    let random_bits = create_rng(seed, words.len(), word as usize).next_u64();
                    let held_out_count = count_held_out(count, random_bits);
                    held_out.extend((held_out_count > 0.0).then_some((word, f64::from(held_out_count))));
                    if held_out_count < count {
                        observed_words.push(word);
                        observed_counts.push(count - held_out_count);
                    }
                }
                let observed = BagOfWords { words: &observed_words, counts: &observed_counts };
                transformer.transform_document(simd, observed, &mut proportions, job)?;
                for (word, count) in held_out.drain(..) {
                    let unigram_count = f64::from(self.word_totals[word as usize]) + UNIGRAM_SMOOTHING;
                    scores.token_count += count;
                    scores.log_likelihood += count * dot(&proportions, self.word_row(word)).ln();
                    scores.unigram_log_likelihood += count * unigram_count.ln();
                }
            }
            Ok(scores)
        })
    }
}
