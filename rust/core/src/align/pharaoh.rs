//! The Pharaoh format: one line per sentence pair, with links such as `0-0 1-2` or `0-0:0.998`.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use super::bitext::Bitext;
use super::symmetrize::{Link, Symmetrization, Symmetrizer};
use crate::error::excerpt;
use crate::io::{Compression, write_atomically};
use crate::runtime::for_each_ordered;
use crate::text::{Batch, Source};
use crate::{Error, Job, Result};

/// Appends `links` to `text`. `probabilities` has one value per link, or is empty to omit them.
pub fn write_links(links: &[Link], probabilities: &[f32], text: &mut Vec<u8>) {
    fn write_number(number: u16, text: &mut Vec<u8>) {
        if number >= 10 {
            write_number(number / 10, text);
        }
        text.push(b'0' + (number % 10) as u8);
    }
    for (index, &[source, target]) in links.iter().enumerate() {
        text.extend((index > 0).then_some(b' '));
        write_number(source, text);
        text.push(b'-');
        write_number(target, text);
        if let Some(probability) = probabilities.get(index) {
            let _ = write!(text, ":{probability:.3}");
        }
    }
}

/// Replaces `links` with the links in `line`. The error is the first malformed field.
fn parse_links<'a>(line: &'a str, links: &mut Vec<Link>) -> Result<(), &'a str> {
    links.clear();
    for field in line.split_ascii_whitespace() {
        let (source, suffix) = field.split_once('-').ok_or(field)?;
        let target = suffix.split_once(':').map_or(suffix, |(target, _probability)| target);
        links.push([source.parse().map_err(|_| field)?, target.parse().map_err(|_| field)?]);
    }
    Ok(())
}

/// Symmetrizes two files of links into `output_path`.
///
/// `lines` is a parallel bitext, whose two sides are the forward and the reverse file.
pub fn symmetrize_files(
    lines: &mut Bitext,
    method: Symmetrization,
    output_path: &Path,
    job: &Job,
) -> Result<()> {
    let compression = Compression::from_extension(output_path);
    let input_names = lines.input_names();
    let mut next_line = 1;
    let tasks = std::iter::from_fn(|| lines.next_chunk(128 << 10).transpose()).map(|chunk| {
        let batch = chunk?.decode(job)?;
        let first_line = next_line;
        next_line += batch.records().len() as u64 / 2;
        Ok((first_line, batch))
    });
    let symmetrize_batch = |(first_line, batch): (u64, Arc<Batch>)| {
        let mut symmetrizer = Symmetrizer::default();
        let mut inputs = [Vec::new(), Vec::new()];
        let mut combined = Vec::new();
        let mut text = Vec::new();
        for pair_index in 0..batch.records().len() / 2 {
            for (direction, links) in inputs.iter_mut().enumerate() {
                let line = batch.record(2 * pair_index + direction).text();
                parse_links(&line, links).map_err(|field| {
                    let problem = format!(
                        "{} is not a link such as 3-4, with positions up to 65535",
                        excerpt(field.as_bytes())
                    );
                    Error::at_line(&input_names[direction], first_line + pair_index as u64, problem)
                })?;
            }
            combined.clear();
            symmetrizer.combine_links(method, [&inputs[0], &inputs[1]], &mut combined);
            write_links(&combined, &[], &mut text);
            text.push(b'\n');
        }
        Ok(compression.compress(text))
    };
    write_atomically(output_path, |output| {
        for_each_ordered(job, tasks, symmetrize_batch, |text| output.write(&text))
    })
}
