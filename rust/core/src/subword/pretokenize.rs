//! Pre-tokenizers, which split normalized text into the words that the model receives.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use unicode_categories::UnicodeCategories;

use super::chunk::{Chunker, is_letter, split_into_chunks};
use super::config::DelimiterBehavior::{
    self, Contiguous, Isolated, MergedWithNext, MergedWithPrevious, Removed,
};
use super::config::{Config, Metaspace, PreTokenizer, PrependScheme};
use super::normalize::{NormalizerStep, SentencePieceNormalizer, with_normalized};
use super::pattern::{Pattern, find_matches};
use super::traced::{TracedStr, TracedString};
use crate::Result;

/// The first code point that BERT treats as an ideograph.
const FIRST_IDEOGRAPH: usize = 0x3400;

type WordCallback<'a> = &'a mut dyn FnMut(TracedStr) -> Result<()>;

/// A compiled pre-tokenizer.
enum PreTokenizerStep {
    Characters { is_delimiter: fn(char) -> bool, behavior: DelimiterBehavior },
    Regex { regex: fancy_regex::Regex, behavior: DelimiterBehavior, invert: bool },
    Metaspace(Metaspace),
    PrefixSpace,
    Gpt2,
}

/// The normalizers and pre-tokenizers of a tokenizer, which together convert text to words.
pub struct WordSplitter {
    pub normalizers: Vec<NormalizerStep>,
    pre_tokenizers: Vec<PreTokenizerStep>,
    /// A chunker that never splits or changes a word, if one is known for this configuration.
    pub chunker: Option<Chunker>,
    /// For BERT, the memoized result of [`Self::normalize_letter`] for each code point below
    /// `FIRST_IDEOGRAPH`: 0 if it is not yet computed, and `u32::MAX` for `None`. Empty otherwise.
    normalized_letters: Vec<AtomicU32>,
}

impl WordSplitter {
    pub fn new(config: &Config) -> Result<Self> {
        let pre_tokenizers = compile_pre_tokenizers(config)?;
        let normalizers =
            config.normalizers().into_iter().map(NormalizerStep::new).collect::<Result<_>>()?;
        let chunker = Chunker::for_config(config);
        let is_bert = matches!(chunker, Some(Chunker::Bert { .. }));
        let normalized_letters = bytemuck::zeroed_vec(if is_bert { FIRST_IDEOGRAPH } else { 0 });
        Ok(Self { normalizers, pre_tokenizers, chunker, normalized_letters })
    }

    /// Normalizes the record `text`, and calls `emit` with each of its words.
    pub fn for_each_word(&self, text: &str, emit: WordCallback) -> Result<()> {
        with_normalized(&self.normalizers, TracedStr::untraced(text), |normalized| {
            self.pre_tokenize(normalized, true, emit)
        })
    }

    /// Calls `emit` with each word of the normalized text `input`.
    pub fn pre_tokenize(
        &self,
        input: TracedStr,
        is_record_start: bool,
        emit: WordCallback,
    ) -> Result<()> {
        apply_steps(&self.pre_tokenizers, input, is_record_start, emit)
    }

    /// A fast path for BERT. If `chunk` is one word and each of its characters normalizes to one
    /// character, sets `output` to the normalized word and returns `true`.
    #[inline]
    pub fn try_normalize_bert_word(&self, chunk: &str, output: &mut TracedString) -> bool {
        output.truncate(0);
        chunk.trim_start_matches(' ').chars().all(|character| {
            let code_point = self.normalized_letters.get(character as usize).map(|entry| {
                if entry.load(Relaxed) == 0 {
                    let letter = self.normalize_letter(character);
                    entry.store(letter.map_or(u32::MAX, u32::from), Relaxed);
                }
                entry.load(Relaxed)
            });
            code_point.and_then(char::from_u32).map(|letter| output.push(letter, None)).is_some()
        }) && !output.as_str().is_empty()
    }

