//! Hugging Face's `tokenizer.json`. Versions 1.0 and 2.0 are read, and version 1.0 is written.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::huggingface_schema::{
    InputFile, InputMerge, InputModel, OutputFile, OutputModel, OutputVocab,
};
use super::huggingface_v2::convert_to_v1;
use super::vocabulary::{build_vocabulary, resolve_merges};
use crate::collections::Vocabulary;
use crate::subword::config::{Config, ModelConfig, PreTokenizer};
use crate::subword::pattern::{Pattern, validate_portable_pattern};
use crate::subword::tokenizer::Tokenizer;
use crate::{Error, Parameter, Result, message};

impl Tokenizer {
    /// Ignores the file's `truncation` and `padding`, which are options of each call here.
    pub fn from_huggingface(json: &[u8]) -> Result<Self> {
        // Validating UTF-8 once saves the parser from validating each string.
        let json = simdutf8::compat::from_utf8(json)
            .map_err(|error| Error::format(format!("not UTF-8: {error}")))?;
        let InputFile { model: InputModel { vocab, merges, mut options }, mut components } =
            serde_json::from_str(json)
                .map_err(|error| Error::format(format!("not a tokenizer.json: {error}")))?;
        // Older files do not have the type of their model.
        let inferred_type = if merges.is_some() {
            "BPE"
        } else if vocab.scores.is_empty() {
            "WordPiece"
        } else {
            "Unigram"
        };
        options.entry("type").or_insert(inferred_type.into());
        if options.get("dropout").and_then(Value::as_f64).is_some_and(|dropout| dropout > 0.0) {
            return Err(Error::format(message![
                "a model with dropout is not supported; remove it from the file, and pass ",
                Parameter::new("dropout"),
                " to encode"
            ]));
        }
        components.insert("model".into(), options.into());
        let vocabulary =
            build_vocabulary(vocab.token_ids.iter().map(|(token, id)| (&*token.0, *id)))?;
        let mut config = parse_config(components, &vocabulary)?;
        assign_added_token_ids(&mut config, &vocabulary, vocab.token_ids.len() as u32);
        let merges = merges.unwrap_or_default();
        let merges = resolve_merges(merges.iter().map(InputMerge::as_pair), &config, &vocabulary)?;
        Self::from_parts(config, vocabulary, merges, vocab.scores)
    }

    pub fn to_huggingface(&self) -> Result<String> {
        if self.config.is_sentencepiece() {
            return Err(Error::invalid(
                "tokenizer.json can only approximate the normalizer of a SentencePiece model; \
                 keep the .model file, or use save()",
            ));
        }
        validate_split_patterns(&self.config).map_err(Error::invalid)?;
        let mut components = json!(self.config);
        components["version"] = "1.0".into();
        components["truncation"] = Value::Null;
        components["padding"] = Value::Null;
        let options = components.as_object_mut().and_then(|fields| fields.remove("model"));
        let vocabulary = self.vocabulary();
        let tokens = vocabulary.words().map(|token| str::from_utf8(token).unwrap_or_default());
        let vocab = if let ModelConfig::Unigram { .. } = self.config.model {
            OutputVocab::Scores(tokens.zip(self.scores().iter().copied()).collect())
        } else {
            // An object cannot have an entry for an unused id or for a repeated token.
            let is_canonical = |&(token, id): &(&str, u32)| {
                !token.is_empty() && vocabulary.id(token.as_bytes()) == Some(id)
            };
            OutputVocab::Ids(tokens.zip(0..).filter(is_canonical).collect())
        };
        let is_bpe = matches!(self.config.model, ModelConfig::Bpe(_));
        let merges = is_bpe.then(|| self.merged_pairs().collect());
        let model = OutputModel { options: options.unwrap_or_default(), vocab, merges };
        serde_json::to_string(&OutputFile { components, model }).map_err(Error::corrupt_model)
    }
}

/// Assigns ids as the `tokenizers` library does, which ignores the ids in the file. An added token
/// that is not in `vocabulary` gets the next free id, from `next_id` on. In files that the library
/// wrote, the result equals the ids in the file.
fn assign_added_token_ids(config: &mut Config, vocabulary: &Vocabulary, mut next_id: u32) {
    let mut assigned_ids = BTreeMap::new();
    config.added_tokens.retain(|token| !token.content.is_empty());
    for token in &mut config.added_tokens {
        let id = vocabulary.id(token.content.as_bytes()).unwrap_or(next_id);
        token.id = *assigned_ids.entry(token.content.clone()).or_insert(id);
        next_id = next_id.max(token.id + 1);
    }
}

fn validate_split_patterns(config: &Config) -> Result<(), String> {
    config.pre_tokenizers().into_iter().try_for_each(|step| match step {
        PreTokenizer::Split { pattern: Pattern::Regex(pattern), .. } => {
            validate_portable_pattern(pattern)
        }
        _ => Ok(()),
    })
}

/// Parses the `components` of either version. `vocabulary` has the model's tokens, without the
/// added tokens.
fn parse_config(components: Map<String, Value>, vocabulary: &Vocabulary) -> Result<Config> {
    let component_error =
        |cause: String| Error::format(format!("unsupported or corrupt component: {cause}"));
    let parse_v1 =
        |file: Value| Config::deserialize(file).map_err(|error| component_error(error.to_string()));
    match components.get("version") {
        Some(version) if version == "2.0" => {
            let get_token = |id| {
                ((id as usize) < vocabulary.word_count())
                    .then(|| str::from_utf8(vocabulary.word(id)).ok())?
            };
            parse_v1(convert_to_v1(components, get_token).map_err(component_error)?)
        }
        Some(version) if version != "1.0" => Err(Error::format(format!(
            "tokenizer.json has version {version}; only \"1.0\" and \"2.0\" are supported"
        ))),
        _ => {
            let config = parse_v1(Value::Object(components))?;
            validate_split_patterns(&config).map_err(Error::format)?;
            Ok(config)
        }
    }
}
