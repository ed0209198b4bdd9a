//! Plain lines that carry labels: `label<TAB>text`, or fastText's `__label__a __label__b text`.

use std::borrow::Cow;

use super::{Batch, FileOrigin};
use crate::error::excerpt;
use crate::{Job, Result};

/// Splits the words that start with `prefix` off the start of `line`. Returns them without
/// `prefix`, and the text after them.
fn split_leading_labels<'a>(line: &'a str, prefix: &str) -> (Vec<&'a str>, &'a str) {
    let mut labels = Vec::new();
    let mut text = line.trim_ascii_start();
    while let Some(after_prefix) = text.strip_prefix(prefix) {
        let (label, after_label) = after_prefix
            .split_once(|character: char| character.is_ascii_whitespace())
            .unwrap_or((after_prefix, ""));
        labels.push(label);
        text = after_label.trim_ascii_start();
    }
    (labels, text)
}

/// Returns the label and the text of a two-column row. If both cells are quoted, it unquotes them.
fn parse_cells<'a>(label: &'a str, text: &'a str) -> (&'a str, Cow<'a, str>) {
    match [label, text].map(|cell| cell.strip_prefix('"')?.strip_suffix('"')) {
        [Some(label), Some(text)] => (label, text.replace("\"\"", "\"").into()),
        _ => (label.trim(), text.into()),
    }
}

/// Adds `line` to `batch` with its labels, which are either the cell before the first tab or the
/// words that start with `prefix`. A blank line is not a record.
pub(super) fn push_record(
    line: &str,
    prefix: &str,
    line_number: u64,
    origin: &FileOrigin,
    batch: &mut Batch,
    job: &Job,
) -> Result<()> {
    let (mut labels, text) = split_leading_labels(line, prefix);
    let mut text = Cow::Borrowed(text);
    if let Some((label_cell, text_cell)) = line.split_once('\t')
        && labels.is_empty()
        && !text_cell.starts_with(prefix)
    {
        if line_number == 1 && text_cell.trim_ascii().is_empty() {
            job.record_input_error("title lines skipped", &origin.path, line_number);
            return Ok(());
        }
        let label;
        (label, text) = parse_cells(label_cell, text_cell);
        labels.push(label);
    } else if memchr::memmem::find(text.as_bytes(), prefix.as_bytes()).is_some() {
        // Labels may also be between or after the words.
        let words = line.split_ascii_whitespace();
        labels = words.clone().filter_map(|word| word.strip_prefix(prefix)).collect();
        text = words.filter(|word| !word.starts_with(prefix)).collect::<Vec<_>>().join(" ").into();
    }
    if line.trim_ascii().is_empty() {
        return Ok(());
    }
    if labels.is_empty() || labels.contains(&"") {
        let problem =
            format!("{} has no label, before a tab or after {prefix}", excerpt(line.as_bytes()));
        return origin.reject_record(line_number, problem, batch, job);
    }
    batch.push_text(&text)?;
    batch.set_label(&labels.join("\0"));
    Ok(())
}
