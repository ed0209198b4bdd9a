//! The serde types for the top level of `tokenizer.json`.
//!
//! The vocabulary and the merges are borrowed strings, because a `Value` for each token is several
//! times slower. All other fields pass through as `Value`s.

use std::borrow::Cow;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

/// A string that is borrowed from the file unless it has escape sequences.
#[derive(Deserialize)]
pub struct JsonString<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Deserialize)]
pub struct InputFile<'a> {
    #[serde(borrow)]
    pub model: InputModel<'a>,
    #[serde(flatten)]
    pub components: Map<String, Value>,
}

#[derive(Deserialize)]
pub struct InputModel<'a> {
    #[serde(borrow)]
    pub vocab: InputVocab<'a>,
    #[serde(borrow)]
    pub merges: Option<Vec<InputMerge<'a>>>,
    #[serde(flatten)]
    pub options: Map<String, Value>,
}

/// An object that maps tokens to ids, or a list of `[token, score]` pairs in order of id.
#[derive(Default)]
pub struct InputVocab<'a> {
    pub token_ids: Vec<(JsonString<'a>, u32)>,
    /// Empty for an object.
    pub scores: Vec<f64>,
}

impl<'de: 'a, 'a> Deserialize<'de> for InputVocab<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for InputVocab<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a vocabulary")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.token_ids.push(entry);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some((token, score)) = list.next_element()? {
            self.token_ids.push((token, self.token_ids.len() as u32));
            self.scores.push(score);
        }
        Ok(self)
    }
}

pub enum InputMerge<'a> {
    /// `"left right"`
    Joined(JsonString<'a>),
    /// `["left", "right"]`
    List { left: JsonString<'a>, right: JsonString<'a> },
}

impl InputMerge<'_> {
    /// Returns the left and the right token. The right one is empty if it is missing.
    pub fn as_pair(&self) -> (&str, &str) {
        match self {
            Self::Joined(JsonString(text)) => text.split_once(' ').unwrap_or((text, "")),
            Self::List { left, right } => (&left.0, &right.0),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for InputMerge<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(MergeVisitor)
    }
}

struct MergeVisitor;

impl<'de> Visitor<'de> for MergeVisitor {
    type Value = InputMerge<'de>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a merge")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(InputMerge::Joined(JsonString(text.into())))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(InputMerge::Joined(JsonString(text.to_owned().into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        let (left, right) = Deserialize::deserialize(SeqAccessDeserializer::new(list))?;
        Ok(InputMerge::List { left, right })
    }
}

#[derive(Serialize)]
pub struct OutputFile<'a> {
    #[serde(flatten)]
    pub components: Value,
    pub model: OutputModel<'a>,
}

#[derive(Serialize)]
pub struct OutputModel<'a> {
    #[serde(flatten)]
    pub options: Value,
    pub vocab: OutputVocab<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merges: Option<Vec<(&'a str, &'a str)>>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum OutputVocab<'a> {
    Scores(Vec<(&'a str, f64)>),
    #[serde(serialize_with = "serialize_as_map")]
    Ids(Vec<(&'a str, u32)>),
}

fn serialize_as_map<S: Serializer>(
    entries: &[(&str, u32)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().copied())
}
