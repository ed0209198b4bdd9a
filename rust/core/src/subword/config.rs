//! The components of a tokenizer other than its vocabulary, with the names and defaults of
//! `tokenizer.json`. Model files store them in the same form.
//!
//! A component type that is not listed here fails to deserialize, with an error that names it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::pattern::Pattern;

fn default_true() -> bool {
    true
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Config {
    #[serde(default)]
    pub added_tokens: Vec<AddedToken>,
    pub normalizer: Option<Normalizer>,
    pub pre_tokenizer: Option<PreTokenizer>,
    pub model: ModelConfig,
    pub post_processor: Option<PostProcessor>,
    pub decoder: Option<Decoder>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[allow(clippy::struct_excessive_bools, reason = "the fields are those of tokenizer.json")]
pub struct AddedToken {
    pub id: u32,
    pub content: String,
    pub single_word: bool,
    pub lstrip: bool,
    pub rstrip: bool,
    pub normalized: bool,
    pub special: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
#[allow(
    clippy::upper_case_acronyms,
    clippy::enum_variant_names,
    reason = "the names are those of tokenizer.json"
)]
pub enum Normalizer {
    Sequence {
        normalizers: Vec<Normalizer>,
    },
    BertNormalizer {
        clean_text: bool,
        handle_chinese_chars: bool,
        strip_accents: Option<bool>,
        lowercase: bool,
    },
    Lowercase,
    StripAccents,
    NFC,
    NFD,
    NFKC,
    NFKD,
    Strip {
        strip_left: bool,
        strip_right: bool,
    },
    Prepend {
        prepend: String,
    },
    Replace {
        pattern: Pattern,
        content: String,
    },
    Precompiled {
        precompiled_charsmap: String,
    },
    /// An extension of the format: the normalizer of a `SentencePiece` `.model` file, which
    /// `Precompiled` only approximates.
    SentencePiece {
        precompiled_charsmap: String,
        add_dummy_prefix: bool,
        remove_extra_whitespaces: bool,
        user_symbols: Vec<String>,
    },
}

/// What a pre-tokenizer does with the delimiters at which it splits.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum DelimiterBehavior {
    Removed,
    Isolated,
    MergedWithPrevious,
    MergedWithNext,
    Contiguous,
}

fn default_behavior() -> DelimiterBehavior {
    DelimiterBehavior::Isolated
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ByteLevel {
    pub add_prefix_space: bool,
    pub trim_offsets: bool,
    #[serde(default = "default_true")]
    pub use_regex: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PrependScheme {
    #[default]
    Always,
    First,
    Never,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Metaspace {
    pub replacement: char,
    #[serde(default)]
    prepend_scheme: PrependScheme,
    #[serde(default = "default_true")]
    pub split: bool,
    /// The field that older files have instead of `prepend_scheme`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    add_prefix_space: Option<bool>,
}

impl Metaspace {
    pub fn prepend_scheme(self) -> PrependScheme {
        if self.add_prefix_space == Some(false) {
            PrependScheme::Never
        } else {
            self.prepend_scheme
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
#[allow(clippy::enum_variant_names, reason = "the names are those of tokenizer.json")]
pub enum PreTokenizer {
    Sequence {
        pretokenizers: Vec<PreTokenizer>,
    },
    ByteLevel(ByteLevel),
    BertPreTokenizer,
    Whitespace,
    WhitespaceSplit,
    Metaspace(Metaspace),
    Split {
        pattern: Pattern,
        behavior: DelimiterBehavior,
        invert: bool,
    },
    Digits {
        individual_digits: bool,
    },
    Punctuation {
        #[serde(default = "default_behavior")]
        behavior: DelimiterBehavior,
    },
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BpeOptions {
    pub unk_token: Option<String>,
    pub continuing_subword_prefix: Option<String>,
    pub end_of_word_suffix: Option<String>,
    pub fuse_unk: bool,
    pub byte_fallback: bool,
    pub ignore_merges: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum ModelConfig {
    #[serde(rename = "BPE")]
    Bpe(BpeOptions),
    WordPiece {
        unk_token: String,
        continuing_subword_prefix: String,
        max_input_chars_per_word: usize,
    },
    Unigram {
        unk_id: Option<u32>,
        #[serde(default)]
        byte_fallback: bool,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum TemplatePart {
    SpecialToken { id: String, type_id: u8 },
    Sequence { id: String, type_id: u8 },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TemplateToken {
    pub id: String,
    pub ids: Vec<u32>,
    pub tokens: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum PostProcessor {
    Sequence {
        processors: Vec<PostProcessor>,
    },
    ByteLevel(ByteLevel),
    BertProcessing {
        sep: (String, u32),
        cls: (String, u32),
    },
    RobertaProcessing {
        sep: (String, u32),
        cls: (String, u32),
        trim_offsets: bool,
        add_prefix_space: bool,
    },
    TemplateProcessing {
        single: Vec<TemplatePart>,
        pair: Vec<TemplatePart>,
        special_tokens: BTreeMap<String, TemplateToken>,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum Decoder {
    Sequence {
        decoders: Vec<Decoder>,
    },
    ByteLevel(ByteLevel),
    WordPiece {
        prefix: String,
        cleanup: bool,
    },
    Metaspace(Metaspace),
    #[serde(rename = "BPEDecoder")]
    EndOfWord {
        suffix: String,
    },
    ByteFallback,
    Fuse,
    Strip {
        content: char,
        start: usize,
        stop: usize,
    },
    Replace {
        pattern: Pattern,
        content: String,
    },
}

/// Returns the leaves under `root` in order. `get_children` returns the members of a `Sequence`.
fn flatten_sequences<'a, T>(
    root: Option<&'a T>,
    get_children: fn(&'a T) -> Option<&'a Vec<T>>,
) -> Vec<&'a T> {
    let Some(root) = root else { return Vec::new() };
    let Some(children) = get_children(root) else { return vec![root] };
    children.iter().flat_map(|child| flatten_sequences(Some(child), get_children)).collect()
}

impl Config {
    pub(super) fn normalizers(&self) -> Vec<&Normalizer> {
        flatten_sequences(self.normalizer.as_ref(), |step| match step {
            Normalizer::Sequence { normalizers } => Some(normalizers),
            _ => None,
        })
    }

    pub(super) fn pre_tokenizers(&self) -> Vec<&PreTokenizer> {
        flatten_sequences(self.pre_tokenizer.as_ref(), |step| match step {
            PreTokenizer::Sequence { pretokenizers } => Some(pretokenizers),
            _ => None,
        })
    }

    pub(super) fn post_processors(&self) -> Vec<&PostProcessor> {
        flatten_sequences(self.post_processor.as_ref(), |step| match step {
            PostProcessor::Sequence { processors } => Some(processors),
            _ => None,
        })
    }

    pub(super) fn decoders(&self) -> Vec<&Decoder> {
        flatten_sequences(self.decoder.as_ref(), |step| match step {
            Decoder::Sequence { decoders } => Some(decoders),
            _ => None,
        })
    }

    /// Returns whether the model runs on bytes, and its vocabulary is in the byte-level alphabet.
    pub(super) fn is_byte_level(&self) -> bool {
        self.pre_tokenizers().iter().any(|step| matches!(step, PreTokenizer::ByteLevel(_)))
    }

    pub(super) fn is_sentencepiece(&self) -> bool {
        matches!(self.normalizer, Some(Normalizer::SentencePiece { .. }))
    }
}
