//! Splits a line such as `source ||| target` into the two sides of a sentence pair.

use std::borrow::Cow;

use memchr::memmem::Finder;

use crate::error::excerpt;
use crate::text::{strip_quotes, unquote};
use crate::{Message, Parameter, message};

/// Splits the lines of one file at `|||` or at tabs. The first line that contains either one
/// determines the separator of all later lines.
#[derive(Default)]
pub struct SideSplitter {
    separator: Option<Finder<'static>>,
}

impl SideSplitter {
    /// Returns the source and the target in `line`. Both are empty if the line is blank.
    ///
    /// `columns` are the zero-based indices of the two fields. If it is `None`, a line with more
    /// than two fields is an error, whose message ends with the result of `get_advice`.
    pub fn split<'a>(
        &mut self,
        line: &'a str,
        columns: Option<[usize; 2]>,
        get_advice: &dyn Fn() -> Message,
    ) -> Result<[Cow<'a, str>; 2], Message> {
        if line.trim().is_empty() {
            return Ok(Default::default());
        }
        if self.separator.is_none() {
            self.separator =
                ["|||", "\t"].into_iter().find(|text| line.contains(text)).map(Finder::new);
        }
        let separator = self.separator.as_ref().map_or(&[][..], Finder::needle);
        let indices = columns.unwrap_or([0, 1]);
        let mut sides = [""; 2];
        let mut field_count = 0;
        let mut count_without_trailing_empty = 0;
        let mut start = 0;
        let ends = self.separator.iter().flat_map(|finder| finder.find_iter(line.as_bytes()));
        for end in ends.chain([line.len()]) {
            let field = line[start..end].trim_ascii();
            for side in (0..2).filter(|&side| indices[side] == field_count) {
                sides[side] = field;
            }
            field_count += 1;
            if !field.is_empty() {
                count_without_trailing_empty = field_count;
            }
            start = end + separator.len();
        }
        let separator_name = match separator {
            b"\t" => "tab",
            b"|||" => "|||",
            _ => "||| or tab",
        };
        if field_count == 1 {
            let line = excerpt(line.as_bytes());
            Err(message!["no {separator_name} between two sides in {line}"])
        } else if columns.is_none() && count_without_trailing_empty > 2 {
            Err(message!["{field_count} fields between {separator_name}s, not 2; ", get_advice()])
        } else if field_count <= indices[0].max(indices[1]) {
            let parameter = Parameter::new("columns");
            Err(message!["only {field_count} fields, but ", parameter, " is {indices:?}"])
        } else if separator == b"\t" {
            Ok(unquote_cells(sides))
        } else {
            Ok(sides.map(Cow::Borrowed))
        }
    }
}

/// Removes the CSV-style quoting of two tab-separated cells.
fn unquote_cells<'a>(cells: [&'a str; 2]) -> [Cow<'a, str>; 2] {
    // Some programs quote every cell. A quote with a space on its inner side is a token instead.
    let get_quoted_text =
        |cell: &'a str| strip_quotes(cell.as_bytes()).filter(|&text| text == text.trim_ascii());
    if let [Some(source), Some(target)] = cells.map(get_quoted_text) {
        return [source, target].map(|text| text.replace("\"\"", "\"").into());
    }
    cells.map(|cell| match unquote(cell.as_bytes()) {
        Some(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        None => cell.into(),
    })
}