    /// Returns the normalized form of `character`, if both are a single letter or ASCII digit.
    #[cold]
    fn normalize_letter(&self, character: char) -> Option<char> {
        let is_alphanumeric = |character: char| is_letter(character) || character.is_ascii_digit();
        let parse_char = |normalized: TracedStr| Ok(normalized.text.parse().ok());
        let mut buffer = [0; 4];
        let input = TracedStr::untraced(character.encode_utf8(&mut buffer));
        let letter = with_normalized(&self.normalizers, input, parse_char).ok()?;
        letter.filter(|&letter| is_alphanumeric(character) && is_alphanumeric(letter))
    }

    /// Returns the normalizer of a `SentencePiece` model, if that is the only step.
    pub fn as_sentencepiece(&self) -> Option<&SentencePieceNormalizer> {
        match (&self.normalizers[..], &self.pre_tokenizers[..]) {
            ([NormalizerStep::SentencePiece(normalizer)], []) => Some(normalizer),
            _ => None,
        }
    }

    /// Returns whether each chunk is exactly one word that needs no normalization.
    pub fn chunks_are_words(&self) -> bool {
        self.chunker == Some(Chunker::Gpt2)
    }

    pub fn adds_prefix_space(&self) -> bool {
        self.pre_tokenizers.iter().any(|step| matches!(step, PreTokenizerStep::PrefixSpace))
    }
}

fn is_punctuation(character: char) -> bool {
    if character.is_ascii() {
        character.is_ascii_punctuation()
    } else {
        !is_letter(character) && character.is_punctuation()
    }
}

fn compile_pre_tokenizers(config: &Config) -> Result<Vec<PreTokenizerStep>> {
    let split_at_chars = |is_delimiter: fn(char) -> bool, behavior| PreTokenizerStep::Characters {
        is_delimiter,
        behavior,
    };
    let split_at_pattern = |pattern: &Pattern, behavior, invert| {
        pattern.compile().map(|regex| PreTokenizerStep::Regex { regex, behavior, invert })
    };
    let mut steps = Vec::new();
    for pre_tokenizer in config.pre_tokenizers() {
        match *pre_tokenizer {
            PreTokenizer::ByteLevel(options) => {
                steps.extend(options.add_prefix_space.then_some(PreTokenizerStep::PrefixSpace));
                steps.extend(options.use_regex.then_some(PreTokenizerStep::Gpt2));
            }
            PreTokenizer::BertPreTokenizer => {
                steps.push(split_at_chars(char::is_whitespace, Removed));
                steps.push(split_at_chars(is_punctuation, Isolated));
            }
            PreTokenizer::WhitespaceSplit => {
                steps.push(split_at_chars(char::is_whitespace, Removed));
            }
            PreTokenizer::Whitespace => {
                let pattern = Pattern::Regex(r"\w+|[^\w\s]+".into());
                steps.push(split_at_pattern(&pattern, Removed, true)?);
            }
            PreTokenizer::Metaspace(options) => steps.push(PreTokenizerStep::Metaspace(options)),
            PreTokenizer::Split { ref pattern, behavior, invert } => {
                steps.push(split_at_pattern(pattern, behavior, invert)?);
            }
            PreTokenizer::Digits { individual_digits } => {
                let behavior = if individual_digits { Isolated } else { Contiguous };
                steps.push(split_at_chars(char::is_numeric, behavior));
            }
            PreTokenizer::Punctuation { behavior } => {
                steps.push(split_at_chars(is_punctuation, behavior));
            }
            PreTokenizer::Sequence { .. } => {}
        }
    }
    Ok(steps)
}

