//! The global allocator of the extension module.
//!
//! On Linux, each large block is a separate mapping on huge pages. Such a block causes far fewer
//! page faults and TLB misses, grows without copying, and returns to the system as soon as it is
//! freed, which keeps a job within its memory budget.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
pub use linux::Allocator;
#[cfg(not(target_os = "linux"))]
pub use std::alloc::System as Allocator;

/// Returns freed small blocks to the system. Call it before a stage that allocates large ones.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::ptr::null_mut;

    const HUGE_PAGE_BYTES: usize = 2 << 20;
    const MIN_LARGE_BYTES: usize = 2 * HUGE_PAGE_BYTES;

    pub struct Allocator;

    fn is_large(layout: Layout) -> bool {
        layout.size() >= MIN_LARGE_BYTES && layout.align() <= 4096
    }

    /// Rounds `size` up to a multiple of the huge page size, so that the kernel aligns the mapping.
    fn round_to_huge_pages(size: usize) -> usize {
        size.next_multiple_of(HUGE_PAGE_BYTES)
    }

    /// Converts `MAP_FAILED` to a null pointer.
    fn check_mapping(address: *mut libc::c_void) -> *mut u8 {
        if address == libc::MAP_FAILED { null_mut() } else { address.cast() }
    }

    fn map_huge_pages(size: usize) -> *mut u8 {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new private mapping touches no existing memory, and the advice changes no data.
        unsafe {
            let address = check_mapping(libc::mmap(
                null_mut(),
                round_to_huge_pages(size),
                protection,
                flags,
                -1,
                0,
            ));
            if !address.is_null() {
                libc::madvise(address.cast(), round_to_huge_pages(size), libc::MADV_HUGEPAGE);
            }
            address
        }
    }

    // SAFETY: `is_large` depends on the layout alone, so a block is freed by the allocator that
    // created it. Mappings are page-aligned, zeroed and at least as long as requested.
    unsafe impl GlobalAlloc for Allocator {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            if is_large(layout) {
                map_huge_pages(layout.size())
            } else {
                // SAFETY: the caller's guarantees are the ones that `System` needs.
                unsafe { System.alloc(layout) }
            }
        }

        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            if is_large(layout) {
                map_huge_pages(layout.size())
            } else {
                // SAFETY: as in `alloc`.
                unsafe { System.alloc_zeroed(layout) }
            }
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            // SAFETY: `block` was allocated here with this layout.
            unsafe {
                if is_large(layout) {
                    libc::munmap(block.cast(), round_to_huge_pages(layout.size()));
                } else {
                    System.dealloc(block, layout);
                }
            }
        }

        unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
            // SAFETY: `block` was allocated here with `old`, and `size` is valid for its alignment.
            unsafe {
                let new = Layout::from_size_align_unchecked(size, old.align());
                match (is_large(old), is_large(new)) {
                    (false, false) => System.realloc(block, old, size),
                    (true, true) => {
                        let (old_size, new_size) =
                            (round_to_huge_pages(old.size()), round_to_huge_pages(size));
                        check_mapping(libc::mremap(
                            block.cast(),
                            old_size,
                            new_size,
                            libc::MREMAP_MAYMOVE,
                        ))
                    }
                    _ => {
                        let moved = self.alloc(new);
                        if !moved.is_null() {
                            moved.copy_from_nonoverlapping(block, old.size().min(size));
                            self.dealloc(block, old);
                        }
                        moved
                    }
                }
            }
        }
    }
}
