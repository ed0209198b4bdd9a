//! JSON Lines: each line is an object, and one of its fields holds a text or a list of tokens.

use std::collections::BTreeMap;

use serde_bytes::ByteBuf;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Batch, Field, FileOrigin};
use crate::error::excerpt;
use crate::{Job, Message, Parameter, Result, message};

/// The number of keys that an error message lists.
const MAX_LISTED_KEYS: usize = 12;

/// An object whose values are not parsed yet.
type JsonObject<'a> = BTreeMap<String, &'a RawValue>;

/// The value of the field that holds a record's text.
pub enum Contents {
    /// A string. It is not validated yet, so that an escaped unpaired surrogate is handled like
    /// any other invalid UTF-8.
    Bytes(Vec<u8>),
    Tokens(Vec<String>),
}

pub fn parse_object(json: &str) -> Result<JsonObject<'_>, String> {
    serde_json::from_str(json).map_err(|error| {
        format!(
            "expected one JSON object per line, but {} is invalid at column {}",
            excerpt(json.as_bytes()),
            error.column()
        )
    })
}

/// Returns the value of `field`, preferring an exact match to a case-insensitive one. An error
/// advises the user to set `parameter_name`.
pub fn get_field<'a>(
    object: &JsonObject<'a>,
    field: &Field,
    parameter_name: &'static str,
) -> Result<&'a RawValue, Message> {
    let Field::Name(name) = field else { return Err("JSON fields have names, not numbers".into()) };
    let find_ignoring_case =
        || object.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    object.get(name).or_else(find_ignoring_case).copied().ok_or_else(|| {
        let keys = object.keys().take(MAX_LISTED_KEYS).map(|key| excerpt(key.as_bytes()));
        let keys = keys.collect::<Vec<_>>().join(", ");
        message![
            "no field {name:?} among [{keys}]; choose one with ",
            Parameter::new(parameter_name)
        ]
    })
}

pub fn parse_contents(json: &str) -> Result<Contents, String> {
    if json.starts_with('"')
        && let Ok(bytes) = serde_json::from_str::<ByteBuf>(json)
    {
        return Ok(Contents::Bytes(bytes.into_vec()));
    }
    serde_json::from_str(json).map(Contents::Tokens).map_err(|_| {
        format!("the field holds {}, not a string or a list of strings", excerpt(json.as_bytes()))
    })
}

/// Parses a string, a number, a boolean or a list of those. Multiple labels are joined with NUL.
fn parse_label(json: &RawValue) -> Result<String, Message> {
    let format_scalar = |value: &Value| match value {
        Value::String(text) => Some(text.clone()).filter(|text| !text.trim().is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    let label = match serde_json::from_str(json.get()).unwrap_or_default() {
        Value::Array(values) => {
            let labels: Option<Vec<_>> = values.iter().map(format_scalar).collect();
            labels.map(|labels| labels.join("\0"))
        }
        value => format_scalar(&value),
    };
    label
        .filter(|label| !label.is_empty())
        .ok_or_else(|| format!("{} is not a valid label", excerpt(json.get().as_bytes())).into())
}

/// Returns the unparsed text field of the object in `json`, and its label if labels are read.
fn extract_fields<'a>(
    json: &'a str,
    origin: &FileOrigin,
) -> Result<(&'a str, Option<String>), Message> {
    let object = parse_object(json)?;
    let text_json = get_field(&object, &origin.options.field, "field")?.get();
    let label_field = origin.options.label.as_ref();
    let label = label_field.map(|field| parse_label(get_field(&object, field, "label")?));
    Ok((text_json, label.transpose()?))
}

/// Adds the record in `json`, which is on `line`, to `batch`. A blank line is not a record.
pub(super) fn push_record(
    json: &str,
    line: u64,
    origin: &FileOrigin,
    batch: &mut Batch,
    job: &Job,
) -> Result<()> {
    if json.trim_ascii().is_empty() {
        return Ok(());
    }
    let (text_json, label) = match extract_fields(json, origin) {
        Ok(fields) => fields,
        Err(problem) => return origin.reject_record(line, problem, batch, job),
    };
    match parse_contents(text_json) {
        Ok(Contents::Bytes(bytes)) => match origin.decode_text(&bytes, line, job) {
            Ok(text) => batch.push_text(&text),
            Err(problem) => origin.reject_record(line, problem, batch, job),
        },
        Ok(Contents::Tokens(tokens)) => batch.push_tokens(&tokens),
        Err(problem) => origin.reject_record(line, problem, batch, job),
    }?;
    if let Some(label) = label {
        batch.set_label(&label);
    }
    Ok(())
}
