//! Detection of a file's format from its first lines, and splitting of lines into fields.

use super::options::{FileFormat, FileOptions};
use crate::tag::columns::CONLLU_COLUMNS;
use crate::text::{Record, Tokens};

/// The number of lines that detection examines.
pub const SAMPLE_LINE_COUNT: usize = 300;

/// Replaces `fields` with the fields of `line`. A line that contains a tab is split only at tabs,
/// so that its words can contain spaces.
pub fn split_fields<'a>(line: &'a str, fields: &mut Vec<&'a str>) {
    fields.clear();
    if line.trim_ascii().contains('\t') {
        fields.extend(line.trim_ascii_end().split('\t').map(str::trim_ascii));
    } else {
        fields.extend(line.split_ascii_whitespace());
    }
}

/// Splits `word/TAG` at the last slash.
pub fn split_tag(token: &str) -> Option<(&str, &str)> {
    token.rsplit_once('/').filter(|(word, tag)| !word.is_empty() && !tag.is_empty())
}

fn count_columns(row: &str) -> usize {
    let mut fields = Vec::new();
    split_fields(row, &mut fields);
    fields.len()
}

fn is_data_row(line: &str) -> bool {
    !line.trim_ascii().is_empty() && !line.starts_with('#') && !line.starts_with("-DOCSTART-")
}

/// Returns whether more than 80% of `items` satisfy `predicate`.
fn is_prevalent<T>(items: impl IntoIterator<Item = T>, predicate: impl Fn(T) -> bool) -> bool {
    let (match_count, total) = items.into_iter().fold((0, 0), |(match_count, total), item| {
        (match_count + usize::from(predicate(item)), total + 1)
    });
    10 * match_count > 8 * total
}

/// Returns the delimiter of `rows` if they use CSV syntax, as a spreadsheet saves them.
fn detect_csv_delimiter(rows: &[&str]) -> Option<u8> {
    (*b"\t;,").into_iter().find(|&delimiter| {
        is_prevalent(rows, |row| match delimiter {
            b'\t' => row.starts_with('"') && row.ends_with('"') && row.contains("\"\t\""),
            _ => count_columns(row) == 1 && row.contains(char::from(delimiter)),
        })
    })
}

/// Detects the format of the sample `lines`, of which `rows` are the data rows.
fn detect_format(lines: &[String], rows: &[&str], options: &FileOptions) -> FileFormat {
    let mut column_counts: Vec<_> = rows.iter().map(|row| count_columns(row)).collect();
    column_counts.sort_unstable();
    let median_count = column_counts.get(column_counts.len() / 2).copied().unwrap_or(0);
    // Lines of text can have equal token counts by chance, but text rarely has a blank line after
    // consecutive non-blank lines.
    let has_sentence_break = lines.windows(3).any(|window| {
        is_data_row(&window[0]) && is_data_row(&window[1]) && window[2].trim_ascii().is_empty()
    });
    let is_unspaced_text = median_count == 1
        && is_prevalent(rows, |row| {
            let mut tokens = Tokens::default();
            options.preprocessor.split(&Record::Text(row), &mut tokens).is_ok()
                && tokens.spans.values.len() > 1
        });
    let has_uniform_columns = !is_unspaced_text
        && is_prevalent(column_counts, |count| count == median_count)
        && (has_sentence_break || median_count == 1 || options.layout.input_count() > 1);
    let has_conll_markers = is_prevalent(rows, |row| row.trim_ascii().contains('\t'))
        || lines.iter().any(|line| line.starts_with("-DOCSTART-"));
    let is_numbered =
        |row: &&str| row.contains('\t') && row.starts_with(|first: char| first.is_ascii_digit());
    let tokens = rows.iter().flat_map(|row| row.split_ascii_whitespace());
    if median_count == CONLLU_COLUMNS.len() && is_prevalent(rows, is_numbered) {
        FileFormat::Conllu
    } else if is_prevalent(tokens, |token| split_tag(token).is_some()) {
        FileFormat::Slash
    } else if options.purpose.needs_tags() || has_conll_markers || has_uniform_columns {
        FileFormat::Conll
    } else {
        FileFormat::Text
    }
}

/// The syntax of one file.
pub struct FileDialect {
    pub format: FileFormat,
    /// The number of columns of the first data row, if the sample has one.
    pub column_count: Option<usize>,
    /// The delimiter, if the rows use CSV syntax and quoting.
    csv_delimiter: Option<u8>,
}

impl FileDialect {
    /// Detects the dialect from the first `lines`. `options.format` overrides the detected format.
    pub fn detect(lines: &[String], options: &FileOptions) -> Self {
        let rows: Vec<_> =
            lines.iter().map(String::as_str).filter(|line| is_data_row(line)).collect();
        let mut dialect = Self {
            format: options.format.unwrap_or_else(|| detect_format(lines, &rows, options)),
            column_count: None,
            csv_delimiter: detect_csv_delimiter(&rows),
        };
        dialect.column_count = rows
            .first()
            .map(|row| count_columns(dialect.convert_csv_row(row).as_deref().unwrap_or(row)));
        dialect
    }

    /// Converts a CSV row to unquoted, tab-separated fields. Returns `None` if the file is not CSV.
    pub fn convert_csv_row(&self, line: &str) -> Option<String> {
        let delimiter = self.csv_delimiter?;
        if !line.contains('"') {
            return Some(line.replace(char::from(delimiter), "\t"));
        }
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .from_reader(line.as_bytes());
        Some(reader.records().next()?.ok()?.iter().collect::<Vec<_>>().join("\t"))
    }
}
