//! Decoding: converts the link posteriors of a sentence pair to a set of links.

use std::io::Write;

use fearless_simd::{f32x16, prelude::*};
use serde::Deserialize;

use super::link_matrix::LinkMatrix;
use super::pair::PairInference;
use super::pharaoh::write_links;
use super::symmetrize::{Link, Symmetrization, Symmetrizer};
use crate::collections::Ragged;
use crate::math::simd::{dispatch, level};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decoding {
    /// Selects no links. Only the scores are computed.
    None,
    /// Selects the links whose two posteriors have at least this geometric mean.
    Threshold(f32),
    /// Selects each word's most probable link in each direction, and combines the two sets.
    Symmetrize(Symmetrization),
}

/// The optional fields of a line of output.
#[derive(Clone, Copy, Deserialize)]
pub struct OutputFields {
    /// Whether each link is followed by its posterior.
    pub posteriors: bool,
    /// Whether the line ends with the two directions' scores.
    pub scores: bool,
}

/// Buffers that are reused between sentence pairs.
#[derive(Default)]
pub struct DecodeBuffers {
    symmetrizer: Symmetrizer,
    directional_links: [Vec<Link>; 2],
}

/// The results for a batch of sentence pairs.
#[derive(Default)]
pub struct AlignedBatch {
    /// One row per pair.
    pub links: Ragged<Link>,
    /// By link: the mean of its two posteriors, or one direction's if only that one was requested.
    pub posteriors: Vec<f32>,
    /// By pair and direction: the mean log probability of a generated word.
    pub scores: Vec<[f32; 2]>,
}

/// Replaces `links` with each generated word's most probable link, unless that link is to NULL.
/// Ties go to the lowest column.
fn find_best_links(posteriors: &LinkMatrix, direction: usize, links: &mut Vec<Link>) {
    links.clear();
    let rows = (0..).zip(posteriors.values.chunks_exact(posteriors.stride));
    dispatch!(level(), simd => for (generated, row) in rows {
        let mut maxima = f32x16::splat(simd, 0.0);
        for block in row.as_chunks::<16>().0 {
            maxima = maxima.max(f32x16::from_slice(simd, block));
        }
        let maximum = maxima.reduce_max();
        let mut argmax = 0u16;
        for (index, block) in row.as_chunks::<16>().0.iter().enumerate().rev() {
            let mask = f32x16::from_slice(simd, block).simd_eq(maximum).to_bitmask();
            argmax = if mask == 0 { argmax } else { 16 * index as u16 + mask.trailing_zeros() as u16 };
        }
        if let Some(conditioning) = argmax.checked_sub(1)
            && usize::from(conditioning) < posteriors.conditioning_length
        {
            links.push(if direction == 0 { [conditioning, generated] } else { [generated, conditioning] });
        }
    });
}

impl AlignedBatch {
    /// Appends the links and scores of the pair whose posteriors are in `inference`.
    pub(super) fn push_pair(
        &mut self,
        decoding: Decoding,
        inference: &PairInference,
        buffers: &mut DecodeBuffers,
    ) {
        let [forward, reverse] = &inference.matrices;
        let links = &mut self.links.values;
        match decoding {
            Decoding::None => {}
            Decoding::Threshold(threshold) => {
                for (source, row) in reverse.rows().enumerate() {
                    let selected = row[1..].iter().enumerate().filter(|&(target, posterior)| {
                        posterior * forward.get(source, target) >= threshold * threshold
                    });
                    links.extend(selected.map(|(target, _)| [source as u16, target as u16]));
                }
            }
            Decoding::Symmetrize(method) => {
                let [forward_links, reverse_links] = &mut buffers.directional_links;
                find_best_links(forward, 0, forward_links);
                find_best_links(reverse, 1, reverse_links);
                buffers.symmetrizer.combine_links(method, [forward_links, reverse_links], links);
            }
        }
        let forward_weight = match decoding {
            Decoding::Symmetrize(Symmetrization::Forward) => 1.0,
            Decoding::Symmetrize(Symmetrization::Reverse) => 0.0,
            _ => 0.5,
        };
        self.posteriors.extend(links[self.posteriors.len()..].iter().map(|link| {
            let [source, target] = link.map(usize::from);
            (forward_weight * forward.get(source, target)
                + (1.0 - forward_weight) * reverse.get(target, source))
            .min(1.0)
        }));
        self.scores.push([0, 1].map(|direction| {
            let word_count = inference.matrices[direction].generated_length;
            (inference.log_likelihoods[direction] / word_count as f64) as f32
        }));
        self.links.end_row();
    }

    /// Appends the result of a pair that has an empty or an overlong side.
    pub(super) fn push_unalignable_pair(&mut self) {
        self.scores.push([f32::NEG_INFINITY; 2]);
        self.links.end_row();
    }

    /// Formats one line per pair, with its links, its scores, or both separated by a tab.
    pub(super) fn format_lines(&self, decoding: Decoding, fields: OutputFields) -> Vec<u8> {
        let mut text = Vec::with_capacity(6 * self.links.values.len());
        for (&[start, end], [forward, reverse]) in
            self.links.offsets.array_windows().zip(&self.scores)
        {
            let probabilities = if fields.posteriors { &self.posteriors[start..end] } else { &[] };
            write_links(&self.links.values[start..end], probabilities, &mut text);
            if fields.scores {
                text.extend((!matches!(decoding, Decoding::None)).then_some(b'\t'));
                let _ = write!(text, "{forward}\t{reverse}");
            }
            text.push(b'\n');
        }
        text
    }
}
