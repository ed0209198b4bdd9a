//! A language model over the bytes of a `KenLM` binary file.
//!
//! A file gives `<s>` and `</s>` arbitrary ids. [`Predictor`] uses the standard ids, so the two
//! markers exchange ids with the words that have those ids in the file.

use std::fs::File;
use std::path::Path;
use std::sync::OnceLock;

use super::encoding::hash_word;
use super::header::KenlmHeader;
use super::linked_ngrams::add_missing_suffixes;
use super::packed_trie::PackedTrieLayout;
use super::packed_trie_writer::write_packed_trie;
use super::probing::ProbingLayout;
use super::probing_writer::write_probing;
use super::query::{KenlmContext, KenlmLayout, score_word};
use crate::collections::{Array, Span, Vocabulary};
use crate::io::{ModelArchive, write_atomically};
use crate::math::simd::{dispatch, level};
use crate::ngram::model::BackoffModel;
use crate::ngram::score::{Predictor, Scorer, TokenScore};
use crate::ngram::vocabulary::{END, MARKERS, NO_CONTEXT, START, UNKNOWN};
use crate::preprocessor::Preprocessor;
use crate::{Error, Job, Result};

const KIND: &str = "compact-lm";
/// The number of words that are hashed and prefetched together.
const PREFETCH_BATCH: usize = 32;

enum AnyLayout {
    Probing(ProbingLayout),
    Trie(PackedTrieLayout),
}

/// Compiles `$body` once for each layout.
macro_rules! with_layout {
    ($any_layout:expr, $layout:ident => $body:expr) => {
        match &$any_layout {
            AnyLayout::Probing($layout) => $body,
            AnyLayout::Trie($layout) => $body,
        }
    };
}

/// A permutation that exchanges two ids.
#[derive(Clone, Copy)]
struct IdSwap {
    left: u32,
    right: u32,
}

impl IdSwap {
    #[inline(always)]
    fn apply(self, id: u32) -> u32 {
        if id == self.left {
            self.right
        } else if id == self.right {
            self.left
        } else {
            id
        }
    }
}

pub struct KenlmBinary {
    bytes: Array<u8>,
    header: KenlmHeader,
    layout: AnyLayout,
    pub preprocessor: Preprocessor,
    word_count: u32,
    word_list_offset: usize,
    /// Applying this swap and then `end_swap` converts a file id to a standard id.
    start_swap: IdSwap,
    end_swap: IdSwap,
    vocabulary: OnceLock<Vocabulary>,
}

impl KenlmBinary {
    fn from_bytes(bytes: Array<u8>, preprocessor: Preprocessor) -> Result<Self> {
        let (header, mut reader) = KenlmHeader::read(&bytes)?;
        let layout = if header.kind.is_trie() {
            AnyLayout::Trie(PackedTrieLayout::read(&header, &mut reader)?)
        } else {
            AnyLayout::Probing(ProbingLayout::read(&header, &mut reader)?)
        };
        let word_count = with_layout!(layout, layout => layout.word_count());
        let [start_id, end_id] = [START, END].map(|marker| {
            let hash = hash_word(MARKERS[marker as usize].as_bytes());
            with_layout!(layout, layout => layout.find_word(hash))
        });
        if start_id == UNKNOWN || end_id == UNKNOWN || start_id == end_id {
            return Err(Error::format("the model lacks <s> or </s>"));
        }
        let start_swap = IdSwap { left: start_id, right: START };
        let end_swap = IdSwap { left: start_swap.apply(end_id), right: END };
        let word_list = reader.remaining();
        let is_word_list_valid = || {
            word_list.starts_with(b"<unk>\0")
                && memchr::memchr_iter(0, word_list).count() == word_count as usize
        };
        if header.has_word_list && !is_word_list_valid() {
            return Err(Error::corrupt_model("its list of words is truncated or misaligned"));
        }
        Ok(Self {
            word_list_offset: reader.offset(),
            bytes,
            header,
            layout,
            preprocessor,
            word_count,
            start_swap,
            end_swap,
            vocabulary: OnceLock::new(),
        })
    }

    /// Maps the file at `path` into memory.
    pub fn open(path: &Path, preprocessor: Preprocessor) -> Result<Self> {
        let bytes = Array::map(File::open(path).map_err(Error::io(path))?, path)?;
        Self::from_bytes(bytes, preprocessor).map_err(|error| Error::in_file(path, error))
    }

    /// Converts `model` to the probing layout, which is the fastest.
    pub fn build_probing(model: &BackoffModel, job: &Job) -> Result<Self> {
        let bytes = write_probing(&add_missing_suffixes(model, job)?, job)?;
        Self::from_bytes(bytes.into(), model.preprocessor.clone())
    }

    /// Converts `model` to the trie layout with compressed pointers. If `bits` is set, the values
    /// are quantized to that width.
    pub fn build_trie(model: &BackoffModel, bits: Option<u8>, job: &Job) -> Result<Self> {
        let bytes = write_packed_trie(&add_missing_suffixes(model, job)?, bits, job)?;
        Self::from_bytes(bytes.into(), model.preprocessor.clone())
    }

