//! Software prefetch instructions.
#![allow(unsafe_code)]

/// Starts loading `values[index]` into the cache. `index` may be out of bounds.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    prefetch_address(values.as_ptr().wrapping_add(index).addr());
}

#[inline(always)]
pub fn prefetch_address(address: usize) {
    let address = std::ptr::without_provenance::<u8>(address);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Like [`prefetch`], but requests exclusive ownership of the cache line, for a value that is about
/// to be written.
#[inline(always)]
pub fn prefetch_for_write<T>(values: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        let address = values.as_ptr().wrapping_add(index).expose_provenance();
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(values, index);
}

/// Prefetches every cache line of `values`.
#[inline(always)]
pub fn prefetch_slice<T>(values: &[T]) {
    for index in (0..values.len()).step_by((64 / size_of::<T>()).max(1)) {
        prefetch(values, index);
    }
}
