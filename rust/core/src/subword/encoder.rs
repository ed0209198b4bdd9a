//! The general path from text to tokens, which defines the output of every tokenizer.

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::added_tokens::AddedTokenMatchers;
use super::chunk::Chunker;
use super::config::Config;
use super::lexicon::Lexicon;
use super::models::bpe::Merge;
use super::models::merge::Dropout;
use super::models::{CompiledModel, ModelScratch};
use super::normalize::{SPACE_MARKER, SentencePieceNormalizer, with_normalized};
use super::pretokenize::WordSplitter;
use super::token::Token;
use super::traced::TracedStr;
use crate::Result;

#[derive(Clone, Copy, Default, Deserialize)]
pub struct EncodeOptions {
    /// Whether to add the special tokens of the post-processor's template.
    pub add_special_tokens: bool,
    /// Whether special tokens are matched in the text.
    pub parse_special: bool,
    /// The maximum number of ids for a record, including special tokens.
    pub max_length: Option<usize>,
    /// Applies to BPE only.
    pub dropout: Option<DropoutOptions>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct DropoutOptions {
    /// The probability of skipping a merge.
    pub probability: f64,
    pub seed: u64,
}

impl EncodeOptions {
    /// Seeds the dropout of one record from its `text`, so that its ids do not depend on the other
    /// records or on the thread.
    pub(super) fn make_dropout(&self, text: &str) -> Option<Dropout> {
        self.dropout.map(|DropoutOptions { probability, seed }| Dropout {
            probability,
            rng_state: xxh3_64_with_seed(text.as_bytes(), seed),
        })
    }
}

/// The compiled, immutable stages from text to tokens, without the post-processor.
pub struct Encoder {
    pub lexicon: Lexicon,
    pub splitter: WordSplitter,
    pub model: CompiledModel,
    /// The chunker of the fast path, or `None` if no chunker preserves this tokenizer's output.
    pub chunker: Option<Chunker>,
    matchers_without_special: AddedTokenMatchers,
    matchers_with_special: AddedTokenMatchers,
}

impl Encoder {
    pub fn new(
        config: &Config,
        lexicon: Lexicon,
        merges: &[Merge],
        scores: &[f64],
    ) -> Result<Self> {
        let splitter = WordSplitter::new(config)?;
        let splits_at_spaces = can_split_sentencepiece_at_spaces(&splitter, &lexicon);
        let build_matchers = |include_special| {
            AddedTokenMatchers::new(&config.added_tokens, &splitter.normalizers, include_special)
        };
        Ok(Self {
            model: CompiledModel::new(config, &lexicon, merges, scores)?,
            chunker: splitter.chunker.or(splits_at_spaces.then_some(Chunker::Spaces)),
            matchers_without_special: build_matchers(false)?,
            matchers_with_special: build_matchers(true)?,
            lexicon,
            splitter,
        })
    }

    #[inline]
    pub fn added_token_matchers(&self, parse_special: bool) -> &AddedTokenMatchers {
        if parse_special { &self.matchers_with_special } else { &self.matchers_without_special }
    }

    /// Returns the tokens of one normalized, pre-tokenized word.
    #[inline]
    pub fn tokenize_word<'a>(
        &self,
        word: &str,
        scratch: &'a mut ModelScratch,
    ) -> Result<&'a [Token]> {
        self.model.tokenize_word(&self.lexicon, word, scratch)
    }

    /// Calls `emit` with each word or added token of `input` and its tokens, whose ranges are byte
    /// offsets into that word.
    pub fn encode_traced(
        &self,
        input: TracedStr,
        parse_special: bool,
        scratch: &mut ModelScratch,
        mut emit: impl FnMut(TracedStr, &[Token]),
    ) -> Result<()> {
        let matchers = self.added_token_matchers(parse_special);
        matchers.raw.split(input.text, |outer_range, id| {
            let segment = input.slice(outer_range.clone());
            if let Some(id) = id {
                emit(segment, &[Token::new(id, 0..outer_range.len())]);
                return Ok(());
            }
            with_normalized(&self.splitter.normalizers, segment, |normalized| {
                matchers.normalized.split(normalized.text, |inner_range, id| {
                    let segment = normalized.slice(inner_range.clone());
                    if let Some(id) = id {
                        emit(segment, &[Token::new(id, 0..inner_range.len())]);
                        return Ok(());
                    }
                    let is_record_start = outer_range.start + inner_range.start == 0;
                    self.splitter.pre_tokenize(segment, is_record_start, &mut |word| {
                        scratch.poll_cancellation(word.text.len())?;
                        self.tokenize_word(word.text, scratch).map(|tokens| emit(word, tokens))
                    })
                })
            })
        })
    }

    /// Appends the ids of `text` to `ids`.
    pub fn append_ids(
        &self,
        text: &str,
        parse_special: bool,
        scratch: &mut ModelScratch,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        self.encode_traced(TracedStr::untraced(text), parse_special, scratch, |_, tokens| {
            ids.extend(tokens.iter().map(|token| token.id));
        })
    }
}

/// Returns whether this is a `SentencePiece` model in which neither a normalization rule nor a token
/// spans a space.
fn can_split_sentencepiece_at_spaces(splitter: &WordSplitter, lexicon: &Lexicon) -> bool {
    let spans_words = |token: &[u8]| {
        String::from_utf8_lossy(token).trim_start_matches(SPACE_MARKER).contains(SPACE_MARKER)
    };
    splitter.as_sentencepiece().is_some_and(SentencePieceNormalizer::can_split_at_spaces)
        && lexicon.id(SPACE_MARKER.to_string().as_bytes()).is_some()
        && !lexicon.vocabulary.words().any(spans_words)
}