    /// Returns the number of n-grams of each order.
    pub fn sizes(&self) -> &[u64] {
        &self.header.counts
    }

    pub fn order(&self) -> usize {
        self.header.counts.len()
    }

    pub fn has_word_list(&self) -> bool {
        self.header.has_word_list
    }

    /// Writes the `KenLM` file.
    pub fn export(&self, path: &Path, job: &Job) -> Result<()> {
        write_atomically(path, |output| {
            self.bytes
                .chunks(1 << 22)
                .try_for_each(|chunk| job.check_cancelled().and_then(|()| output.write(chunk)))
        })
    }

    pub fn to_archive(&self) -> ModelArchive {
        let options =
            serde_json::json!({ "order": self.order(), "layout": self.header.kind.name() });
        let mut archive = ModelArchive::new(KIND, options);
        self.preprocessor.store(&mut archive);
        archive.put("image", &self.bytes);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        Self::from_bytes(archive.get("image")?, Preprocessor::restore(archive)?)
    }

    /// Returns whether `word` is in the vocabulary. As in `KenLM`, `<unk>` is not.
    pub fn contains_word(&self, word: &[u8]) -> bool {
        with_layout!(self.layout, layout => layout.find_word(hash_word(word))) != UNKNOWN
    }

    #[inline(always)]
    fn to_standard_id(&self, file_id: u32) -> u32 {
        self.end_swap.apply(self.start_swap.apply(file_id))
    }

    #[inline(always)]
    fn to_file_id(&self, standard_id: u32) -> u32 {
        self.start_swap.apply(self.end_swap.apply(standard_id))
    }

    /// Sets `context` to the start of a sentence.
    pub fn begin_sentence(&self, context: &mut KenlmContext) {
        let word = self.to_file_id(START);
        let entry = with_layout!(self.layout, layout => layout.get_unigram(word));
        context.clear();
        context.push((word, entry.log10_backoff));
    }

    /// Scores `word` after `context`. `next_context` receives the shortest context that gives later
    /// words the correct scores.
    #[inline]
    pub fn score_word(
        &self,
        context: &KenlmContext,
        word: &[u8],
        next_context: &mut KenlmContext,
    ) -> TokenScore {
        let hash = hash_word(word);
        let order = self.order();
        with_layout!(self.layout, layout => {
            score_word(layout, order, context, layout.find_word(hash), next_context)
        })
    }
}

impl Predictor for KenlmBinary {
    fn preprocessor(&self) -> &Preprocessor {
        &self.preprocessor
    }

    /// Returns only the markers if the file has no word list.
    fn vocabulary(&self) -> &Vocabulary {
        self.vocabulary.get_or_init(|| {
            if !self.has_word_list() {
                return Vocabulary::new(&MARKERS.map(str::as_bytes));
            }
            let words: Vec<_> =
                self.bytes[self.word_list_offset..].split(|&byte| byte == 0).collect();
            let get_word =
                |id| words.get(self.to_file_id(id) as usize).copied().unwrap_or_default();
            Vocabulary::new(&(0..self.word_count).map(get_word).collect::<Vec<_>>())
        })
    }

    fn look_up_ids(&self, padded_text: &[u8], spans: &[Span], ids: &mut Vec<u32>) {
        with_layout!(self.layout, layout => for spans in spans.chunks(PREFETCH_BATCH) {
            let mut hashes = [0; PREFETCH_BATCH];
            for (hash, span) in hashes.iter_mut().zip(spans) {
                *hash = hash_word(&padded_text[span.range()]);
                layout.prefetch_word(*hash);
            }
            let hashes = hashes[..spans.len()].iter();
            ids.extend(hashes.map(|&hash| self.to_standard_id(layout.find_word(hash))));
        });
    }

    fn predict(&self, ids: &[u32], scorer: &mut Scorer) {
        let order = self.order();
        let start_id = self.to_file_id(START);
        let Scorer { token_scores: output, kenlm_window, .. } = scorer;
        dispatch!(level(), _ => with_layout!(self.layout, layout => {
            kenlm_window.score_ids(layout, order, start_id, ids, |id| self.to_file_id(id), output);
        }));
    }

    fn compute_distribution(&self, history: &[u32]) -> Vec<f32> {
        let order = self.order();
        let mut context = KenlmContext::new();
        let mut next_context = KenlmContext::new();
        with_layout!(self.layout, layout => {
            for &id in history.iter().filter(|&&id| id != NO_CONTEXT) {
                score_word(layout, order, &context, self.to_file_id(id), &mut next_context);
                std::mem::swap(&mut context, &mut next_context);
            }
            let compute_probability = |id| {
                let word = self.to_file_id(id);
                let score = score_word(layout, order, &context, word, &mut next_context);
                if id == START { 0.0 } else { 10f32.powf(score.log10) }
            };
            (0..self.word_count).map(compute_probability).collect()
        })
    }
}
