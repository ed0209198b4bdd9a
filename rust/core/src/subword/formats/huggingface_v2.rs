//! Version 2.0 of `tokenizer.json`, which tokenizers 1.0 writes. Its components are converted to
//! the schema of version 1.0, which is that of `Config`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::subword::config::AddedToken;
use crate::subword::pattern::{GPT2_PATTERN, validate_portable_pattern};

/// A normalizer that runs on the text between added tokens, before the pre-tokenizer.
#[derive(Deserialize)]
#[serde(tag = "type")]
enum PieceNormalizer {
    PrefixSpace,
    Metaspace { replacement: char, prepend: String, whitespace_match: WhitespaceMatch },
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum WhitespaceMatch {
    OnlySpace,
    AnyUnicode,
}

#[derive(Deserialize)]
#[serde(tag = "syntax", content = "pattern", rename_all = "snake_case")]
enum TaggedRegex {
    FancyRegex(String),
    Oniguruma(String),
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum PostProcessor {
    TemplateProcessing { single: Vec<TemplatePart>, pair: Vec<TemplatePart> },
}

/// A part of a template: the text that `seq` names, or the special tokens in `ids`.
#[derive(Deserialize)]
struct TemplatePart {
    seq: Option<String>,
    #[serde(default)]
    ids: Vec<u32>,
    #[serde(default)]
    type_id: u8,
}

fn parse<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, String> {
    T::deserialize(value).map_err(|error| error.to_string())
}

/// Converts `components`, which include the model's options. `get_token` returns the token of an id
/// in the model's vocabulary.
pub fn convert_to_v1<'a>(
    components: Map<String, Value>,
    get_token: impl Fn(u32) -> Option<&'a str>,
) -> Result<Value, String> {
    let mut file = Value::Object(components);
    fill_in_defaults(&mut file)?;
    file["pre_tokenizer"] = convert_pre_tokenizer(&file)?;
    if let Some(PostProcessor::TemplateProcessing { single, pair }) =
        parse(&file["post_processor"])?
    {
        let added_tokens: Option<Vec<AddedToken>> = parse(&file["added_tokens"])?;
        let added_tokens: BTreeMap<_, _> =
            added_tokens.iter().flatten().map(|token| (token.id, &*token.content)).collect();
        let get_any_token =
            |id| get_token(id).or(added_tokens.get(&id).copied()).unwrap_or_default();
        file["post_processor"] = convert_template(&single, &pair, get_any_token);
    }
    Ok(file)
}

/// Recursively adds the fields that version 2.0 may omit, and converts regex objects to strings.
fn fill_in_defaults(value: &mut Value) -> Result<(), String> {
    let object = match value {
        Value::Array(items) => return items.iter_mut().try_for_each(fill_in_defaults),
        Value::Object(object) => object,
        _ => return Ok(()),
    };
    if let Some(regex) = object.get_mut("Regex") {
        *regex = match parse(regex)? {
            TaggedRegex::Oniguruma(pattern) => {
                validate_portable_pattern(&pattern).map(|()| pattern)?
            }
            // In this syntax, `^` and `$` match at the ends of the text, not at each line.
            TaggedRegex::FancyRegex(pattern) if pattern.replace("[^", "").contains(['^', '$']) => {
                format!("(?-m){pattern}")
            }
            TaggedRegex::FancyRegex(pattern) => pattern,
        }
        .into();
    }
    let defaults: &[(&str, Value)] = match object.get("type").and_then(Value::as_str) {
        Some("Split") => &[("behavior", json!("Isolated")), ("invert", json!(false))],
        Some("ByteLevel") => &[("add_prefix_space", json!(false)), ("trim_offsets", json!(false))],
        _ => &[],
    };
    for (name, default) in defaults {
        object.entry(*name).or_insert_with(|| default.clone());
    }
    if let Some(limit @ Value::Null) = object.get_mut("max_input_chars_per_word") {
        *limit = u32::MAX.into();
    }
    object.values_mut().try_for_each(fill_in_defaults)
}

/// Returns the pre-tokenizer combined with the piece normalizer and the model's `byte_level` flag.
/// It uses the version 1.0 components that `Chunker::for_config` recognizes.
fn convert_pre_tokenizer(file: &Value) -> Result<Value, String> {
    let make_split = |pattern: Value, behavior: &str| {
        json!({
            "type": "Split", "pattern": pattern, "behavior": behavior, "invert": false,
        })
    };
    let mut steps = match &file["pre_tokenizer"] {
        Value::Null => Vec::new(),
        step if step["type"] == "Sequence" => parse(&step["pretokenizers"])?,
        step => vec![step.clone()],
    };
    let is_byte_level = file["model"]["byte_level"] == true;
    let gpt2_split = make_split(json!({"Regex": GPT2_PATTERN}), "Isolated");
    let use_regex = steps.pop_if(|last| is_byte_level && *last == gpt2_split).is_some();
    let mut add_prefix_space = false;
    match parse(&file["piece_normalizer"])? {
        None => {}
        Some(PieceNormalizer::PrefixSpace) if is_byte_level && steps.is_empty() => {
            add_prefix_space = true;
        }
        Some(PieceNormalizer::PrefixSpace) => {
            return Err("PrefixSpace needs a byte-level model with GPT-2's pattern or none".into());
        }
        Some(PieceNormalizer::Metaspace { replacement, prepend, whitespace_match }) => {
            let marker_split = make_split(json!({"String": replacement}), "MergedWithNext");
            let splits_at_marker = steps.first() == Some(&marker_split);
            let collapses_whitespace = whitespace_match == WhitespaceMatch::AnyUnicode;
            if collapses_whitespace && !(splits_at_marker && prepend == "always") {
                return Err(
                    "Metaspace with any_unicode must always prepend, and be followed by a \
                            Split at its replacement character"
                        .into(),
                );
            }
            let metaspace = json!({
                "type": "Metaspace", "replacement": replacement, "prepend_scheme": prepend,
                "split": splits_at_marker,
            });
            let whitespace_split = collapses_whitespace.then(|| json!({"type": "WhitespaceSplit"}));
            steps.splice(
                ..usize::from(splits_at_marker),
                whitespace_split.into_iter().chain([metaspace]),
            );
        }
    }
    steps.extend(is_byte_level.then(|| {
        json!({
            "type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": false,
            "use_regex": use_regex,
        })
    }));
    Ok(match steps.len() {
        0 | 1 => steps.pop().into(),
        _ => json!({"type": "Sequence", "pretokenizers": steps}),
    })
}

fn convert_template<'a>(
    single: &[TemplatePart],
    pair: &[TemplatePart],
    get_token: impl Fn(u32) -> &'a str,
) -> Value {
    let mut special_tokens = Map::new();
    let mut convert_parts = |parts: &[TemplatePart]| {
        let mut slots = Vec::new();
        for TemplatePart { seq, ids, type_id } in parts {
            slots.extend(seq.iter().map(|id| json!({"Sequence": {"id": id, "type_id": type_id}})));
            for &id in ids {
                let key = id.to_string();
                slots.push(json!({"SpecialToken": {"id": key, "type_id": type_id}}));
                let entry = json!({"id": key, "ids": [id], "tokens": [get_token(id)]});
                special_tokens.insert(key, entry);
            }
        }
        slots
    };
    let single = convert_parts(single);
    let pair = convert_parts(pair);
    json!({
        "type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": special_tokens,
    })
}
