//! Brown clusters of each language's words, on which the distortion of Models 4 and 5 depends.

use crate::align::sample::TrainingSample;
use crate::brown::{BrownOptions, Clusters};
use crate::collections::Array;
use crate::preprocessor::Preprocessor;
use crate::text::{Batch, Chunk, Source};
use crate::{Job, Result};

/// The number of characters that encode a word id.
const ENCODED_ID_LENGTH: usize = 6;

/// One direction's classes. Each array has one entry per word, and one for the unknown word.
#[derive(Clone)]
pub struct WordClasses {
    pub conditioning: Array<u8>,
    pub generated: Array<u8>,
}

/// The word classes of both languages.
pub struct LanguageClasses {
    cluster_count: usize,
    /// By side and word. A word that does not occur in the language has class `cluster_count`.
    classes: [Array<u8>; 2],
}

impl LanguageClasses {
    /// Assigns every word to the class of unknown words.
    pub fn without_clusters(word_count: usize) -> Self {
        Self { cluster_count: 0, classes: std::array::from_fn(|_| vec![0; word_count + 1].into()) }
    }

    /// `cluster_count` must not exceed the number of distinct words of either language.
    pub fn train(sample: &TrainingSample, cluster_count: usize, job: &Job) -> Result<Self> {
        let classify = |side| cluster_words(sample, side, cluster_count, job);
        Ok(Self { cluster_count, classes: [classify(0)?, classify(1)?] })
    }

    pub fn class_count(&self) -> usize {
        self.cluster_count + 1
    }

    pub fn to_word_classes(&self, direction: usize) -> WordClasses {
        WordClasses {
            conditioning: self.classes[direction].clone(),
            generated: self.classes[1 - direction].clone(),
        }
    }
}

/// Adapts sentences of word ids to the text that the Brown trainer reads.
struct EncodedIdSource<I> {
    sentences: I,
}

impl<'a, I: Iterator<Item = &'a [u32]>> Source for EncodedIdSource<I> {
    fn next_chunk(&mut self, chunk_bytes: usize) -> Result<Option<Chunk>> {
        let mut batch = Batch::default();
        let mut text = String::new();
        while batch.bytes() < chunk_bytes
            && let Some(sentence) = self.sentences.next()
        {
            text.clear();
            text.extend(sentence.iter().flat_map(|&id| encode_id(id).map(char::from)));
            batch.push_text(&text)?;
        }
        Ok((!batch.is_empty()).then(|| batch.into()))
    }
}

/// Encodes `id` as ASCII characters of 6 bits each, followed by a space.
fn encode_id(id: u32) -> [u8; ENCODED_ID_LENGTH + 1] {
    std::array::from_fn(|index| {
        if index == ENCODED_ID_LENGTH { b' ' } else { b'0' + (id >> (6 * index) & 63) as u8 }
    })
}

/// Returns the class of each word on `side`, followed by that of the unknown word.
fn cluster_words(
    sample: &TrainingSample,
    side: usize,
    cluster_count: usize,
    job: &Job,
) -> Result<Array<u8>> {
    let sentences = (0..sample.pair_count()).map(|index| sample.pair(index)[side]);
    let mut source = EncodedIdSource { sentences };
    let options = BrownOptions { clusters: cluster_count, min_count: 1, exchange: 0 };
    let clusters = Clusters::train(&mut source, Preprocessor::default(), options, job)?;
    let get_class = |id| {
        clusters.find_leaf(&encode_id(id)[..ENCODED_ID_LENGTH]).unwrap_or(cluster_count as u32)
            as u8
    };
    Ok((0..=sample.vocabulary.word_count() as u32).map(get_class).collect::<Vec<_>>().into())
}
