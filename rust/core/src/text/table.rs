//! CSV and TSV files: detection of the header and the separator, and reading of rows.
//!
//! The header is the first row that names the text column, so title lines above it are skipped. Its
//! separator applies to the whole file. Empty rows are not records. TSV has no quoting unless its
//! header is quoted, with one exception: the unambiguous quoting that spreadsheets put around a
//! field that contains quotes.

use std::borrow::Cow;
use std::io::{Cursor, Read};

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};

use super::lines::check_line_ends;
use super::stream::{Stream, describe_read_error, read_head};
use super::{Batch, Field, FileFormat, FileOrigin};
use crate::error::excerpt;
use crate::{Error, Job, Message, Parameter, Result, message};

/// The header must be within this many bytes and rows of the start.
const HEADER_SEARCH_BYTES: usize = 256 << 10;
const HEADER_SEARCH_ROWS: usize = 20;
/// A row that is appended to the file. If it ends up inside a field, a quote was never closed.
const SENTINEL_ROW: &[u8] = b"\0end of table\0";
/// The separator of a one-column table, in which commas are text. It is invalid in UTF-8.
const NO_SEPARATOR: u8 = 0xff;

pub struct TableReader {
    reader: Reader<Stream>,
    pub dialect: TableDialect,
    pub header: Option<ByteRecord>,
    /// The line numbers of the empty rows since the last record. They are reported only if another
    /// record follows.
    empty_row_lines: Vec<u64>,
    has_ended: bool,
}

pub struct TableRow {
    /// The one-based line on which the row starts.
    pub line: u64,
    pub cells: ByteRecord,
    are_quotes_closed: bool,
}

/// The syntax of a table, and the positions of the columns that are read.
#[derive(Clone, Copy)]
pub struct TableDialect {
    separator: u8,
    pub quoting: bool,
    /// The number of title and header rows before the first record.
    leading_row_count: usize,
    text_column: usize,
    label_column: Option<usize>,
    /// The number of columns.
    pub width: usize,
}

fn create_csv_reader<R: Read>(input: R, separator: u8, quoting: bool) -> Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).terminator(Terminator::Any(b'\n'));
    builder.delimiter(separator).quoting(quoting).from_reader(input)
}

/// Removes `suffix` from the last cell of `row`, if it is there.
fn strip_row_suffix(mut row: ByteRecord, suffix: &[u8]) -> ByteRecord {
    let last_cell = row.iter().next_back().and_then(|cell| cell.strip_suffix(suffix));
    if let Some(last_cell) = last_cell.map(<[u8]>::to_vec) {
        row.truncate(row.len() - 1);
        row.push_field(&last_cell);
    }
    row
}

fn is_blank(cell: &[u8]) -> bool {
    cell.trim_ascii().is_empty()
}

/// Returns the text between the outer quotes of `cell`, if it has them and every inner quote is
/// doubled.
pub fn strip_quotes(cell: &[u8]) -> Option<&str> {
    let inner = std::str::from_utf8(cell.strip_prefix(b"\"")?.strip_suffix(b"\"")?).ok()?;
    inner.split("\"\"").all(|part| !part.contains('"')).then_some(inner)
}

/// Unquotes a cell such as `"a ""quoted"" word"`. Returns `None` if `cell` could be plain text.
pub fn unquote(cell: &[u8]) -> Option<Vec<u8>> {
    let inner = strip_quotes(cell).filter(|inner| inner.contains('"'))?;
    Some(inner.replace("\"\"", "\"").into_bytes())
}

impl TableDialect {
    const EMPTY_FILE: Self = Self {
        separator: b',',
        quoting: true,
        leading_row_count: 0,
        text_column: 0,
        label_column: None,
        width: 1,
    };

    /// Returns the separator, or `None` for a table with one column.
    pub fn separator(self) -> Option<u8> {
        (self.separator != NO_SEPARATOR).then_some(self.separator)
    }

