//! The class bigram model: p(word | class) p(class | previous class) (Brown et al. 1992).
//!
//! p(word | class) is a relative frequency. The class bigrams are smoothed by interpolated absolute
//! discounting, and stored as a dense matrix. `<unk>` has a pseudocount of 1, and shares its class
//! with the words that have no cluster.

use serde_json::json;

use super::bigrams::{BigramCounts, FIRST_WORD_ID};
use super::model::{Clusters, MAX_CLUSTERS};
use crate::collections::{Array, Vocabulary};
use crate::io::ModelArchive;
use crate::ngram::{MARKERS, Predictor, Scorer, TokenScore};
use crate::preprocessor::Preprocessor;
use crate::text::{EncodedCorpus, Source};
use crate::{Error, Job, Result};

const KIND: &str = "class-lm";
/// `<unk>`, `<s>` and `</s>` have the first three word ids and the first three classes.
const UNKNOWN_CLASS: usize = 0;

pub struct ClassLm {
    preprocessor: Preprocessor,
    vocabulary: Vocabulary,
    class_count: usize,
    /// Two elements per word: its class, and the bits of the `f32` log10 p(word | class).
    word_entries: Array<u32>,
    /// log10 p(class | context), with a row per previous class and a last row for no context.
    transitions: Array<f32>,
}

struct WordCount<'a> {
    word: &'a [u8],
    class: usize,
    count: u64,
}

/// The classes of the words of a corpus. Only clusters that occur in it get a class.
struct ClassAssignment<'a> {
    /// The model's vocabulary.
    words: Vec<WordCount<'a>>,
    /// The class of each word id of the corpus.
    id_to_class: Vec<usize>,
    /// The number of tokens in each class.
    class_sizes: Vec<u64>,
}

impl<'a> ClassAssignment<'a> {
    fn new(unigrams: &'a EncodedCorpus, clusters: &Clusters) -> Self {
        // The sizes of `<unk>`, `<s>`, which is never predicted, and `</s>`.
        let mut class_sizes = vec![1, 0, unigrams.counts[1]];
        let mut words: Vec<_> = (0..)
            .zip(MARKERS)
            .map(|(class, word)| WordCount {
                word: word.as_bytes(),
                class,
                count: class_sizes[class],
            })
            .collect();
        let mut id_to_class = vec![1, 2];
        let mut leaf_to_class = vec![None; clusters.paths.word_count()];
        for (word, &count) in unigrams.words.words().zip(&unigrams.counts).skip(FIRST_WORD_ID) {
            let is_unknown_marker = word == words[0].word;
            let class = clusters.find_leaf(word).filter(|_| !is_unknown_marker).map_or(
                UNKNOWN_CLASS,
                |leaf| {
                    *leaf_to_class[leaf as usize].get_or_insert_with(|| {
                        class_sizes.push(0);
                        class_sizes.len() - 1
                    })
                },
            );
            if is_unknown_marker {
                words[0].count += count;
            } else {
                words.push(WordCount { word, class, count });
            }
            class_sizes[class] += count;
            id_to_class.push(class);
        }
        Self { words, id_to_class, class_sizes }
    }
}

/// Converts rows of class bigram `counts` to smoothed log10 probabilities.
fn estimate_transitions(counts: &[u64], class_sizes: &[u64], job: &Job) -> Result<Vec<f32>> {
    let token_count = class_sizes.iter().sum::<u64>() as f64;
    let [singletons, doubletons] =
        [1, 2].map(|value| counts.iter().filter(|&&count| count == value).count() as f64);
    let discount = (singletons + 1.0) / (singletons + 2.0 * doubletons + 3.0);
    let mut transitions = Vec::with_capacity(counts.len());
    for row in counts.chunks(class_sizes.len()) {
        job.check_cancelled()?;
        let total = row.iter().sum::<u64>() as f64;
        let successor_count = row.iter().filter(|&&count| count > 0).count() as f64;
        // A row without counts is the unigram distribution.
        let (total, discounted_mass) =
            if total > 0.0 { (total, discount * successor_count) } else { (1.0, 1.0) };
        transitions.extend(row.iter().zip(class_sizes).map(|(&count, &size)| {
            let backoff_count = discounted_mass * size as f64 / token_count;
            (((count as f64 - discount).max(0.0) + backoff_count) / total).log10() as f32
        }));
    }
    Ok(transitions)
}

