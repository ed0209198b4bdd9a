//! The Huffman tree of the hierarchical softmax, in which frequent words have short paths.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The nodes are the words, and then the inner nodes in order of creation. The last is the root.
pub struct HuffmanTree {
    /// For each node but the root: twice its parent's index among the inner nodes, plus its branch.
    parent_links: Vec<u32>,
    word_count: usize,
}

impl HuffmanTree {
    /// Of nodes with equal counts, the higher index is merged first. Stored models depend on that.
    pub fn new(counts: &[u64]) -> Self {
        let word_count = counts.len();
        let mut heap: BinaryHeap<_> = counts.iter().map(|&count| Reverse(count)).zip(0..).collect();
        let mut parent_links = vec![0; 2 * word_count - 2];
        while let (Some((Reverse(left_count), left)), Some((Reverse(right_count), right))) =
            (heap.pop(), heap.pop())
        {
            let parent = word_count - 2 - heap.len();
            parent_links[left] = 2 * parent as u32;
            parent_links[right] = 2 * parent as u32 + 1;
            heap.push((Reverse(left_count.saturating_add(right_count)), word_count + parent));
        }
        Self { parent_links, word_count }
    }

    /// Iterates over the inner nodes from `word` to the root, each with the sign that its score
    /// should have.
    #[inline]
    pub fn path(&self, word: u32) -> impl Iterator<Item = (u32, i8)> {
        let get_link = |node: usize| self.parent_links.get(node).copied();
        std::iter::successors(get_link(word as usize), move |link| {
            get_link(self.word_count + *link as usize / 2)
        })
        .map(|link| (link / 2, 1 - 2 * (link % 2) as i8))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn paths_are_an_optimal_prefix_code() {
        // The example in Cormen et al., Introduction to Algorithms, section 16.3.
        let tree = HuffmanTree::new(&[45, 13, 12, 16, 9, 5]);
        let paths: Vec<Vec<_>> = (0..6).map(|word| tree.path(word).collect()).collect();
        assert_eq!(paths.iter().map(Vec::len).collect::<Vec<_>>(), [1, 3, 3, 3, 4, 4]);
        let leaf_edges: HashSet<_> = paths.iter().map(|path| path[0]).collect();
        assert_eq!(leaf_edges.len(), 6);
    }
}
