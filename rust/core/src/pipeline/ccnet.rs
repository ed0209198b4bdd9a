//! The perplexity of a document, as `CCNet` and datatrove compute it.
//!
//! The normalized text is split into `SentencePiece` pieces, which are scored as one sentence and
//! summed in single precision. A table maps piece ids straight to the language model's word ids, so
//! the pieces are not formatted as strings unless one is irregular.

use std::sync::Arc;

use super::normalize::{Preset, is_python_space};
use crate::Result;
use crate::ngram::{END, Predictor, START, Scorer};
use crate::subword::{EncodeOptions, Tokenizer};
use crate::text::Tokens;

/// The word id of a piece whose id does not determine its word: an unknown piece, or a piece that
/// contains whitespace.
const IRREGULAR: u32 = u32::MAX;

pub struct CcnetScorer {
    model: Arc<dyn Predictor>,
    tokenizer: Arc<Tokenizer>,
    preset: Preset,
    /// The model's word id for each of the tokenizer's ids.
    word_ids: Vec<u32>,
    /// For each byte, whether it is a space or a character that cannot be in an unknown piece.
    is_regular_byte: Box<[bool; 256]>,
}

#[derive(Default)]
pub(super) struct CcnetScratch {
    normalized_text: String,
    ids: Vec<u32>,
    scorer: Scorer,
}

/// Rounds to one decimal, as Python's `round` does.
fn round_to_tenths(number: f64) -> f64 {
    format!("{number:.1}").parse().unwrap_or(number)
}

impl CcnetScorer {
    pub fn new(model: Arc<dyn Predictor>, tokenizer: Arc<Tokenizer>, preset: Preset) -> Self {
        let find_word_id = |id| match tokenizer.token(id) {
            piece if tokenizer.is_added(id) || piece.contains(is_python_space) => IRREGULAR,
            piece => model.get_word_id(piece),
        };
        let word_ids = (0..tokenizer.size() as u32).map(find_word_id).collect();
        let is_piece = |character: char| tokenizer.id(&character.to_string()).is_some();
        let is_regular_byte = Box::new(std::array::from_fn(|byte| {
            byte == usize::from(b' ')
                || (byte < 128 && is_piece('▁') && is_piece((byte as u8).into()))
        }));
        Self { model, tokenizer, preset, word_ids, is_regular_byte }
    }

    /// Replaces each [`IRREGULAR`] in `ids` by the word id of its unknown piece. Formatting pieces
    /// is slow, so only the words of `text` that may contain one are tokenized again.
    ///
    /// Returns `false`, and leaves `ids` unchanged, if those pieces do not explain every irregular id.
    fn resolve_unknown_pieces(&self, text: &str, ids: &mut [u32]) -> Result<bool> {
        let mut candidate_words = String::new();
        let mut remaining = text;
        while let Some(offset) =
            remaining.bytes().position(|byte| !self.is_regular_byte[usize::from(byte)])
        {
            let start = remaining[..offset].rfind(' ').map_or(0, |space| space + 1);
            let end =
                remaining[offset..].find(' ').map_or(remaining.len(), |space| offset + space + 1);
            candidate_words.push_str(&remaining[start..end]);
            remaining = &remaining[end..];
        }
        let candidate_words = candidate_words.strip_suffix(' ').unwrap_or(&candidate_words);
        let pieces = self.tokenizer.encode_as_pieces(candidate_words)?;
        let is_unknown = |piece: &&str| self.tokenizer.id(piece).is_none();
        let unknown_pieces: Vec<_> = pieces.split_terminator(' ').filter(is_unknown).collect();
        let irregular_ids: Vec<_> = ids.iter_mut().filter(|id| **id == IRREGULAR).collect();
        let is_resolved = irregular_ids.len() == unknown_pieces.len()
            && !unknown_pieces.iter().any(|piece| piece.contains(is_python_space));
        if is_resolved {
            for (id, piece) in irregular_ids.into_iter().zip(unknown_pieces) {
                *id = self.model.get_word_id(piece);
            }
        }
        Ok(is_resolved)
    }

    pub(super) fn compute_perplexity(
        &self,
        document: &str,
        scratch: &mut Box<CcnetScratch>,
    ) -> Result<f64> {
        let CcnetScratch { normalized_text: text, ids, scorer } = &mut **scratch;
        self.preset.normalize(document, text);
        ids.clear();
        ids.push(START);
        self.tokenizer.encode(text, &EncodeOptions::default(), |piece_ids| {
            ids.extend(piece_ids.iter().map(|&id| self.word_ids[id as usize]));
        })?;
        // The pieces plus one, for the end of the sentence.
        let mut token_count = ids.len();
        if ids.contains(&IRREGULAR) && !self.resolve_unknown_pieces(text, ids)? {
            // The slow path joins the pieces and splits them again, as the original tools do.
            let pieces = self.tokenizer.encode_as_pieces(text)?;
            let mut tokens = Tokens::default();
            tokens.push_whitespace_split(pieces.as_bytes());
            ids.truncate(1);
            self.model.look_up_ids(tokens.text(), &tokens.spans.values, ids);
            token_count =
                pieces.split(is_python_space).filter(|piece| !piece.is_empty()).count() + 1;
        }
        ids.push(END);
        self.model.predict(ids, scorer);
        let log10_prob =
            scorer.token_scores[1..].iter().fold(0.0, |sum, outcome| sum + outcome.log10);
        Ok(round_to_tenths(10f64.powf(-f64::from(log10_prob) / token_count as f64)))
    }
}
