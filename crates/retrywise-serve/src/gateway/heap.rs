//! Hands freed memory back to the system.

/// glibc keeps the pages that a burst of callers used, for as long as anything above them lives.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "malloc_trim has no safe wrapper")]
pub(super) fn trim() {
    // SAFETY: it takes no pointer, may be called from any thread, and touches only free memory.
    unsafe { libc::malloc_trim(0) };
}

/// Other allocators are left to themselves.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn trim() {}
