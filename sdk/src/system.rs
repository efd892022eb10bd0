//! The clock and randomness, for tools and bridges.

pub use crate::tool::bindings::context::plugin::system::{now_ms, random, uptime_ms};

/// Serves the `getrandom` crate, in a plugin that is built with `--cfg getrandom_backend="custom"`.
#[macro_export]
macro_rules! provide_getrandom {
    () => {
        #[unsafe(no_mangle)]
        unsafe extern "Rust" fn __getrandom_v03_custom(start: *mut u8, length: usize) -> Result<(), getrandom::Error> {
            for offset in (0..length).step_by(1 << 16) {
                let bytes = $crate::system::random((length - offset).min(1 << 16) as u32);
                // SAFETY: getrandom passes a buffer of `length` bytes, and the host gives as many as were asked for.
                unsafe { start.add(offset).copy_from(bytes.as_ptr(), bytes.len()) };
            }
            Ok(())
        }
    };
}
