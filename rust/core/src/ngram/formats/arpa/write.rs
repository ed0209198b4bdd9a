//! Writes ARPA files.

use std::fmt::Write;
use std::path::Path;

use crate::io::{FormattedFloat, format_float, write_atomically};
use crate::ngram::formats::line_writer::NgramLineWriter;
use crate::ngram::model::{BackoffModel, get_log10_backoff, get_log10_probability};
use crate::{Job, Result};

struct FormattedValues {
    probability: FormattedFloat,
    backoff: Option<FormattedFloat>,
}

/// Writes a logarithm. By convention, the logarithm of 0 is -99.
#[inline(always)]
fn write_log10(formatted: &FormattedFloat, text: &mut Vec<u8>) {
    match formatted.number {
        0.0 => text.push(b'0'),
        number if number.is_finite() => formatted.write(text),
        _ => text.extend_from_slice(b"-99"),
    }
}

impl BackoffModel {
    /// Writes the model as ARPA. Every line below the top order has a back-off weight, even if it
    /// is 0, because some readers require one.
    pub fn write_arpa(&self, path: &Path, job: &Job) -> Result<()> {
        let writer = NgramLineWriter::new(&self.trie, path, job)?;
        let mut header = String::from("\\data\\\n");
        for (order, size) in (1..).zip(self.sizes()) {
            let _ = writeln!(header, "ngram {order}={size}");
        }
        let write_probability = |values: &FormattedValues, text: &mut Vec<u8>| {
            write_log10(&values.probability, text);
            text.push(b'\t');
        };
        let write_backoff = |values: &FormattedValues, text: &mut Vec<u8>| {
            if let Some(backoff) = &values.backoff {
                text.push(b'\t');
                write_log10(backoff, text);
            }
        };
        write_atomically(path, |output| {
            writer.write_text(&header, output)?;
            for order in 1..=self.trie.order() {
                let has_backoffs = order < self.trie.order();
                let format_values = |value| FormattedValues {
                    backoff: has_backoffs.then(|| format_float(get_log10_backoff(value))),
                    probability: format_float(get_log10_probability(value).min(0.0)),
                };
                writer.write_text(&format!("\n\\{order}-grams:\n"), output)?;
                writer.write_order(
                    order,
                    format_values,
                    write_probability,
                    write_backoff,
                    output,
                )?;
            }
            writer.write_text("\n\\end\\\n", output)
        })
    }
}
