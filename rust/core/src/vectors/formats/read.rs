//! Reading vector files. Text is parsed in blocks of lines on several threads.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::detect::{VectorFormat, count_values, parse_header, split_first_line};
use crate::collections::{Interner, MAX_WORDS, Ragged, Span, Vocabulary};
use crate::error::excerpt;
use crate::io::parse_float;
use crate::message::{Message, Parameter};
use crate::preprocessor::Preprocessor;
use crate::runtime::for_each_ordered;
use crate::text::{LineBlocks, Tokens, describe_read_error, open_stream};
use crate::vectors::model::Vectors;
use crate::{Error, Job, Result, message};

const MAX_DIM: usize = 1 << 16;
const MAX_WORD_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
pub struct ReadOptions {
    format: VectorFormat,
    /// The maximum number of rows to read from the start of the file.
    limit: Option<usize>,
    encoding: Option<String>,
    /// Whether invalid UTF-8 in a word is replaced with U+FFFD instead of being an error.
    replace_invalid_utf8: bool,
}

/// Words and their vectors, in the order of the file.
#[derive(Default)]
struct VectorRows {
    words: Ragged<u8>,
    values: Vec<f32>,
}

/// The input of one parsing task.
struct TextBlock {
    first_line_number: u64,
    text: Vec<u8>,
    max_rows: usize,
}

struct VectorReader<'a> {
    path: &'a Path,
    options: &'a ReadOptions,
    job: &'a Job,
    /// The word count in the header, if the format has one.
    declared_count: Option<usize>,
    /// Zero until the first line has been read.
    dim: usize,
    max_rows: usize,
}

/// Reads the file at `path`. Of words that are equal after normalization, the first is kept.
pub fn read_vectors(
    path: &Path,
    options: &ReadOptions,
    preprocessor: Preprocessor,
    job: &Job,
) -> Result<Vectors> {
    let max_rows = options.limit.unwrap_or(MAX_WORDS).min(MAX_WORDS);
    let mut reader = VectorReader { path, options, job, declared_count: None, dim: 0, max_rows };
    let VectorRows { words, mut values } = match options.format {
        VectorFormat::Word2vecBinary => reader.read_binary()?,
        VectorFormat::Word2vec | VectorFormat::Glove => reader.read_text()?,
    };
    let row_count = words.len();
    let dim = reader.dim;
    if let Some(declared_count) = reader.declared_count
        && declared_count.min(max_rows) != row_count
    {
        let problem =
            format!("the header declares {declared_count} words, but the file has {row_count}");
        return Err(Error::in_file(path, problem));
    }
    if row_count == 0 {
        return Err(Error::in_file(path, "the file has no vectors"));
    }
    let mut unique_words = Interner::with_capacity(row_count);
    let mut unique_count = 0;
    for (row, word) in words.rows().enumerate() {
        let word = String::from_utf8_lossy(word);
        let id = unique_words.intern(preprocessor.normalize_token(&word).as_bytes());
        if id as usize == unique_count {
            if row != unique_count {
                values.copy_within(row * dim..(row + 1) * dim, unique_count * dim);
            }
            unique_count += 1;
        }
        if row % (1 << 14) == 0 {
            job.check_cancelled()?;
        }
    }
    if unique_count < row_count {
        let duplicate_count = row_count - unique_count;
        job.add_notice(format!("repeated words in {} left out: {duplicate_count}", path.display()));
    }
    values.truncate(unique_count * dim);
    let words: Vec<_> = (0..unique_count as u32).map(|id| unique_words.word(id)).collect();
    let vocabulary = Vocabulary::new(&words);
    Vectors::new("word-vectors", vocabulary, values.into(), preprocessor, json!({ "dim": dim }))
}

