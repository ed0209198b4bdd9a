//! The seed vocabulary of unigram training: the frequent substrings of the words.
//!
//! The suffixes of the words are bucketed by their first character, and the buckets are sorted in
//! parallel. One scan of a sorted bucket enumerates the nodes of its suffix tree.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};

use crate::collections::{Ragged, sort_cancellable};
use crate::runtime::for_each_ordered;
use crate::subword::trie::pack_prefix;
use crate::{Job, Result};

const BUCKET_COUNT: usize = 1 << 10;

/// A substring of the words, and its number of occurrences.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seed<'a> {
    pub text: &'a str,
    pub count: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Suffix {
    word_index: u32,
    start: u32,
}

/// Returns, in byte order, the `max_seeds` substrings of `words` that cover the most text.
///
/// A substring qualifies if it has 2 to `max_chars` characters, occurs at least `min_count` times,
/// and is not always followed by the same character.
pub fn find_seeds<'a>(
    words: &[(&'a str, u64)],
    max_chars: usize,
    min_count: u64,
    max_seeds: usize,
    job: &Job,
) -> Result<Vec<Seed<'a>>> {
    let resolve_suffix = |suffix: &Suffix| {
        let (word, count) = words[suffix.word_index as usize];
        Seed { text: &word[suffix.start as usize..], count }
    };
    let get_bucket = |suffix: &Suffix| {
        resolve_suffix(suffix).text.chars().next().map_or(0, |first| first as usize % BUCKET_COUNT)
    };
    let suffixes = (0..).zip(words).flat_map(|(word_index, (word, _))| {
        let starts = word.char_indices().rev().skip(1);
        starts.map(move |(start, _)| Suffix { word_index, start: start as u32 })
    });
    let buckets = Ragged::group(&suffixes.collect::<Vec<_>>(), BUCKET_COUNT, get_bucket);
    let scan_bucket = |suffixes: &[Suffix]| {
        let to_sort_entry = |suffix: &Suffix| {
            let Seed { text, count } = resolve_suffix(suffix);
            let text = truncate_chars(text, max_chars);
            (pack_prefix(text.as_bytes()), Seed { text, count })
        };
        let mut entries: Vec<_> = suffixes.iter().map(to_sort_entry).collect();
        sort_cancellable(job, &mut entries, |&(prefix, seed)| (prefix, seed.text))?;
        Ok(collect_trie_nodes(entries.iter().map(|&(_, seed)| seed), min_count))
    };
    let mut seeds = Vec::new();
    for_each_ordered(job, buckets.rows().map(Ok), scan_bucket, |bucket_seeds| {
        seeds.extend(bucket_seeds);
        if seeds.len() > 2 * max_seeds {
            retain_top_seeds(&mut seeds, max_seeds);
        }
        Ok(())
    })?;
    retain_top_seeds(&mut seeds, max_seeds);
    seeds.sort_unstable();
    Ok(seeds)
}

#[inline]
fn truncate_chars(text: &str, max_chars: usize) -> &str {
    if text.len() <= max_chars {
        return text;
    }
    text.char_indices().nth(max_chars).map_or(text, |(end, _)| &text[..end])
}

/// Keeps the `max_seeds` seeds with the highest count times length. Ties go to the lowest text.
fn retain_top_seeds(seeds: &mut Vec<Seed>, max_seeds: usize) {
    if seeds.len() > max_seeds {
        let compute_coverage = |seed: Seed| seed.count * seed.text.chars().count() as u64;
        let mut ranked: Vec<_> =
            seeds.iter().map(|&seed| (Reverse(compute_coverage(seed)), seed)).collect();
        ranked.select_nth_unstable(max_seeds);
        *seeds = ranked[..max_seeds].iter().map(|&(_, seed)| seed).collect();
    }
}

/// Returns the nodes of the compressed trie of `sorted_suffixes` that have at least two characters
/// and a total count of at least `min_count`.
fn collect_trie_nodes<'a>(
    sorted_suffixes: impl Iterator<Item = Seed<'a>>,
    min_count: u64,
) -> Vec<Seed<'a>> {
    // The stack has the nodes on the path to the previous suffix. The empty sentinel flushes it.
    let mut stack: Vec<Seed> = Vec::new();
    let mut nodes = Vec::new();
    for suffix in sorted_suffixes.chain([Seed { text: "", count: 0 }]) {
        let text = suffix.text;
        let previous = stack.last().map_or("", |node| node.text);
        let common_bytes = previous.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
        let common_length = text.floor_char_boundary(common_bytes);
        while let Some(node) = stack.pop_if(|node| node.text.len() > common_length) {
            if node.count >= min_count && node.text.chars().nth(1).is_some() {
                nodes.push(node);
            }
            match stack.last_mut() {
                Some(parent) if parent.text.len() >= common_length => parent.count += node.count,
                _ => stack.push(Seed { text: &node.text[..common_length], count: node.count }),
            }
        }
        match stack.last_mut() {
            Some(node) if node.text.len() == text.len() => node.count += suffix.count,
            _ => stack.push(suffix),
        }
    }
    nodes
}