impl ClassLm {
    pub fn train(source: &mut dyn Source, clusters: &Clusters, job: &Job) -> Result<Self> {
        let bigrams = BigramCounts::count(source, &clusters.preprocessor, true, job)?;
        let ClassAssignment { words, id_to_class, class_sizes } =
            ClassAssignment::new(&bigrams.unigrams, clusters);
        let class_count = class_sizes.len();
        if class_count > MAX_CLUSTERS + MARKERS.len() {
            return Err(Error::invalid(format!(
                "a class model can have at most {MAX_CLUSTERS} clusters, not {}",
                class_count - MARKERS.len()
            )));
        }
        let unknown_size = class_sizes[UNKNOWN_CLASS];
        if 2 * (unknown_size - 1) > class_sizes[MARKERS.len()..].iter().sum::<u64>() + unknown_size
        {
            job.add_notice(
                "most of the text has no cluster; check that its tokenization and case match \
                 those of the clusters",
            );
        }
        job.check_memory_budget(12 * class_count * class_count, "the table of classes")?;
        let mut transition_counts = vec![0u64; (class_count + 1) * class_count];
        for ([from, to], count) in bigrams.iter() {
            transition_counts[id_to_class[from] * class_count + id_to_class[to]] += count;
        }
        let encode_entry = |&WordCount { class, count, .. }: &WordCount| {
            let probability = count.max(1) as f64 / class_sizes[class].max(1) as f64;
            [class as u32, (probability.log10() as f32).to_bits()]
        };
        Ok(Self {
            transitions: estimate_transitions(&transition_counts, &class_sizes, job)?.into(),
            preprocessor: clusters.preprocessor.clone(),
            vocabulary: Vocabulary::new(&words.iter().map(|entry| entry.word).collect::<Vec<_>>()),
            class_count,
            word_entries: words.iter().flat_map(encode_entry).collect::<Vec<_>>().into(),
        })
    }

    /// Returns the class of the word `id` and log10 p(word | class). An id outside the vocabulary
    /// has the class `class_count`, which selects the transitions for no context.
    #[inline]
    fn get_word_entry(&self, id: u32) -> (usize, f32) {
        self.word_entries
            .as_chunks()
            .0
            .get(id as usize)
            .map_or((self.class_count, 0.0), |&[class, bits]| {
                ((class as usize).min(self.class_count - 1), f32::from_bits(bits))
            })
    }

    #[inline]
    fn get_class(&self, id: u32) -> usize {
        let (class, _) = self.get_word_entry(id);
        class
    }

    #[inline]
    fn compute_log10_prob(&self, previous_class: usize, id: u32) -> f32 {
        let (class, emission) = self.get_word_entry(id);
        self.transitions[previous_class * self.class_count + class.min(self.class_count - 1)]
            + emission
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(KIND, json!({ "classes": self.class_count }));
        self.preprocessor.store(&mut archive);
        self.vocabulary.store(&mut archive);
        archive.put("words", &self.word_entries);
        archive.put("transitions", &self.transitions);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let vocabulary = Vocabulary::restore(archive)?;
        let word_entries = archive.get::<u32>("words")?;
        let transitions = archive.get::<f32>("transitions")?;
        let class_count = transitions.len().isqrt();
        if class_count == 0
            || transitions.len() != (class_count + 1) * class_count
            || word_entries.len() != 2 * vocabulary.word_count()
            || vocabulary.word_count() < MARKERS.len()
        {
            return Err(Error::corrupt_model("the words and their classes are inconsistent"));
        }
        let preprocessor = Preprocessor::restore(archive)?;
        Ok(Self { preprocessor, vocabulary, class_count, word_entries, transitions })
    }
}

impl Predictor for ClassLm {
    fn preprocessor(&self) -> &Preprocessor {
        &self.preprocessor
    }

    fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    fn predict(&self, ids: &[u32], scorer: &mut Scorer) {
        let mut class = self.class_count;
        scorer.token_scores.clear();
        scorer.token_scores.extend(ids.iter().map(|&id| {
            let previous_class = std::mem::replace(&mut class, self.get_class(id));
            TokenScore {
                log10: self.compute_log10_prob(previous_class, id),
                order: 1 + u8::from(previous_class < self.class_count),
                unknown: id == 0,
            }
        }));
    }

    fn compute_distribution(&self, history: &[u32]) -> Vec<f32> {
        let previous_class = history.last().map_or(self.class_count, |&id| self.get_class(id));
        (0..self.vocabulary.word_count() as u32)
            .map(|id| (self.compute_log10_prob(previous_class, id) * std::f32::consts::LN_10).exp())
            .collect()
    }
}
