//! The lowercasing and tokenization that a model applies before it looks words up. Both are stored
//! with the model.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use crate::Result;
use crate::io::ModelArchive;
use crate::subword::{EncodeOptions, Tokenizer};
use crate::text::{Record, Splitter, Tokens};

/// The name of a subword tokenizer as a part of a model's archive.
const TOKENIZER_PART: &str = "tokenizer";

#[derive(Clone, Default, Deserialize)]
pub struct Preprocessor {
    #[serde(rename = "tokenizer")]
    splitter: Splitter,
    pub lowercase: bool,
    /// If it is set, it replaces `splitter`, and the words are its token strings.
    #[serde(skip)]
    pub subword: Option<Arc<Tokenizer>>,
}

impl PartialEq for Preprocessor {
    fn eq(&self, other: &Self) -> bool {
        self.splitter == other.splitter
            && self.lowercase == other.lowercase
            && self.subword == other.subword
    }
}

impl Preprocessor {
    pub fn store(&self, archive: &mut ModelArchive) {
        archive.header.options["tokenizer"] = json!(self.splitter);
        archive.header.options["lowercase"] = json!(self.lowercase);
        if let Some(subword) = &self.subword {
            archive.header.options["tokenizer"] = json!("subword");
            archive.put_part(TOKENIZER_PART, &subword.to_archive());
        }
    }

    pub fn restore(archive: &ModelArchive) -> Result<Self> {
        let options = &archive.header.options;
        if options["tokenizer"] != "subword" {
            return archive.options();
        }
        let subword = Some(Arc::new(Tokenizer::from_archive(&archive.part(TOKENIZER_PART)?)?));
        Ok(Self { splitter: Splitter::default(), lowercase: options["lowercase"] == true, subword })
    }

    /// Adds the tokens of `record` to `tokens` as one row.
    #[inline]
    pub fn split(&self, record: &Record, tokens: &mut Tokens) -> Result<()> {
        match (record, &self.subword) {
            (Record::Text(text), None) => self.splitter.split(&self.apply_case(text), tokens),
            (Record::Text(text), Some(subword)) => {
                subword.encode(&self.apply_case(text), &EncodeOptions::default(), |ids| {
                    tokens.push_row(ids.iter().map(|&id| subword.token(id)));
                })?;
            }
            (Record::Tokens { text, tokens: ranges }, _) => {
                tokens.push_row(
                    ranges.iter().map(|range| self.normalize_token(&text[range.clone()])),
                );
            }
            (Record::Skipped, _) => tokens.spans.end_row(),
        }
        Ok(())
    }

    /// Converts `token` to its form in the model's vocabulary. A subword token is unchanged, because
    /// lowercasing applies to the text before subword tokenization.
    #[inline]
    pub fn normalize_token<'a>(&self, token: &'a str) -> Cow<'a, str> {
        if self.subword.is_some() { token.into() } else { self.apply_case(token) }
    }

    #[inline]
    pub fn apply_case<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.lowercase { text.to_lowercase().into() } else { text.into() }
    }

    /// Returns a text that splits into `tokens`.
    pub fn join(&self, tokens: &[String]) -> String {
        self.subword
            .as_ref()
            .map_or_else(|| self.splitter.join(tokens), |subword| subword.join(tokens))
    }
}
