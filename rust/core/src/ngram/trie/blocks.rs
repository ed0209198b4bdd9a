//! Splits two adjacent orders of a trie into blocks of contexts with all their children. A block is
//! the unit of parallel work, and it is read with two sequential reads.

use std::borrow::Cow;
use std::ops::Range;

use super::levels::{TrieLevel, corrupt_trie};
use super::rows::{END_CELL, STRIDE};
use crate::runtime::chunk_ranges;
use crate::{Job, Result};

/// The slots of consecutive contexts, and of their children in the next order.
#[derive(Clone)]
pub struct ContextBlock {
    pub parents: Range<usize>,
    pub children: Range<usize>,
}

/// Returns blocks that cover both levels. A block has about `target_rows` rows, which must be at
/// least 256, or fewer if the memory budget is small.
pub fn split_into_blocks(
    parents: &TrieLevel,
    children: &TrieLevel,
    target_rows: usize,
    job: &Job,
) -> Result<Vec<ContextBlock>> {
    let block_rows = (job.memory_budget() / 8192).clamp(256, target_rows);
    let read_children_start = |slot: usize| -> Result<usize> {
        slot.checked_sub(1)
            .map_or(Ok(0), |previous| Ok(parents.read_rows(previous..slot)?[END_CELL] as usize))
    };
    if read_children_start(parents.slot_count())? != children.slot_count() {
        return Err(corrupt_trie());
    }
    let mut blocks = Vec::new();
    for chunk in chunk_ranges(0..parents.slot_count(), block_rows) {
        // A range of parents with too many children is bisected.
        let mut stack = vec![chunk];
        while let Some(parents) = stack.pop() {
            let range = read_children_start(parents.start)?..read_children_start(parents.end)?;
            if range.start > range.end || range.end > children.slot_count() {
                return Err(corrupt_trie());
            }
            if range.len() <= 2 * block_rows || parents.len() == 1 {
                blocks.push(ContextBlock { parents, children: range });
            } else {
                let middle = parents.start.midpoint(parents.end);
                stack.extend([middle..parents.end, parents.start..middle]);
            }
        }
    }
    Ok(blocks)
}

/// Joins the children of consecutive `blocks` into ranges of at most `max_rows`. The children of
/// one block are never split, even if there are more.
pub fn coalesce_blocks(blocks: &[ContextBlock], max_rows: usize) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for ContextBlock { children, .. } in blocks {
        match ranges.last_mut() {
            Some(last) if children.end - last.start <= max_rows || children.is_empty() => {
                last.end = children.end;
            }
            _ => ranges.push(children.clone()),
        }
    }
    ranges
}

/// The cells of one [`ContextBlock`].
pub struct BlockRows<'a> {
    pub parents: Cow<'a, [u32]>,
    pub children: Cow<'a, [u32]>,
    pub child_stride: usize,
    child_slots: Range<usize>,
}

impl<'a> BlockRows<'a> {
    pub fn read(
        parents: &'a TrieLevel,
        children: &'a TrieLevel,
        block: &ContextBlock,
    ) -> Result<Self> {
        Ok(Self {
            parents: parents.read_rows(block.parents.clone())?,
            children: children.read_rows(block.children.clone())?,
            child_stride: children.stride,
            child_slots: block.children.clone(),
        })
    }

    /// Yields the key of each child.
    #[inline]
    pub fn child_keys(&self) -> impl Iterator<Item = u32> {
        self.children.chunks_exact(self.child_stride).map(|row| row[0])
    }

    /// Yields the range of each parent's children, relative to the block.
    #[inline]
    pub fn child_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        self.parents.as_chunks::<STRIDE>().0.iter().map(move |parent| {
            let end = (parent[END_CELL] as usize)
                .saturating_sub(self.child_slots.start)
                .clamp(start, self.child_slots.len());
            std::mem::replace(&mut start, end)..end
        })
    }

    /// Returns the index of each child's parent, relative to the block. It is a prefix sum, so no
    /// branch depends on the number of siblings.
    pub fn compute_parent_indices(&self) -> Vec<u32> {
        let mut parent_indices = vec![0; self.child_slots.len() + 1];
        for range in self.child_ranges() {
            parent_indices[range.end] += 1;
        }
        parent_indices.pop();
        let mut finished_parents = 0;
        for parent_index in &mut parent_indices {
            finished_parents += *parent_index;
            *parent_index = finished_parents;
        }
        parent_indices
    }
}
