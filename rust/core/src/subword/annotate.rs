//! Encoding of texts and text pairs with type ids and character offsets, on the general path.

use super::byte_level::BYTE_TO_CHAR;
use super::encoder::EncodeOptions;
use super::template::{OffsetTrimming, SlotContent, compute_text_capacity};
use super::token::Token;
use super::tokenizer::Tokenizer;
use super::traced::{TracedStr, TracedString};
use crate::collections::Ragged;
use crate::{Job, Result};

/// Parallel arrays with one entry for each token. `ids` has the row boundaries of all three.
#[derive(Default)]
pub struct Annotations {
    pub ids: Ragged<u32>,
    pub type_ids: Vec<u8>,
    /// The start and end character in the token's text, or `[0, 0]` for a token of the template.
    pub offsets: Vec<[u32; 2]>,
}

impl Annotations {
    pub fn append(&mut self, other: Self) {
        self.ids.append(&other.ids);
        self.type_ids.extend(other.type_ids);
        self.offsets.extend(other.offsets);
    }
}

impl Tokenizer {
    /// Appends one row to `output` for `texts`, which has one or two elements. If a pair exceeds
    /// `options.max_length`, its longer text is truncated first.
    pub fn annotate(
        &self,
        texts: &[&str],
        options: &EncodeOptions,
        output: &mut Annotations,
        job: &Job,
    ) -> Result<()> {
        let mut sequences = texts
            .iter()
            .map(|text| self.encode_with_offsets(text, options, job))
            .collect::<Result<Vec<_>>>()?;
        let slots = self.template.slots(texts.len()).iter();
        let slots = slots.filter(|slot| options.add_special_tokens || slot.special_id().is_none());
        if let Some(max_length) = options.max_length {
            let special_count = slots.clone().filter(|slot| slot.special_id().is_some()).count();
            let capacity = compute_text_capacity(max_length, special_count)?;
            if let [first, second] = &mut sequences[..] {
                let (shorter, longer) =
                    if first.len() > second.len() { (second, first) } else { (first, second) };
                shorter.truncate(capacity / 2);
                longer.truncate(capacity - shorter.len());
            }
            sequences[0].truncate(capacity);
        }
        for slot in slots {
            let tokens = match slot.content {
                SlotContent::Special(id) => &[Token::new(id, 0..0)],
                SlotContent::Text(index) => sequences.get(index).map_or(&[][..], Vec::as_slice),
            };
            output.ids.values.extend(tokens.iter().map(|token| token.id));
            output.offsets.extend(tokens.iter().map(|token| [token.start, token.end]));
            output.type_ids.resize(output.ids.values.len(), slot.type_id);
        }
        output.ids.end_row();
        Ok(())
    }

    /// Returns the tokens of `text`, whose ranges count its characters.
    fn encode_with_offsets(
        &self,
        text: &str,
        options: &EncodeOptions,
        job: &Job,
    ) -> Result<Vec<Token>> {
        let input = TracedString::with_origins(text);
        let mut output = Vec::new();
        let mut emit = |word: TracedStr, tokens: &[Token]| {
            for token in tokens {
                let last_byte = (token.end as usize).wrapping_sub(1);
                let start = word.origin(token.start as usize).unwrap_or_default().start;
                let end = word.origin(last_byte).unwrap_or_default().end;
                let mut output_token = Token { id: token.id, start, end };
                if let Some(OffsetTrimming { add_prefix_space }) = self.template.offset_trimming {
                    let is_added = self.is_added(token.id) && tokens.len() == 1;
                    let token_text = if is_added { word.text } else { self.token(token.id) };
                    let has_prefix_space = add_prefix_space && (output.is_empty() || start == 0);
                    trim_offsets(&mut output_token, token_text, has_prefix_space);
                }
                output.push(output_token);
            }
        };
        self.with_workspace(text.len(), Some(job), |workspace| {
            let scratch = &mut workspace.scratch;
            scratch.dropout = options.make_dropout(text);
            self.encoder.encode_traced(input.view(), options.parse_special, scratch, &mut emit)
        })?;
        Ok(output)
    }
}

/// Narrows the range of `token` by the leading and trailing whitespace of `token_text`. If
/// `has_prefix_space`, a single leading space was added by the tokenizer and does not count.
fn trim_offsets(token: &mut Token, token_text: &str, has_prefix_space: bool) {
    let is_space =
        |character: &char| character.is_whitespace() || *character == BYTE_TO_CHAR[b' ' as usize];
    let leading_count = token_text.chars().take_while(is_space).count() as u32;
    let trailing_count = token_text.chars().rev().take_while(is_space).count() as u32;
    if !(has_prefix_space && leading_count == 1) {
        token.start = token.end.min(token.start + leading_count);
    }
    if let Some(end) = token.end.checked_sub(trailing_count) {
        token.end = end.max(token.start.min(token.end));
    }
}
