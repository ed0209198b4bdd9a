//! Combines the links of the two directions (Och and Ney 2003; Koehn et al. 2005).
//!
//! The union of the links is kept as one sorted list, so the neighbors of a link are close to it in
//! the list, and a pass is linear in the number of links rather than in the size of the matrix.

use serde::Deserialize;

/// The zero-based positions of a source word and of a target word, indexed by side.
pub type Link = [u16; 2];

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Symmetrization {
    Forward,
    Reverse,
    Intersection,
    Union,
    GrowDiag,
    GrowDiagFinal,
    GrowDiagFinalAnd,
}

impl Symmetrization {
    /// Returns the sorted combination of one pair's forward and reverse links.
    pub fn combine_links(self, directional_links: [&[Link]; 2]) -> Vec<Link> {
        let mut links = Vec::new();
        Symmetrizer::default().combine_links(self, directional_links, &mut links);
        links
    }
}

/// A link that at least one direction proposes.
#[derive(Clone, Copy)]
struct Candidate {
    link: Link,
    /// By direction: whether it proposes the link.
    is_proposed: [bool; 2],
    is_selected: bool,
}

/// Buffers that are reused between sentence pairs.
#[derive(Default)]
pub struct Symmetrizer {
    candidates: Vec<Candidate>,
    /// By side and position: whether the word has a selected link.
    is_linked: [Vec<bool>; 2],
}

impl Symmetrizer {
    /// Appends the sorted combination of the forward and the reverse links to `output`.
    pub fn combine_links(
        &mut self,
        method: Symmetrization,
        directional_links: [&[Link]; 2],
        output: &mut Vec<Link>,
    ) {
        use Symmetrization::{Forward, GrowDiag, GrowDiagFinal, GrowDiagFinalAnd, Reverse, Union};

        self.collect_candidates(directional_links);
        self.select_candidates(|candidates, index, _| {
            let [forward, reverse] = candidates[index].is_proposed;
            match method {
                Forward => forward,
                Reverse => reverse,
                Union => true,
                _ => forward & reverse,
            }
        });
        if matches!(method, GrowDiag | GrowDiagFinal | GrowDiagFinalAnd) {
            while self.select_candidates(|candidates, index, linked_word_count| {
                linked_word_count < 2 && has_selected_neighbor(candidates, index)
            }) {}
        }
        if matches!(method, GrowDiagFinal | GrowDiagFinalAnd) {
            let max_linked_words = u8::from(method == GrowDiagFinal);
            for direction in 0..2 {
                self.select_candidates(|candidates, index, linked_word_count| {
                    candidates[index].is_proposed[direction]
                        && linked_word_count <= max_linked_words
                });
            }
        }
        let selected = self.candidates.iter().filter(|candidate| candidate.is_selected);
        output.extend(selected.map(|candidate| candidate.link));
    }

    /// Sets `candidates` to the sorted union of `directional_links`, with none selected.
    fn collect_candidates(&mut self, directional_links: [&[Link]; 2]) {
        self.candidates.clear();
        for (direction, links) in directional_links.into_iter().enumerate() {
            let is_proposed = [direction == 0, direction == 1];
            let to_candidate = |&link| Candidate { link, is_proposed, is_selected: false };
            self.candidates.extend(links.iter().map(to_candidate));
        }
        self.candidates.sort_unstable_by_key(|candidate| {
            u32::from(candidate.link[0]) << 16 | u32::from(candidate.link[1])
        });
        self.candidates.dedup_by(|current, previous| {
            let is_duplicate = current.link == previous.link;
            previous.is_proposed = [0, 1].map(|direction| {
                previous.is_proposed[direction] | is_duplicate & current.is_proposed[direction]
            });
            is_duplicate
        });
        for (side, is_linked) in self.is_linked.iter_mut().enumerate() {
            let ends = self.candidates.iter().map(|candidate| candidate.link[side] as usize + 1);
            is_linked.clear();
            is_linked.resize(ends.max().unwrap_or(0), false);
        }
    }

    /// Selects, in order, each candidate that satisfies `predicate`, and returns whether any did.
    ///
    /// `predicate` receives all candidates, the index of the current one, and how many of its two
    /// words are already linked.
    #[inline]
    fn select_candidates(&mut self, predicate: impl Fn(&[Candidate], usize, u8) -> bool) -> bool {
        let mut has_changed = false;
        for index in 0..self.candidates.len() {
            let Candidate { link, is_selected, .. } = self.candidates[index];
            let [source, target] = link.map(usize::from);
            let linked_word_count =
                u8::from(self.is_linked[0][source]) + u8::from(self.is_linked[1][target]);
            if !is_selected && predicate(&self.candidates, index, linked_word_count) {
                self.candidates[index].is_selected = true;
                self.is_linked[0][source] = true;
                self.is_linked[1][target] = true;
                has_changed = true;
            }
        }
        has_changed
    }
}

/// Whether one of the eight links around `candidates[index]` is selected.
fn has_selected_neighbor(candidates: &[Candidate], index: usize) -> bool {
    let [source, target] = candidates[index].link;
    let is_in_adjacent_row = |other: &&Candidate| other.link[0].abs_diff(source) <= 1;
    let preceding = candidates[..index].iter().rev().take_while(is_in_adjacent_row);
    let following = candidates[index + 1..].iter().take_while(is_in_adjacent_row);
    preceding.chain(following).any(|other| other.is_selected && other.link[1].abs_diff(target) <= 1)
}
