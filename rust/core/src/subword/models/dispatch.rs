//! One interface over the three models: push a batch of words, segment it, and read the tokens.

use super::bpe::{Bpe, Merge};
use super::merge::{Dropout, SymbolBuffer};
use super::unigram::{Lattice, Unigram};
use super::wordpiece::{WordPiece, WordPieceScratch};
use crate::subword::config::{Config, ModelConfig, Normalizer, PreTokenizer};
use crate::subword::lexicon::Lexicon;
use crate::subword::token::{NONE, Token};
use crate::{Error, Job, Result};

/// The exclusive upper bound of the ranks of merges.
const MAX_RANK: u32 = 1 << 27;
/// The number of bytes that are processed between two checks for cancellation.
const CANCELLATION_INTERVAL: usize = 1 << 16;

/// The buffers that one thread needs to run a model on a batch of words.
#[derive(Default)]
pub struct ModelScratch {
    /// The tokens of the most recent word.
    pub tokens: Vec<Token>,
    pub symbols: SymbolBuffer,
    wordpiece: WordPieceScratch,
    pub lattice: Lattice,
    pub dropout: Option<Dropout>,
    /// The job to poll for cancellation, also within a long word.
    pub job: Option<Job>,
    bytes_since_check: usize,
}

impl ModelScratch {
    pub fn clear(&mut self) {
        self.tokens.clear();
        self.symbols.clear();
        self.lattice.clear();
    }

    /// Records `byte_count` bytes of work, and checks for cancellation at a fixed interval.
    #[inline]
    pub fn poll_cancellation(&mut self, byte_count: usize) -> Result<()> {
        self.bytes_since_check += byte_count;
        if self.bytes_since_check < CANCELLATION_INTERVAL {
            return Ok(());
        }
        self.bytes_since_check = 0;
        self.job.as_ref().map_or(Ok(()), Job::check_cancelled)
    }
}

pub enum CompiledModel {
    Bpe(Bpe),
    WordPiece(WordPiece),
    Unigram(Unigram),
}

impl CompiledModel {
    /// Validates `merges` and `scores` against `lexicon`, and builds the model's lookup tables.
    pub fn new(
        config: &Config,
        lexicon: &Lexicon,
        merges: &[Merge],
        scores: &[f64],
    ) -> Result<Self> {
        validate_byte_level(config)?;
        let token_count = lexicon.vocabulary.word_count();
        let is_out_of_range = |id: u32| id as usize >= token_count;
        Ok(match &config.model {
            ModelConfig::Bpe(options) => {
                if merges.iter().any(|&Merge { left, right, merged, rank }| {
                    [left, right, merged].into_iter().any(is_out_of_range) || rank >= MAX_RANK
                }) {
                    return Err(Error::corrupt_model("a merge has an id or a rank out of range"));
                }
                let user_symbols = match &config.normalizer {
                    Some(Normalizer::SentencePiece { user_symbols, .. }) => &user_symbols[..],
                    _ => &[],
                };
                Self::Bpe(Bpe::new(lexicon, merges, options, config.is_byte_level(), user_symbols)?)
            }
            ModelConfig::WordPiece {
                unk_token,
                continuing_subword_prefix,
                max_input_chars_per_word,
            } => Self::WordPiece(WordPiece::new(
                lexicon,
                lexicon.require_id(unk_token)?,
                continuing_subword_prefix,
                *max_input_chars_per_word,
            )),
            &ModelConfig::Unigram { unk_id, byte_fallback } => {
                if scores.len() != token_count || unk_id.is_some_and(is_out_of_range) {
                    return Err(Error::corrupt_model("scores or unk_id do not match the tokens"));
                }
                let rounds_to_f32 = config.is_sentencepiece();
                Self::Unigram(Unigram::new(lexicon, scores, unk_id, byte_fallback, rounds_to_f32))
            }
        })
    }

    /// Adds `word` to the batch in `scratch`.
    #[inline]
    pub fn push_word(&self, lexicon: &Lexicon, word: &str, scratch: &mut ModelScratch) {
        let ModelScratch { tokens, symbols, wordpiece, lattice, dropout, .. } = scratch;
        match self {
            Self::Bpe(model) => model.push_word(lexicon, word, dropout.is_none(), tokens, symbols),
            Self::WordPiece(model) => model.push_word(word, wordpiece, &mut symbols.ids),
            Self::Unigram(_) => lattice.push_word(word, 0.0),
        }
    }

    /// Runs the model on the batch in `scratch`. Unigram leaves its best paths in `scratch.lattice`.
    /// The other models leave their ids in `scratch.symbols.ids`, with `NONE` in the unused slots.
    pub fn segment_words(&self, lexicon: &Lexicon, scratch: &mut ModelScratch) -> Result<()> {
        let ModelScratch { symbols, wordpiece, lattice, dropout, job, .. } = scratch;
        let job = job.as_ref();
        match self {
            Self::Bpe(model) => model.merge_words(symbols, dropout.as_mut(), job),
            Self::WordPiece(model) => model.match_words(lexicon, wordpiece, &mut symbols.ids, job),
            Self::Unigram(model) => model.run_viterbi(lattice, job),
        }
    }

    /// Returns the tokens of one word, with their byte ranges.
    #[inline]
    pub fn tokenize_word<'a>(
        &self,
        lexicon: &Lexicon,
        word: &str,
        scratch: &'a mut ModelScratch,
    ) -> Result<&'a [Token]> {
        scratch.clear();
        self.push_word(lexicon, word, scratch);
        self.segment_words(lexicon, scratch)?;
        if let Self::Unigram(model) = self {
            model.backtrack(lexicon, &scratch.lattice, 0, &mut scratch.tokens)?;
        } else {
            merge_token_ranges(&scratch.symbols.ids, &mut scratch.tokens);
        }
        Ok(&scratch.tokens)
    }
}

fn validate_byte_level(config: &Config) -> Result<()> {
    let steps = config.pre_tokenizers();
    let Some(index) = steps.iter().position(|step| matches!(step, PreTokenizer::ByteLevel(_)))
    else {
        return Ok(());
    };
    let is_absent = |affix: &Option<String>| affix.as_ref().is_none_or(String::is_empty);
    if let ModelConfig::Bpe(options) = &config.model
        && is_absent(&options.continuing_subword_prefix)
        && is_absent(&options.end_of_word_suffix)
        && index + 1 == steps.len()
    {
        return Ok(());
    }
    Err(Error::format(
        "ByteLevel is supported only as the last pre-tokenizer of a BPE model without affixes",
    ))
}

/// Replaces the initial `tokens` of a word with its final tokens. `symbol_ids` has an entry for each
/// initial token, which is `NONE` if that token was merged into the previous one. If `tokens` is
/// empty, the initial tokens are the bytes of the word.
fn merge_token_ranges(symbol_ids: &[u32], tokens: &mut Vec<Token>) {
    if tokens.is_empty() {
        tokens.extend((0..symbol_ids.len()).map(|offset| Token::new(NONE, offset..offset + 1)));
    }
    let mut token_count = 0;
    for (index, &id) in symbol_ids.iter().enumerate() {
        if id == NONE {
            tokens[token_count - 1].end = tokens[index].end;
        } else {
            tokens[token_count] = Token { id, ..tokens[index] };
            token_count += 1;
        }
    }
    tokens.truncate(token_count);
}
