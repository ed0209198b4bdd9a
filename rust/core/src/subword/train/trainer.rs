//! The entry point of training. It assigns the first ids, and runs the trainer of the model.

use std::cmp::Reverse;

use super::bpe::train_bpe;
use super::options::TrainOptions;
use super::unigram::train_unigram;
use crate::collections::{Interner, Vocabulary};
use crate::subword::config::{AddedToken, Config, ModelConfig};
use crate::subword::counts::WordCounts;
use crate::subword::tokenizer::Tokenizer;
use crate::{Error, Job, Parameter, Result, message};

/// Trains a tokenizer with the components of `config`.
///
/// If there is a `base` tokenizer, `config` is its configuration, and its ids and merges are kept.
/// Otherwise `config` has no added tokens.
pub fn train_tokenizer(
    counts: &WordCounts,
    mut config: Config,
    base: Option<&Tokenizer>,
    options: &TrainOptions,
    job: &Job,
) -> Result<Tokenizer> {
    let lists_merges = matches!(config.model, ModelConfig::Bpe(_)) && !config.is_sentencepiece();
    if base.is_some() && !lists_merges {
        return Err(Error::invalid(message![
            Parameter::new("base"),
            " must be a BPE tokenizer that lists its merges"
        ]));
    }
    counts.validate_same_splitting(&config)?;
    let words = select_words_within_budget(counts, job)?;
    let mut tokens = Interner::with_capacity(1024);
    if let Some(base) = base {
        intern_base_tokens(base, &mut tokens)?;
    }
    for content in &options.special_tokens {
        let id = tokens.intern(content.as_bytes());
        if config.added_tokens.iter().all(|token| token.id != id) {
            config.added_tokens.push(AddedToken {
                id,
                content: content.clone(),
                special: true,
                ..AddedToken::default()
            });
        }
    }
    let (merges, scores) = match config.model {
        ModelConfig::Unigram { byte_fallback, .. } => {
            (Vec::new(), train_unigram(&words, byte_fallback, options, &mut tokens, job)?)
        }
        _ => (train_bpe(&words, &config, base, options, &mut tokens, job)?, Vec::new()),
    };
    let token_count = tokens.word_count();
    if token_count < options.vocab_size {
        job.add_notice(message![
            "the text allows only {token_count} tokens, although ",
            Parameter::new("vocab_size"),
            format!(" is {}", options.vocab_size)
        ]);
    }
    let vocabulary =
        Vocabulary::new(&(0..token_count as u32).map(|id| tokens.word(id)).collect::<Vec<_>>());
    Tokenizer::from_parts(config, vocabulary, merges, scores)
}

/// Adds the tokens of `base` to the empty `tokens`, with the same ids.
fn intern_base_tokens(base: &Tokenizer, tokens: &mut Interner) -> Result<()> {
    for id in 0..base.size() as u32 {
        let token = base.token(id);
        if token.is_empty() || tokens.intern(token.as_bytes()) != id {
            return Err(Error::invalid(message![
                "training cannot continue from ",
                Parameter::new("base"),
                ", because its id {id} is unused or repeats a token"
            ]));
        }
    }
    Ok(())
}

/// Returns as many of the most frequent words as fit in the memory budget, with their counts.
fn select_words_within_budget<'a>(
    counts: &'a WordCounts,
    job: &Job,
) -> Result<Vec<(&'a str, u64)>> {
    /// An upper bound on the memory that either trainer needs for each byte of the distinct words.
    const MEMORY_PER_WORD_BYTE: usize = 80;
    let mut words: Vec<_> = counts.entries().filter(|(word, _)| !word.is_empty()).collect();
    if words.is_empty() {
        return Err(Error::Empty("words to train on"));
    }
    let corpus_bytes: u128 =
        words.iter().map(|&(word, count)| word.len() as u128 * u128::from(count)).sum();
    if corpus_bytes >= 1 << 63 {
        return Err(Error::invalid("the counts represent more than 2^63 bytes of text"));
    }
    let mut available_bytes = (job.memory_budget() / MEMORY_PER_WORD_BYTE).min(1 << 30);
    if words.iter().map(|(word, _)| word.len()).sum::<usize>() > available_bytes {
        words.sort_by_key(|&(word, count)| (Reverse(count), word.len()));
        let word_count = words.len();
        words.retain(|(word, _)| {
            let fits = word.len() <= available_bytes;
            available_bytes -= if fits { word.len() } else { 0 };
            fits
        });
        let omitted_count = word_count - words.len();
        job.add_notice(message![
            "the rarest words were omitted to stay within ",
            Parameter::new("memory"),
            ": {omitted_count} of {word_count}"
        ]);
    }
    Ok(words)
}
