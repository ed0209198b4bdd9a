//! Feature templates, such as `lower[-1]|suffix3[0]`.
//!
//! A template is a conjunction of terms, and a term is an attribute of the token at a relative
//! offset. A feature's key is the template's index as one byte, followed by the values of its terms
//! joined with `|`. A template generates no feature if a term is outside the sentence or has no
//! value. The keys and the attribute definitions are part of the file format.

use std::ops::Range;

use crate::brown::Clusters;
use crate::collections::Span;
use crate::message::Parameter;
use crate::tag::SentenceBatch;
use crate::{Error, Result, message};

const MAX_TEMPLATES: usize = 256;
const MAX_TERMS: usize = 8;
/// A key contains at most this many bytes of each term's value.
const MAX_VALUE_BYTES: usize = 128;
/// Values of up to this many bytes take one fixed-width copy. Buffers are padded accordingly.
const COPY_WIDTH: usize = 16;
/// Keys are passed to the callback once there are this many.
const KEYS_PER_CHUNK: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
enum Attribute {
    Column(usize),
    Lower,
    Shape,
    /// This many characters of the lowercased word. A shorter word has no value.
    Prefix(usize),
    Suffix(usize),
    /// Up to this many bits of the cluster path of the word, or else of the lowercased word.
    Cluster(usize),
    // The remaining attributes have an empty value wherever they apply.
    Bias,
    First,
    Last,
}

#[derive(Clone, Copy)]
struct Term {
    /// An index into [`FeatureTemplates::attributes`].
    attribute: usize,
    offset: isize,
}

#[derive(Clone)]
pub struct FeatureTemplates {
    /// The source text of each template.
    names: Vec<String>,
    clusters: Option<Clusters>,
    /// The distinct attributes of all terms.
    attributes: Vec<Attribute>,
    /// The terms of each template.
    terms: Vec<Vec<Term>>,
}

/// The feature keys of some consecutive tokens.
#[derive(Default)]
pub(super) struct FeatureKeys {
    /// The padded buffer that `spans` refer to.
    pub text: Vec<u8>,
    pub spans: Vec<Span>,
    /// The end of each token's range in `spans`.
    pub token_ends: Vec<u32>,
}

/// The attribute values of one sentence.
#[derive(Default)]
struct AttributeValues {
    /// A row per token and a column per attribute: the range of the value in `text`, if any.
    ranges: Vec<Option<Range<usize>>>,
    text: Vec<u8>,
}

/// Parses a term such as `suffix3[-1]` into its attribute and offset.
fn parse_term(term: &str, input_count: usize) -> Option<(Attribute, isize)> {
    let (name, offset) = match term.trim().strip_suffix(']') {
        Some(start) => start
            .split_once('[')
            .and_then(|(name, offset)| Some((name, offset.trim().parse::<i16>().ok()?)))?,
        None => (term.trim(), 0),
    };
    let stem = name.trim_end_matches(|last: char| last.is_ascii_digit());
    let attribute = match (stem, name[stem.len()..].parse::<usize>().ok()) {
        ("word", None) => Attribute::Column(0),
        ("lower", None) => Attribute::Lower,
        ("shape", None) => Attribute::Shape,
        ("bias", None) => Attribute::Bias,
        ("first", None) => Attribute::First,
        ("last", None) => Attribute::Last,
        ("column", Some(column)) if column < input_count => Attribute::Column(column),
        ("cluster", Some(bits @ 1..)) => Attribute::Cluster(bits),
        ("prefix", Some(length @ 1..)) => Attribute::Prefix(length),
        ("suffix", Some(length @ 1..)) => Attribute::Suffix(length),
        _ => return None,
    };
    Some((attribute, offset.into()))
}