    /// Returns the cell of `row` in `column`, or the reason why the row is malformed.
    pub fn cell<'a>(&self, row: &'a TableRow, column: usize) -> Result<Cow<'a, [u8]>, Message> {
        let width = self.width;
        let cell_count = row.cells.len();
        if !row.are_quotes_closed {
            return Err("a quote is never closed".into());
        }
        if cell_count < width || !row.cells.iter().skip(width).all(is_blank) {
            let mut problem = message!["{cell_count} columns where the first row has {width}"];
            if !self.quoting {
                problem.push("; if fields are quoted, use ");
                problem.push(Parameter::with_value("format", "csv"));
            }
            return Err(problem);
        }
        let cell = row.cells.get(column).ok_or_else(|| {
            message!["no column {column}; ", Parameter::new("field"), " is a zero-based index"]
        })?;
        let unquoted = if self.quoting { None } else { unquote(cell) };
        Ok(unquoted.map_or(cell.into(), Cow::Owned))
    }

    /// Detects the dialect of the file that starts with `head`. The separator with the earliest
    /// header wins, and on a tie, one that gives several columns.
    fn detect(head: &[u8], origin: &FileOrigin) -> Result<Self> {
        let separators = if origin.options.format == FileFormat::Csv { b",;\t|" } else { b"\t,;|" };
        let candidates = separators
            .iter()
            .filter_map(|&separator| Self::detect_with_separator(head, separator, origin));
        match candidates.min_by_key(|dialect| (dialect.leading_row_count, dialect.width == 1)) {
            Some(dialect) => Ok(dialect),
            None if head.trim_ascii().is_empty() => Ok(Self::EMPTY_FILE),
            None => Err(Error::at_line(&origin.path, 1, describe_missing_header(head, origin))),
        }
    }

    /// Returns the dialect that `separator` gives, if a row of `head` has the requested columns.
    fn detect_with_separator(head: &[u8], separator: u8, origin: &FileOrigin) -> Option<Self> {
        let quoting = origin.options.format == FileFormat::Csv || separator != b'\t';
        let rows = create_csv_reader(head, separator, quoting).into_byte_records();
        rows.take(HEADER_SEARCH_ROWS).flatten().enumerate().find_map(|(row_index, row)| {
            let label_column = match &origin.options.label {
                Some(Field::Name(name)) => Some(TableReader::find_column(&row, name)?),
                Some(Field::Index(column)) => Some(*column),
                None => None,
            };
            let width = row.len();
            match &origin.options.field {
                // Without a header, there is no evidence that a TSV file has another separator.
                Field::Index(_) if origin.options.format == FileFormat::Tsv && quoting => None,
                Field::Index(column) => (!row.iter().all(is_blank)).then_some(Self {
                    separator,
                    quoting,
                    leading_row_count: row_index,
                    text_column: *column,
                    label_column,
                    width,
                }),
                Field::Name(name) => {
                    let text_column = TableReader::find_column(&row, name)?;
                    Some(Self {
                        separator: if width == 1 { NO_SEPARATOR } else { separator },
                        quoting: quoting || row[text_column].starts_with(b"\""),
                        leading_row_count: row_index + 1,
                        text_column,
                        label_column,
                        width,
                    })
                }
            }
        })
    }
}

fn describe_missing_header(head: &[u8], origin: &FileOrigin) -> Message {
    let text_name = if let Field::Name(name) = &origin.options.field { name } else { "" };
    let mut problem = message!["no header names a column {text_name:?}"];
    if let Some(Field::Name(label_name)) = &origin.options.label {
        let label = Parameter::new("label");
        problem.push(message![" and one {label_name:?}, which ", label, " chooses"]);
    }
    let first_line = head.trim_ascii().split(|&byte| byte == b'\n').next().unwrap_or_default();
    message![
        problem,
        format!("; the file starts with {}. Choose the column with ", excerpt(first_line)),
        Parameter::new("field"),
        " (a name, or a zero-based index if there is no header), or use ",
        Parameter::with_value("format", "lines"),
    ]
}

impl TableReader {
    /// Returns the index of the cell of `header` that equals `name`, preferring an exact match to
    /// a case-insensitive one.
    pub fn find_column(header: &ByteRecord, name: &str) -> Option<usize> {
        let cells: Vec<_> = header.iter().map(String::from_utf8_lossy).collect();
        let names = cells.iter().map(|cell| cell.trim().trim_matches('"'));
        let find_ignoring_case =
            || names.clone().position(|cell| cell.to_lowercase() == name.to_lowercase());
        names.clone().position(|cell| cell == name).or_else(find_ignoring_case)
    }

