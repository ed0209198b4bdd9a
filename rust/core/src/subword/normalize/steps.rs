//! The normalizers of `tokenizer.json`, and their application in sequence.

use unicode_categories::UnicodeCategories;
use unicode_normalization_alignments::UnicodeNormalization;
use unicode_normalization_alignments::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

use super::charsmap::Charsmap;
use super::sentencepiece::SentencePieceNormalizer;
use crate::Result;
use crate::subword::chunk::is_letter;
use crate::subword::config::Normalizer;
use crate::subword::pattern::find_matches;
use crate::subword::traced::{TracedStr, TracedString};

/// A compiled normalizer.
pub enum NormalizerStep {
    /// A normalizer that needs no compilation.
    Simple(Normalizer),
    Replace {
        regex: fancy_regex::Regex,
        replacement: String,
    },
    Precompiled {
        charsmap: Charsmap,
        unchanged_ascii: Box<[bool; 256]>,
    },
    SentencePiece(Box<SentencePieceNormalizer>),
}

impl NormalizerStep {
    pub fn new(normalizer: &Normalizer) -> Result<Self> {
        Ok(match normalizer {
            Normalizer::Replace { pattern, content } => {
                Self::Replace { regex: pattern.compile()?, replacement: content.clone() }
            }
            Normalizer::Precompiled { precompiled_charsmap } => {
                let charsmap = Charsmap::from_base64(precompiled_charsmap)?;
                let unchanged_ascii = Box::new(charsmap.find_unchanged_ascii());
                Self::Precompiled { charsmap, unchanged_ascii }
            }
            Normalizer::SentencePiece {
                precompiled_charsmap,
                add_dummy_prefix,
                remove_extra_whitespaces,
                user_symbols,
            } => Self::SentencePiece(Box::new(SentencePieceNormalizer::new(
                Charsmap::from_base64(precompiled_charsmap)?,
                user_symbols,
                *add_dummy_prefix,
                *remove_extra_whitespaces,
            ))),
            _ => Self::Simple(normalizer.clone()),
        })
    }

    /// Writes the normalized `input` to the empty `output`.
    fn apply(&self, input: TracedStr, output: &mut TracedString) -> Result<()> {
        match self {
            Self::Simple(normalizer) => apply_simple(normalizer, input, output),
            Self::Replace { regex, replacement } => {
                let mut copied_end = 0;
                for range in find_matches(regex, input.text)? {
                    output.append(input.slice(copied_end..range.start));
                    output.push_str(replacement, input.origin(range.end.saturating_sub(1)));
                    copied_end = range.end;
                }
                output.append(input.slice(copied_end..input.text.len()));
            }
            Self::Precompiled { charsmap, unchanged_ascii } => {
                if input.text.bytes().all(|byte| unchanged_ascii[byte as usize]) {
                    output.append(input);
                } else {
                    let edits = compute_grapheme_edits(charsmap, input.text);
                    output.append_edited(input, edits.into_iter());
                }
            }
            Self::SentencePiece(normalizer) => normalizer.normalize(input, output),
        }
        Ok(())
    }
}

/// Applies `steps` to `input`, and calls `callback` with the result. Without steps, it does not copy.
pub fn with_normalized<T>(
    steps: &[NormalizerStep],
    input: TracedStr,
    callback: impl FnOnce(TracedStr) -> Result<T>,
) -> Result<T> {
    let Some((step, later_steps)) = steps.split_first() else { return callback(input) };
    let mut output = TracedString::with_capacity(input.text.len() * 3 / 2 + 8);
    step.apply(input, &mut output)?;
    with_normalized(later_steps, output.view(), callback)
}

fn push_lowercase(character: char, push: &mut dyn FnMut(char)) {
    character.to_lowercase().for_each(push);
}