/// Appends the shape of `word`: `X` for uppercase letters, `x` for lowercase letters, `h` for
/// hiragana, `k` for katakana, `a` for other letters and `d` for digits. Other characters are
/// copied. Consecutive equal symbols are collapsed into one.
fn push_shape(word: &str, shape: &mut Vec<u8>) {
    let mut previous = None;
    for character in word.chars() {
        let symbol = match character {
            _ if character.is_lowercase() => 'x',
            _ if character.is_uppercase() => 'X',
            _ if character.is_numeric() => 'd',
            // Japanese changes script between stems and endings.
            '\u{3040}'..='\u{309f}' => 'h',
            '\u{30a0}'..='\u{30ff}' => 'k',
            _ if character.is_alphabetic() => 'a',
            _ => character,
        };
        if previous.replace(symbol) != Some(symbol) {
            shape.extend_from_slice(symbol.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
}

impl FeatureTemplates {
    /// Parses the templates `names`, for tokens with `input_count` columns.
    pub fn new(names: Vec<String>, clusters: Option<Clusters>, input_count: usize) -> Result<Self> {
        if !(1..=MAX_TEMPLATES).contains(&names.len()) {
            let count = names.len();
            return Err(Error::invalid(message![
                Parameter::new("templates"),
                " must have 1 to {MAX_TEMPLATES} templates, not {count}"
            ]));
        }
        let mut attributes = Vec::new();
        let mut terms = Vec::new();
        for name in &names {
            let parsed: Option<Vec<_>> =
                name.split('|').map(|term| parse_term(term, input_count)).collect();
            let parsed = parsed.filter(|terms| terms.len() <= MAX_TERMS).ok_or_else(|| {
                Error::invalid(message![
                    "{name:?} is not a template; join up to {MAX_TERMS} terms with |, as in \
                     lower[-1]|suffix3[0], from word, lower, shape, prefixN, suffixN, clusterN, \
                     bias, first, last, and columnN with N below {input_count}, the number of ",
                    Parameter::new("columns")
                ])
            })?;
            let to_term = |(attribute, offset)| {
                let index = attributes
                    .iter()
                    .position(|&existing| existing == attribute)
                    .unwrap_or_else(|| {
                        attributes.push(attribute);
                        attributes.len() - 1
                    });
                Term { attribute: index, offset }
            };
            terms.push(parsed.into_iter().map(to_term).collect());
        }
        let has_cluster_term =
            attributes.iter().any(|attribute| matches!(attribute, Attribute::Cluster(_)));
        if has_cluster_term != clusters.is_some() {
            return Err(Error::invalid(message![
                "clusterN terms in ",
                Parameter::new("templates"),
                " and ",
                Parameter::new("clusters"),
                " need each other"
            ]));
        }
        Ok(Self { names, clusters, attributes, terms })
    }

    pub(super) fn names(&self) -> &[String] {
        &self.names
    }

    pub(super) fn clusters(&self) -> Option<&Clusters> {
        self.clusters.as_ref()
    }

    /// Formats `key` as `template=values`.
    pub(super) fn format_key(&self, key: &[u8]) -> String {
        let Some((&template, values)) = key.split_first() else { return String::new() };
        let name = self.names.get(usize::from(template)).map_or("", String::as_str);
        if values.is_empty() {
            name.into()
        } else {
            format!("{name}={}", String::from_utf8_lossy(values))
        }
    }

    /// Computes every attribute of the tokens in the range `sentence` of `batch`.
    fn compute_attributes(
        &self,
        batch: &SentenceBatch,
        sentence: Range<usize>,
        AttributeValues { ranges, text }: &mut AttributeValues,
    ) {
        ranges.clear();
        text.clear();
        for token in sentence.clone() {
            let word = batch.word(token);
            let decoded = String::from_utf8_lossy(word);
            let start = text.len();
            if word.is_ascii() {
                text.extend(word.iter().map(u8::to_ascii_lowercase));
            } else {
                text.extend_from_slice(decoded.to_lowercase().as_bytes());
            }
            let lower = start..text.len();
            let path = self.clusters.as_ref().and_then(|clusters| {
                let leaf = clusters
                    .find_leaf(word)
                    .or_else(|| clusters.find_leaf(&text[lower.clone()]))?;
                text.extend_from_slice(clusters.paths.word(leaf));
                Some(lower.end..text.len())
            });
            for attribute in &self.attributes {
                let start = text.len();
                // UTF-8 continuation bytes have the form 0b10xx_xxxx.
                let mut char_starts = lower.clone().filter(|&index| text[index] & 0xc0 != 0x80);
                ranges.push(match *attribute {
                    Attribute::Lower => Some(lower.clone()),
                    Attribute::Prefix(length) => {
                        char_starts.chain([lower.end]).nth(length).map(|end| lower.start..end)
                    }
                    Attribute::Suffix(length) => {
                        char_starts.nth_back(length - 1).map(|start| start..lower.end)
                    }
                    Attribute::Cluster(bits) => {
                        path.as_ref().map(|path| path.start..path.start + path.len().min(bits))
                    }
                    Attribute::Bias => Some(0..0),
                    Attribute::First => (token == sentence.start).then_some(0..0),
                    Attribute::Last => (token + 1 == sentence.end).then_some(0..0),
                    Attribute::Column(column) => {
                        text.extend_from_slice(batch.bytes(batch.token_fields(token)[column]));
                        Some(start..text.len())
                    }
                    Attribute::Shape => {
                        push_shape(&decoded, text);
                        Some(start..text.len())
                    }
                });
            }
        }
        text.extend_from_slice(&[0; COPY_WIDTH]);
    }

    /// Calls `callback` with the keys of the tokens of `batch`, in order and in chunks.
    pub(super) fn generate_keys(
        &self,
        batch: &SentenceBatch,
        mut callback: impl FnMut(&FeatureKeys) -> Result<()>,
    ) -> Result<()> {
        let mut keys = FeatureKeys::default();
        let mut values = AttributeValues::default();
        // The number of bytes of `keys.text` that are in use.
        let mut text_length = 0;
        let max_token_bytes =
            self.terms.iter().map(|terms| 1 + terms.len() * (MAX_VALUE_BYTES + 1)).sum::<usize>()
                + COPY_WIDTH;
        for sentence in batch.sentence_ranges() {
            let token_count = sentence.len();
            self.compute_attributes(batch, sentence.clone(), &mut values);
            for token in 0..token_count {
                let FeatureKeys { text, spans, .. } = &mut keys;
                text.resize(text.len().max(text_length + max_token_bytes), 0);
                'templates: for (template, terms) in self.terms.iter().enumerate() {
                    let mut end = text_length;
                    // The template's index precedes the first value, and `|` precedes the others.
                    let mut separator = template as u8;
                    for &Term { attribute, offset } in terms {
                        let neighbor = token
                            .checked_add_signed(offset)
                            .filter(|&neighbor| neighbor < token_count);
                        let Some(range) = neighbor.and_then(|neighbor| {
                            values.ranges[neighbor * self.attributes.len() + attribute].as_ref()
                        }) else {
                            continue 'templates;
                        };
                        let length = range.len().min(MAX_VALUE_BYTES);
                        let value = &values.text[range.start..];
                        text[end] = std::mem::replace(&mut separator, b'|');
                        text[end + 1..][..COPY_WIDTH].copy_from_slice(&value[..COPY_WIDTH]);
                        if length > COPY_WIDTH {
                            text[end + 1..][..length].copy_from_slice(&value[..length]);
                        }
                        end += 1 + length;
                    }
                    spans.push(Span::new(text_length, end - text_length));
                    text_length = end;
                }
                keys.token_ends.push(keys.spans.len() as u32);
                let is_last_token = sentence.start + token + 1 == batch.token_count();
                if keys.spans.len() >= KEYS_PER_CHUNK || is_last_token {
                    callback(&keys)?;
                    keys.spans.clear();
                    keys.token_ends.clear();
                    text_length = 0;
                }
            }
        }
        Ok(())
    }
}
