//! A double-array trie (Aoe 1989) for finding the keys that are prefixes of a text.
//!
//! The child of a node for a byte is at the node's `base` plus that byte, and is valid if its
//! `parent` is that node. Nodes are allocated depth first, so the tail of a key occupies one or two
//! cache lines.

use super::token::NONE;
use crate::runtime::prefetch;

#[derive(Clone, Copy)]
struct TrieNode {
    /// `NONE` in a free slot and in the root.
    parent: u32,
    base: u32,
    /// The value of the key that ends here, or `NONE`.
    value: u32,
}

const FREE_NODE: TrieNode = TrieNode { parent: NONE, base: 0, value: NONE };
const ROOT: u32 = 0;

#[derive(Clone, Copy, Default)]
pub struct TrieCursor {
    node: u32,
    base: u32,
}

/// The result of following one byte. `cursor` and `value` are meaningful only if `exists`.
pub struct TrieStep {
    pub cursor: TrieCursor,
    /// The value of the key that ends at `cursor`, or `NONE`.
    pub value: u32,
    pub exists: bool,
}

struct TrieEntry<'a> {
    packed_prefix: u64,
    key: &'a [u8],
    value: u32,
}

pub struct Trie {
    /// The array extends at least 256 slots past every `base`.
    nodes: Vec<TrieNode>,
}

impl Trie {
    /// Builds a trie from pairs of a key and a value. Of equal keys, the last one wins.
    pub fn new<'a>(entries: impl Iterator<Item = (&'a [u8], u32)>) -> Self {
        let to_entry = |(key, value)| TrieEntry { packed_prefix: pack_prefix(key), key, value };
        Self::from_entries(entries.map(to_entry).collect())
    }

    fn from_entries(mut entries: Vec<TrieEntry>) -> Self {
        entries
            .sort_by(|a, b| a.packed_prefix.cmp(&b.packed_prefix).then_with(|| a.key.cmp(b.key)));
        let mut nodes = vec![FREE_NODE; 512];
        let mut first_free = 256;
        // The slots before this index are too densely used to fit a node with several children.
        let mut sparse_start = 256;
        let mut stack = vec![(ROOT as usize, 0, &entries[..])];
        let mut children = Vec::new();
        while let Some((node, depth, entries)) = stack.pop() {
            let terminal_count =
                entries.iter().take_while(|entry| entry.key.len() == depth).count();
            nodes[node].value = entries[..terminal_count].last().map_or(NONE, |entry| entry.value);
            let groups = entries[terminal_count..].chunk_by(|a, b| a.key[depth] == b.key[depth]);
            children.clear();
            children.extend(groups.map(|group| (group[0].key[depth] as usize, group)));
            let Some(&(min_byte, _)) = children.first() else { continue };
            let is_free = |index: usize| nodes.get(index).is_none_or(|node| node.parent == NONE);
            while !is_free(first_free) {
                first_free += 1;
            }
            let search_start =
                if children.len() == 1 { first_free } else { first_free.max(sparse_start) };
            let mut base = search_start - min_byte;
            while !children.iter().all(|&(byte, _)| is_free(base + byte)) {
                base += 1;
            }
            sparse_start = sparse_start.max((base + min_byte).saturating_sub(32));
            nodes.resize(nodes.len().max(base + 256), FREE_NODE);
            nodes[node].base = base as u32;
            for &(byte, group) in children.iter().rev() {
                nodes[base + byte].parent = node as u32;
                stack.push((base + byte, depth + 1, group));
            }
        }
        Self { nodes }
    }

    pub fn root(&self) -> TrieCursor {
        TrieCursor { node: ROOT, base: self.nodes[ROOT as usize].base }
    }

    /// Follows `byte` from `cursor` without branching on whether the child exists.
    #[inline(always)]
    pub fn step(&self, cursor: TrieCursor, byte: u8) -> TrieStep {
        let node = cursor.base + u32::from(byte);
        let TrieNode { parent, base, value } = self.nodes[node as usize];
        TrieStep { cursor: TrieCursor { node, base }, value, exists: parent == cursor.node }
    }

    #[inline(always)]
    pub fn prefetch(&self, cursor: TrieCursor, byte: u8) {
        prefetch(&self.nodes, cursor.base as usize + byte as usize);
    }

    /// Calls `callback` with the length and value of each key that is a prefix of `text`, shortest
    /// first.
    #[inline(always)]
    pub fn for_each_prefix(&self, text: &[u8], mut callback: impl FnMut(usize, u32)) {
        let mut cursor = self.root();
        for (length, &byte) in (1..).zip(text) {
            let step = self.step(cursor, byte);
            if !step.exists {
                return;
            }
            if step.value != NONE {
                callback(length, step.value);
            }
            cursor = step.cursor;
        }
    }

    /// Returns the length of the longest key that is a prefix of `text`.
    pub fn find_longest_prefix(&self, text: &[u8]) -> Option<usize> {
        let mut max_length = None;
        self.for_each_prefix(text, |length, _| max_length = Some(length));
        max_length
    }

    /// Returns whether any key contains `byte`.
    pub fn contains_byte(&self, byte: u8) -> bool {
        (0..)
            .zip(&self.nodes)
            .any(|(node, &TrieNode { base, .. })| self.step(TrieCursor { node, base }, byte).exists)
    }
}

/// Packs the first eight bytes of `text`, zero-padded, into an integer that sorts like those bytes.
pub fn pack_prefix(text: &[u8]) -> u64 {
    text.first_chunk().map_or_else(
        || u64::from_be_bytes(std::array::from_fn(|index| text.get(index).copied().unwrap_or(0))),
        |&bytes| u64::from_be_bytes(bytes),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn for_each_prefix_visits_the_keys_that_a_text_starts_with(
            keys in prop::collection::btree_set("[ab\\x00é]{1,10}", 0..200),
            text in "[ab\\x00é]{0,12}",
        ) {
            let entries = keys.iter().map(String::as_bytes).zip(0..);
            let mut actual = Vec::new();
            let trie = Trie::new(entries.clone());
            trie.for_each_prefix(text.as_bytes(), |length, value| actual.push((length, value)));
            let expected: Vec<_> = entries
                .filter(|(key, _)| text.as_bytes().starts_with(key))
                .map(|(key, value)| (key.len(), value))
                .collect();
            prop_assert_eq!(actual, expected);
        }
    }
}
