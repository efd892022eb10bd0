//! How the allocator treats large blocks.

/// From now on, a large block goes back to the system as soon as it is freed or shrunk. Left alone, glibc learns to keep
/// such blocks for each thread, and a few long outputs would then hold several times their size.
pub fn release_large_blocks_promptly() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: Both calls only set a number in the allocator, under its own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}
