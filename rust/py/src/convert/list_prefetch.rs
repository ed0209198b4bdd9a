//! Prefetching of the items of a Python list. The items are scattered over the heap, and the safe
//! accessor stalls on each one, because it increments the item's reference count.
#![allow(unsafe_code)]

use std::ops::Range;

use fastnlp_core::runtime::prefetch_address;
use pyo3::prelude::*;
use pyo3::types::PyList;

/// Prefetches the first `byte_count` bytes of each item of `list` at `indices`. Indices that are
/// out of range are ignored.
#[inline]
pub fn prefetch_list_items(list: &Bound<PyList>, indices: Range<usize>, byte_count: usize) {
    for index in indices.start..indices.end.min(list.len()) {
        // SAFETY: the list is alive, the GIL keeps its length fixed, and the item is never read.
        let item = unsafe { pyo3::ffi::PyList_GetItem(list.as_ptr(), index as isize) };
        (0..=byte_count).step_by(64).for_each(|offset| prefetch_address(item.addr() + offset));
    }
}