impl VectorReader<'_> {
    /// Sets the dimension from the first line, which is a header or, in a `GloVe` file, a row.
    fn read_shape(&mut self, line: &[u8], line_number: u64) -> Result<()> {
        let make_error = |expected: &str| {
            let actual = excerpt(line.trim_ascii());
            Error::at_line(self.path, line_number, format!("expected {expected}; found {actual}"))
        };
        if line.trim_ascii().contains(&b'\r') {
            return Err(make_error("LF or CRLF at the end of a line, not a carriage return alone"));
        }
        if self.options.format == VectorFormat::Glove {
            self.dim = count_values(line);
        } else {
            let header = parse_header(line)
                .ok_or_else(|| make_error("a header with the word count and the dimension"))?;
            self.declared_count = Some(header.word_count);
            self.dim = header.dim;
        }
        if !(1..=MAX_DIM).contains(&self.dim) {
            return Err(make_error(&format!("vectors of 1 to {MAX_DIM} space-separated numbers")));
        }
        Ok(())
    }

    /// `line_number` is the word's one-based index in a binary file.
    fn validate_word(&self, word: &[u8], line_number: u64) -> Result<(), Message> {
        if str::from_utf8(word).is_ok() {
            return Ok(());
        }
        self.job.record_input_error("words with invalid bytes replaced", self.path, line_number);
        if self.options.replace_invalid_utf8 {
            return Ok(());
        }
        Err(message![
            format!("the word {} is not UTF-8; set ", excerpt(word)),
            Parameter::new("encoding"),
            ", or pass ",
            Parameter::with_value("errors", "replace"),
        ])
    }

    fn read_text(&mut self) -> Result<VectorRows> {
        let Self { path, options, job, .. } = *self;
        let mut blocks = LineBlocks::new(open_stream(path, options.encoding.as_deref(), job)?);
        let mut rows = VectorRows::default();
        while self.dim == 0 {
            let Some((line_number, text)) = blocks.next_strict(256, path)? else { return Ok(rows) };
            let (line, later_lines) = split_first_line(&text);
            if !line.trim_ascii().is_empty() {
                self.read_shape(line, line_number)?;
            }
            let is_row = self.dim > 0 && self.declared_count.is_none();
            blocks.unread(if is_row { &text } else { later_lines });
        }
        let mut remaining_rows = self.max_rows;
        let tasks = std::iter::from_fn(|| {
            let block =
                (remaining_rows > 0).then(|| blocks.next_strict(256 << 10, path).transpose())??;
            Some(block.map(|(first_line_number, text)| {
                let max_rows = remaining_rows;
                if options.limit.is_some() {
                    let lines = text.split(|&byte| byte == b'\n');
                    let row_count = lines.filter(|line| !line.trim_ascii().is_empty()).count();
                    remaining_rows = max_rows.saturating_sub(row_count);
                }
                TextBlock { first_line_number, text, max_rows }
            }))
        });
        for_each_ordered(
            job,
            tasks,
            |block| self.parse_block(&block),
            |block_rows| {
                rows.words.append(&block_rows.words);
                rows.values.extend(block_rows.values);
                Ok(())
            },
        )?;
        Ok(rows)
    }

    fn parse_block(&self, block: &TextBlock) -> Result<VectorRows> {
        let mut rows = VectorRows::default();
        rows.values.reserve(block.text.len() / 8);
        let mut tokens = Tokens::default();
        tokens.push_lines(&block.text);
        let lines = (block.first_line_number..).zip(tokens.spans.rows());
        for (line_number, fields) in
            lines.filter(|(_, fields)| !fields.is_empty()).take(block.max_rows)
        {
            self.parse_line(&tokens, fields, line_number, &mut rows)
                .map_err(|problem| Error::at_line(self.path, line_number, problem))?;
        }
        Ok(rows)
    }

    fn parse_line(
        &self,
        tokens: &Tokens,
        fields: &[Span],
        line_number: u64,
        rows: &mut VectorRows,
    ) -> Result<(), Message> {
        let (word_fields, value_fields) = fields.split_at(fields.len().saturating_sub(self.dim));
        let is_decimal = |&field: &Span| {
            tokens.bytes(field).contains(&b'.')
                && parse_float(tokens.padded(field), field.length as usize).is_some()
        };
        // A word may contain spaces, but if it ends in a decimal, the row has too many values.
        let has_extra_values = word_fields.len() > 1 && word_fields.last().is_some_and(is_decimal);
        let (Some(first), Some(last), false) =
            (word_fields.first(), word_fields.last(), has_extra_values)
        else {
            let dim = self.dim;
            let field_count = fields.len();
            return Err(message![
                "expected a word and {dim} numbers, but there are {field_count} fields"
            ]);
        };
        let word = &tokens.text()[first.start as usize..(last.start + last.length) as usize];
        self.validate_word(word, line_number)?;
        rows.words.values.extend_from_slice(word);
        rows.words.end_row();
        for &field in value_fields {
            let Some(value) = parse_float(tokens.padded(field), field.length as usize)
                .filter(|value| value.is_finite())
            else {
                return Err(
                    format!("{} is not a finite number", excerpt(tokens.bytes(field))).into()
                );
            };
            rows.values.push(value);
        }
        Ok(())
    }

    fn read_binary(&mut self) -> Result<VectorRows> {
        let path = self.path;
        if self.options.encoding.is_some() {
            return Err(Error::invalid(message![
                Parameter::new("encoding"),
                format!(" does not apply to the binary file {}", path.display()),
            ]));
        }
        let mut stream = BufReader::with_capacity(256 << 10, open_stream(path, None, self.job)?);
        let convert_error = |error| {
            describe_read_error(error, path)
                .map_or_else(|error| error, |problem| Error::in_file(path, problem))
        };
        let mut rows = VectorRows::default();
        let mut buffer = Vec::new();
        stream.by_ref().take(256).read_until(b'\n', &mut buffer).map_err(convert_error)?;
        self.read_shape(&buffer, 1)?;
        while rows.words.len() < self.max_rows {
            buffer.clear();
            stream
                .by_ref()
                .take(MAX_WORD_BYTES)
                .read_until(b' ', &mut buffer)
                .map_err(convert_error)?;
            if buffer.trim_ascii().is_empty()
                && stream.fill_buf().map_err(convert_error)?.is_empty()
            {
                break;
            }
            let word_number = rows.words.len() as u64 + 1;
            let make_error = |problem: Message| {
                Error::format(message![
                    format!("{}, word {word_number}: ", path.display()),
                    problem
                ])
            };
            let start = rows.values.len();
            rows.values.resize(start + self.dim, 0.0);
            match stream.read_exact(bytemuck::cast_slice_mut(&mut rows.values[start..])) {
                Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                    return Err(make_error("the file is truncated".into()));
                }
                result => result.map_err(convert_error)?,
            }
            let word = buffer.strip_suffix(b" ").ok_or_else(|| {
                make_error(message!["no space ends the word within {MAX_WORD_BYTES} bytes"])
            })?;
            let word = word.strip_prefix(b"\n").unwrap_or(word);
            self.validate_word(word, word_number).map_err(make_error)?;
            if !rows.values[start..].iter().fold(true, |all, value| all & value.is_finite()) {
                return Err(make_error(
                    format!("the vector of {} is not finite", excerpt(word)).into(),
                ));
            }
            rows.words.values.extend_from_slice(word);
            rows.words.end_row();
        }
        Ok(rows)
    }
}