fn apply_simple(normalizer: &Normalizer, input: TracedStr, output: &mut TracedString) {
    let text = input.text;
    match *normalizer {
        Normalizer::BertNormalizer { lowercase, .. }
            if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) =>
        {
            output.append(input);
            if lowercase {
                output.make_ascii_lowercase();
            }
        }
        Normalizer::BertNormalizer {
            clean_text,
            handle_chinese_chars,
            strip_accents,
            lowercase,
        } => {
            let cleaned = clean_bert_text(input, clean_text, handle_chinese_chars);
            fold_bert_text(cleaned, strip_accents.unwrap_or(lowercase), lowercase, output);
        }
        Normalizer::Lowercase => output.append_mapped(input, push_lowercase),
        Normalizer::StripAccents => output.append_mapped(input, |character, push| {
            if !is_combining_mark(character) {
                push(character);
            }
        }),
        Normalizer::NFC | Normalizer::NFD | Normalizer::NFKC | Normalizer::NFKD
            if text.is_ascii() =>
        {
            output.append(input);
        }
        Normalizer::NFC => output.append_edited(input, text.nfc()),
        Normalizer::NFD => output.append_edited(input, text.nfd()),
        Normalizer::NFKC => output.append_edited(input, text.nfkc()),
        Normalizer::NFKD => output.append_edited(input, text.nfkd()),
        Normalizer::Strip { strip_left, strip_right } => {
            let end = if strip_right { text.trim_end().len() } else { text.len() };
            let start = if strip_left { end - text[..end].trim_start().len() } else { 0 };
            output.append(input.slice(start..end));
        }
        Normalizer::Prepend { ref prepend } if !text.is_empty() => {
            output.push_str(prepend, input.origin(0));
            output.append(input);
        }
        _ => output.append(input),
    }
}

/// The first half of `BertNormalizer`. With `clean_text`, it removes control characters and maps
/// whitespace to spaces. With `handle_chinese_chars`, it surrounds ideographs with spaces.
fn clean_bert_text(input: TracedStr, clean_text: bool, handle_chinese_chars: bool) -> TracedString {
    let mut output = TracedString::with_capacity(input.text.len());
    output.append_mapped(input, |character, push| match character {
        '\t' | '\n' | '\r' if clean_text => push(' '),
        _ if handle_chinese_chars && is_ideograph(character) => {
            [' ', character, ' '].into_iter().for_each(push);
        }
        _ if is_letter(character) => push(character),
        _ if clean_text && (character == '\u{fffd}' || character.is_other()) => {}
        _ if clean_text && character.is_whitespace() => push(' '),
        _ => push(character),
    });
    output
}

/// The second half of `BertNormalizer`, which folds accents and case.
fn fold_bert_text(
    mut input: TracedString,
    strip_accents: bool,
    lowercase: bool,
    output: &mut TracedString,
) {
    if strip_accents {
        let mut decomposed = TracedString::with_capacity(input.as_str().len());
        decomposed.append_edited(input.view(), input.as_str().nfd());
        input = decomposed;
    }
    let is_accent = |character: char| {
        character >= '\u{300}' && !is_letter(character) && character.is_mark_nonspacing()
    };
    output.append_mapped(input.view(), |character, push| match character {
        _ if strip_accents && is_accent(character) => {}
        _ if lowercase => push_lowercase(character, push),
        _ => push(character),
    });
}

/// Returns whether `character` is in a CJK block whose characters BERT treats as separate words.
fn is_ideograph(character: char) -> bool {
    matches!(character as u32,
        0x3400..=0x4dbf | 0x4e00..=0x9fff | 0xf900..=0xfaff
        | 0x2_0000..=0x2_a6df | 0x2_a700..=0x2_b81f | 0x2_b920..=0x2_ceaf | 0x2_f800..=0x2_fa1f)
}

/// Returns the edits of the `Precompiled` normalizer, in the form that
/// [`TracedString::append_edited`] takes.
///
/// An entire grapheme of fewer than six bytes is replaced by the shortest rule that matches a prefix
/// of it. Any other grapheme is rewritten one character at a time.
fn compute_grapheme_edits(charsmap: &Charsmap, text: &str) -> Vec<(char, isize)> {
    let mut edits: Vec<(char, isize)> = Vec::with_capacity(text.len());
    let mut push_edits = |original: &str, replacement: &str| {
        let removed_count = original.chars().count();
        let added_count = replacement.chars().count();
        let to_edit = |(index, character)| (character, isize::from(index >= removed_count));
        edits.extend(replacement.chars().enumerate().map(to_edit));
        if let Some((_, length_change)) = edits.last_mut() {
            *length_change -= removed_count.saturating_sub(added_count) as isize;
        }
    };
    for grapheme in text.graphemes(true) {
        if let Some(rule) = charsmap.find_rules(grapheme).next().filter(|_| grapheme.len() < 6) {
            push_edits(grapheme, rule.replacement);
            continue;
        }
        for character in grapheme.split_inclusive(|_| true) {
            let rule = charsmap.find_rules(character).next();
            push_edits(character, rule.map_or(character, |rule| rule.replacement));
        }
    }
    edits
}