/// Splits `input` with the first of `steps`, and each resulting part with the later steps.
fn apply_steps(
    steps: &[PreTokenizerStep],
    input: TracedStr,
    is_record_start: bool,
    emit: WordCallback,
) -> Result<()> {
    let text = input.text;
    if text.is_empty() {
        return Ok(());
    }
    let Some((step, later_steps)) = steps.split_first() else { return emit(input) };
    let mut recurse = |parent: TracedStr, range: Range<usize>| {
        let is_record_start = is_record_start && range.start == 0;
        apply_steps(later_steps, parent.slice(range), is_record_start, emit)
    };
    let to_range = |(offset, matched): (usize, &str)| offset..offset + matched.len();
    match *step {
        PreTokenizerStep::Characters { is_delimiter, behavior } => {
            let matches = text.match_indices(is_delimiter).map(to_range);
            split_at_matches(text.len(), matches, behavior, false, |range| recurse(input, range))
        }
        PreTokenizerStep::Regex { ref regex, behavior, invert } => {
            let matches = find_matches(regex, text)?.into_iter();
            split_at_matches(text.len(), matches, behavior, invert, |range| recurse(input, range))
        }
        PreTokenizerStep::Gpt2 => {
            split_into_chunks(Chunker::Gpt2, text).try_for_each(|range| recurse(input, range))
        }
        PreTokenizerStep::PrefixSpace => {
            let mut prefixed = TracedString::with_capacity(text.len() + 1);
            prefixed.push_str(if text.starts_with(' ') { "" } else { " " }, input.origin(0));
            prefixed.append(input);
            recurse(prefixed.view(), 0..prefixed.as_str().len())
        }
        PreTokenizerStep::Metaspace(options) => {
            let marked = replace_spaces(options, input, is_record_start);
            let marked = marked.view();
            let markers = marked.text.match_indices(options.replacement);
            let matches = markers.filter(|_| options.split).map(to_range);
            split_at_matches(marked.text.len(), matches, MergedWithNext, false, |range| {
                recurse(marked, range)
            })
        }
    }
}

/// Replaces the spaces of `input` with `options.replacement`, and prepends one if the scheme
/// requires it.
fn replace_spaces(options: Metaspace, input: TracedStr, is_record_start: bool) -> TracedString {
    let marker = options.replacement;
    let mut output = TracedString::with_capacity(input.text.len() + 8);
    let should_prepend = match options.prepend_scheme() {
        PrependScheme::Always => true,
        PrependScheme::First => is_record_start,
        PrependScheme::Never => false,
    };
    if should_prepend && !input.text.starts_with([' ', marker]) {
        output.push(marker, input.origin(0));
    }
    for (offset, character) in input.text.char_indices() {
        output.push(if character == ' ' { marker } else { character }, input.origin(offset));
    }
    output
}

/// Calls `emit` with the range of each part of a text of `length` bytes. The delimiters are
/// `matches`, or the ranges between them if `invert`.
fn split_at_matches(
    length: usize,
    matches: impl Iterator<Item = Range<usize>>,
    behavior: DelimiterBehavior,
    invert: bool,
    mut emit: impl FnMut(Range<usize>) -> Result<()>,
) -> Result<()> {
    struct PendingPart {
        range: Range<usize>,
        ends_with_delimiter: bool,
    }
    let mut pending: Option<PendingPart> = None;
    let mut push_segment = |range: Range<usize>, is_delimiter: bool| {
        if behavior == Removed && is_delimiter {
            return Ok(());
        }
        if let Some(part) = &mut pending
            && match behavior {
                MergedWithPrevious => is_delimiter && !part.ends_with_delimiter,
                MergedWithNext => part.ends_with_delimiter && !is_delimiter,
                Contiguous => part.ends_with_delimiter == is_delimiter,
                Removed | Isolated => false,
            }
        {
            part.range.end = range.end;
            part.ends_with_delimiter = is_delimiter;
            return Ok(());
        }
        let finished = pending.replace(PendingPart { range, ends_with_delimiter: is_delimiter });
        finished.map_or(Ok(()), |part| emit(part.range))
    };
    let mut previous_end = 0;
    for range in matches {
        if range.start > previous_end {
            push_segment(previous_end..range.start, invert)?;
        }
        previous_end = range.end;
        push_segment(range, !invert)?;
    }
    if previous_end < length {
        push_segment(previous_end..length, invert)?;
    }
    pending.map_or(Ok(()), |part| emit(part.range))
}
