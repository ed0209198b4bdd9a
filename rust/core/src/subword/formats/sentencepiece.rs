//! `SentencePiece`'s `.model` file, which is a protocol buffer (`sentencepiece_model.proto`). Only
//! the fields that affect ids are read. That library calls a token a piece.

use std::fmt::Display;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use serde_json::{Value, json};

use crate::collections::Vocabulary;
use crate::subword::models::bpe::{Merge, derive_merges};
use crate::subword::normalize::SPACE_MARKER;
use crate::subword::tokenizer::Tokenizer;
use crate::{Error, Result};

#[derive(Message)]
struct ModelProto {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<TrainerSpec>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<NormalizerSpec>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, optional, tag = "3", default = "1")]
    kind: Option<i32>,
}

// The values of `Piece::kind`.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

#[derive(Message)]
struct TrainerSpec {
    #[prost(int32, optional, tag = "3", default = "1")]
    model_type: Option<i32>,
    #[prost(bool, tag = "24")]
    treat_whitespace_as_suffix: bool,
    #[prost(bool, tag = "35")]
    byte_fallback: bool,
}

// The supported values of `TrainerSpec::model_type`.
const UNIGRAM: i32 = 1;
const BPE: i32 = 2;

#[derive(Message)]
struct NormalizerSpec {
    #[prost(bytes = "vec", tag = "2")]
    precompiled_charsmap: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    add_dummy_prefix: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    remove_extra_whitespaces: Option<bool>,
    #[prost(bool, optional, tag = "5", default = "true")]
    escape_whitespaces: Option<bool>,
}

impl Tokenizer {
    pub fn from_sentencepiece(bytes: &[u8]) -> Result<Self> {
        let ModelProto { pieces, trainer, normalizer } =
            ModelProto::decode(bytes).map_err(make_format_error)?;
        let (trainer, normalizer) =
            trainer.zip(normalizer).ok_or_else(|| make_format_error("its settings are missing"))?;
        let (unknown_id, unknown_piece) = select_pieces(&pieces, &[UNKNOWN])
            .next()
            .ok_or_else(|| make_format_error("it has no unknown piece"))?;
        validate_features(&pieces, &trainer, &normalizer)?;
        let is_bpe = trainer.model_type() == BPE;
        let mut model = if is_bpe {
            json!({ "type": "BPE", "unk_token": unknown_piece.text, "fuse_unk": true })
        } else {
            json!({ "type": "Unigram", "unk_id": unknown_id })
        };
        model["byte_fallback"] = trainer.byte_fallback.into();
        let config = serde_json::from_value(build_config(&pieces, &normalizer, model))
            .map_err(make_format_error)?;
        let vocabulary =
            Vocabulary::new(&pieces.iter().map(|piece| piece.text.as_bytes()).collect::<Vec<_>>());
        if is_bpe {
            let merges = derive_merges_from_scores(&pieces, &vocabulary);
            return Self::from_parts(config, vocabulary, merges, Vec::new());
        }
        let scores = pieces.iter().map(compute_unigram_score).collect();
        Self::from_parts(config, vocabulary, Vec::new(), scores)
    }
}

fn make_format_error(problem: impl Display) -> Error {
    Error::format(format!("not a complete SentencePiece model: {problem}"))
}

/// Returns the pieces of the given `kinds`, with their ids.
fn select_pieces<'a>(
    pieces: &'a [Piece],
    kinds: &'a [i32],
) -> impl Iterator<Item = (u32, &'a Piece)> {
    (0..).zip(pieces).filter(move |(_, piece)| kinds.contains(&piece.kind()))
}

fn validate_features(
    pieces: &[Piece],
    trainer: &TrainerSpec,
    normalizer: &NormalizerSpec,
) -> Result<()> {
    let feature = if ![UNIGRAM, BPE].contains(&trainer.model_type()) {
        "a word or char model_type"
    } else if trainer.treat_whitespace_as_suffix {
        "treat_whitespace_as_suffix"
    } else if !normalizer.escape_whitespaces() {
        "escape_whitespaces=false"
    } else if trainer.model_type() == BPE && select_pieces(pieces, &[UNUSED]).next().is_some() {
        "BPE with unused pieces"
    } else {
        return Ok(());
    };
    Err(Error::format(format!("a SentencePiece model with {feature} is not supported")))
}

/// Returns the JSON form of the `Config` with this `model`.
fn build_config(pieces: &[Piece], normalizer: &NormalizerSpec, model: Value) -> Value {
    let added_tokens: Vec<_> = select_pieces(pieces, &[UNKNOWN, CONTROL])
        .map(|(id, piece)| json!({ "id": id, "content": piece.text, "special": true }))
        .collect();
    let user_symbols: Vec<_> =
        select_pieces(pieces, &[USER_DEFINED]).map(|(_, piece)| &piece.text).collect();
    let prefix_length = u8::from(normalizer.add_dummy_prefix());
    json!({
        "added_tokens": added_tokens,
        "normalizer": {
            "type": "SentencePiece",
            "precompiled_charsmap": BASE64_STANDARD.encode(&normalizer.precompiled_charsmap),
            "add_dummy_prefix": normalizer.add_dummy_prefix(),
            "remove_extra_whitespaces": normalizer.remove_extra_whitespaces(),
            "user_symbols": user_symbols,
        },
        "model": model,
        "decoder": { "type": "Sequence", "decoders": [
            { "type": "Replace", "pattern": { "String": SPACE_MARKER }, "content": " " },
            { "type": "ByteFallback" },
            { "type": "Fuse" },
            { "type": "Strip", "content": " ", "start": prefix_length, "stop": 0 },
        ] },
    })
}

/// A piece with a higher score is merged earlier. Pieces with equal scores have equal ranks.
fn derive_merges_from_scores(pieces: &[Piece], vocabulary: &Vocabulary) -> Vec<Merge> {
    let mut costs: Vec<f32> =
        select_pieces(pieces, &[NORMAL]).map(|(_, piece)| -piece.score).collect();
    costs.sort_by(f32::total_cmp);
    let ranked_ids: Vec<_> = select_pieces(pieces, &[NORMAL])
        .map(|(id, piece)| (id, costs.partition_point(|&cost| cost < -piece.score) as u32))
        .collect();
    derive_merges(vocabulary, &ranked_ids, |id| pieces[id as usize].kind() == NORMAL)
}

fn compute_unigram_score(piece: &Piece) -> f64 {
    match piece.kind() {
        NORMAL => piece.score.into(),
        // This score is higher than that of every path through normal pieces.
        USER_DEFINED => ((0.1 * (piece.text.len() as f64 - 1.0)) as f32).into(),
        _ => f64::NEG_INFINITY,
    }
}
