//! Shards of CSV or TSV. Kept rows are written in the same dialect, with the new fields as columns.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use csv::{ByteRecord, QuoteStyle, WriterBuilder};
use serde_json::{Map, Value};

use super::format::{
    BlockReader, NewFields, ParsedRecord, RecordTexts, ShardFormat, ShardOptions,
    check_field_conflicts,
};
use super::outputs::OutputBuffers;
use crate::text::{
    ErrorPolicy, Field, FileFormat, FileOptions, FileOrigin, TableDialect, TableReader, TableRow,
    open_stream,
};
use crate::{Error, Job, Result};

pub(super) struct TableBlockReader {
    table: TableReader,
    origin: FileOrigin,
    job: Job,
}

pub(super) struct TableFormat<'a> {
    options: &'a ShardOptions,
    dialect: TableDialect,
    header: Option<ByteRecord>,
    /// The column of each of `options.fields`.
    text_columns: Vec<usize>,
    /// The names of the columns that the steps add.
    new_names: &'a [String],
}

/// Reads the header of the table at `path`, and finds the columns that the steps read.
pub(super) fn open_table<'a>(
    path: &Path,
    options: &'a ShardOptions,
    new_names: &'a [String],
    job: &Job,
) -> Result<(TableBlockReader, TableFormat<'a>)> {
    let first_field = &options.fields[0];
    let file_options = FileOptions {
        format: options.format,
        field: first_field.clone(),
        label: None,
        encoding: options.encoding.clone(),
        errors: ErrorPolicy::Strict,
    };
    let origin = FileOrigin { path: path.into(), options: file_options };
    let stream = open_stream(path, options.encoding.as_deref(), job)?;
    let mut table = TableReader::open(stream, &origin)?;
    let header = table.header.take();
    let find_column = |field: &Field| match field {
        Field::Index(column) => Ok(*column),
        // If the first field is a name, only an empty file has no header.
        Field::Name(_) if header.is_none() && matches!(first_field, Field::Name(_)) => Ok(0),
        Field::Name(name) => header
            .as_ref()
            .and_then(|header| TableReader::find_column(header, name))
            .ok_or_else(|| Error::at_line(path, 1, format!("no header names a column {name:?}"))),
    };
    let text_columns = options.fields.iter().map(find_column).collect::<Result<_>>()?;
    check_field_conflicts(new_names, |name| {
        header.iter().flatten().any(|cell| cell.trim_ascii() == name.as_bytes())
    })?;
    let format = TableFormat { options, dialect: table.dialect, header, text_columns, new_names };
    Ok((TableBlockReader { table, origin, job: job.clone() }, format))
}

impl BlockReader for TableBlockReader {
    type Block = Vec<TableRow>;

    fn read_block(&mut self, size: usize) -> Result<Option<Vec<TableRow>>> {
        let column_count = self.table.dialect.width;
        let mut rows = Vec::new();
        let mut byte_count = 0;
        while byte_count < size {
            let buffer = ByteRecord::with_capacity(256, column_count);
            let Some(row) = self.table.next_row(buffer, &self.origin, &self.job)? else {
                break;
            };
            byte_count += row.cells.as_slice().len();
            rows.push(row);
        }
        Ok((!rows.is_empty()).then_some(rows))
    }
}

impl TableFormat<'_> {
    fn decode_cells<'a>(&self, row: &'a ByteRecord) -> impl Iterator<Item = Cow<'a, str>> {
        row.iter().take(self.dialect.width).map(String::from_utf8_lossy)
    }

    fn extract_texts(&self, row: &TableRow) -> RecordTexts<'static> {
        if let (_, Some(problem)) = self.options.decode_utf8(row.cells.as_slice()) {
            return Err(problem);
        }
        let extract_text = |&column| {
            Ok(String::from_utf8_lossy(&self.dialect.cell(row, column)?).into_owned().into())
        };
        self.text_columns.iter().map(extract_text).collect()
    }

    fn write_row<'a>(&self, cells: impl Iterator<Item = Cow<'a, str>>, output: &mut Vec<u8>) {
        let style = if self.dialect.quoting { QuoteStyle::Necessary } else { QuoteStyle::Never };
        let default_delimiter = if self.options.format == FileFormat::Tsv { b'\t' } else { b',' };
        let cells: Vec<_> = cells.collect();
        let _ = WriterBuilder::new()
            .buffer_capacity(256)
            .delimiter(self.dialect.separator().unwrap_or(default_delimiter))
            .quote_style(style)
            .from_writer(output)
            .write_record(cells.iter().map(|cell| cell.as_bytes()));
    }
}

impl ShardFormat for TableFormat<'_> {
    type Block = Vec<TableRow>;
    type Record<'a> = &'a ByteRecord;

    fn format_header(&self) -> Vec<u8> {
        let mut output = Vec::new();
        if let Some(header) = &self.header {
            let names = self.decode_cells(header).chain(self.new_names.iter().map(Cow::from));
            self.write_row(names, &mut output);
        }
        output
    }

    fn count_records(&self, block: &Vec<TableRow>) -> usize {
        block.len()
    }

    fn parse_block<'a>(
        &self,
        block: &'a Vec<TableRow>,
    ) -> Result<Vec<ParsedRecord<'a, &'a ByteRecord>>> {
        let parse_row = |row: &'a TableRow| ParsedRecord {
            line_number: row.line,
            record: &row.cells,
            texts: self.extract_texts(row),
        };
        Ok(block.iter().map(parse_row).collect())
    }

    fn format_raw<'a>(&self, record: &Self::Record<'a>) -> Cow<'a, str> {
        let mut line = Vec::new();
        self.write_row(record.iter().map(String::from_utf8_lossy), &mut line);
        line.pop();
        String::from_utf8_lossy(&line).into_owned().into()
    }

    fn write_kept(&self, record: &&ByteRecord, fields: NewFields, outputs: &mut OutputBuffers) {
        let new_cells = fields.iter().map(|(_, value)| match value {
            Value::String(label) => label.clone().into(),
            Value::Null => "".into(),
            number => number.to_string().into(),
        });
        self.write_row(self.decode_cells(record).chain(new_cells), &mut outputs.kept);
    }

    fn open_json_object(&self, record: &&ByteRecord, output: &mut Vec<u8>) {
        let mut names = self.header.iter().flat_map(|header| self.decode_cells(header));
        let mut object = Map::new();
        for (column, cell) in self.decode_cells(record).enumerate() {
            // The key of a column without a unique name is its index.
            let name =
                names.next().filter(|name| !name.is_empty() && !object.contains_key(&**name));
            object.insert(name.map_or_else(|| column.to_string(), Cow::into_owned), cell.into());
        }
        let _ = write!(output, "{}", Value::Object(object));
        output.pop();
    }
}