    pub fn open(mut stream: Stream, origin: &FileOrigin) -> Result<Self> {
        let path = &origin.path;
        let head = read_head(&mut stream, HEADER_SEARCH_BYTES)
            .or_else(|error| Err(Error::at_line(path, 1, describe_read_error(error, path)?)))?;
        check_line_ends(&head, path)?;
        let dialect = TableDialect::detect(&head, origin)?;
        let header = create_csv_reader(&*head, dialect.separator, dialect.quoting)
            .into_byte_records()
            .take(dialect.leading_row_count)
            .flatten()
            .last()
            .filter(|_| matches!(origin.options.field, Field::Name(_)));
        let sentinel = Cursor::new([b"\n", SENTINEL_ROW, b"\n"].concat());
        let input: Stream = Box::new(Cursor::new(head).chain(stream).chain(sentinel));
        Ok(Self {
            reader: create_csv_reader(input, dialect.separator, dialect.quoting),
            dialect,
            header: header.map(|row| strip_row_suffix(row, b"\r")),
            empty_row_lines: Vec::new(),
            has_ended: false,
        })
    }

    /// Reads the next non-empty row into `cells`, which may be the buffer of an earlier row.
    pub fn next_row(
        &mut self,
        mut cells: ByteRecord,
        origin: &FileOrigin,
        job: &Job,
    ) -> Result<Option<TableRow>> {
        while !self.has_ended {
            match self.reader.read_byte_record(&mut cells).map_err(csv::Error::into_kind) {
                Ok(true) if cells.as_slice() == SENTINEL_ROW => self.has_ended = true,
                Ok(true) if self.dialect.leading_row_count > 0 => {
                    self.dialect.leading_row_count -= 1;
                }
                Ok(true) if cells.iter().all(is_blank) => {
                    // Other tools count a row of empty cells as a record, but not a blank line.
                    if cells.len() == self.dialect.width {
                        self.empty_row_lines.push(self.reader.position().line() - 1);
                    }
                }
                Ok(true) => {
                    let is_unlabeled = self.dialect.label_column.is_none();
                    for line in self.empty_row_lines.drain(..).filter(|_| is_unlabeled) {
                        let kind = "empty rows, which are not records";
                        job.record_input_error(kind, &origin.path, line);
                    }
                    return Ok(Some(self.finish_row(cells)));
                }
                Err(csv::ErrorKind::Io(error)) => {
                    origin.handle_read_error(error, self.reader.position().line(), job)?;
                    self.has_ended = true;
                }
                // A flexible reader of bytes has no other kind of error.
                Ok(false) | Err(_) => self.has_ended = true,
            }
        }
        Ok(None)
    }

    /// Computes the first line of the row that was just read, and removes its CR or the sentinel.
    fn finish_row(&self, cells: ByteRecord) -> TableRow {
        let bytes = cells.as_slice();
        let inner_line_feeds = memchr::memchr_iter(b'\n', bytes).count() as u64;
        let are_quotes_closed =
            !bytes.strip_suffix(b"\n").is_some_and(|bytes| bytes.ends_with(SENTINEL_ROW));
        let line = self.reader.position().line() - inner_line_feeds - u64::from(are_quotes_closed);
        let suffix =
            if are_quotes_closed { &b"\r"[..] } else { &[b"\n", SENTINEL_ROW, b"\n"].concat() };
        TableRow { line, cells: strip_row_suffix(cells, suffix), are_quotes_closed }
    }

    /// Reads the text and label columns of the next rows, up to about `target_bytes`.
    pub fn next_batch(
        &mut self,
        target_bytes: usize,
        origin: &FileOrigin,
        job: &Job,
    ) -> Result<Option<Batch>> {
        let mut batch = Batch::default();
        let mut cells = ByteRecord::new();
        while batch.bytes() < target_bytes
            && let Some(row) = self.next_row(cells, origin, job)?
        {
            let decode_cell = |column| match self.dialect.cell(&row, column)? {
                Cow::Borrowed(cell) => origin.decode_text(cell, row.line, job),
                Cow::Owned(cell) => {
                    origin.decode_text(&cell, row.line, job).map(|text| text.into_owned().into())
                }
            };
            let text = decode_cell(self.dialect.text_column);
            let label = self.dialect.label_column.map(decode_cell).transpose();
            match (text, label) {
                (Err(problem), _) | (_, Err(problem)) => {
                    origin.reject_record(row.line, problem, &mut batch, job)?;
                }
                (_, Ok(Some(label))) if label.trim().is_empty() => {
                    origin.reject_record(row.line, "the row has no label", &mut batch, job)?;
                }
                (Ok(text), Ok(label)) => {
                    batch.push_text(&text)?;
                    if let Some(label) = label {
                        batch.set_label(label.trim());
                    }
                }
            }
            cells = row.cells;
        }
        Ok((!batch.is_empty()).then_some(batch))
    }
}
