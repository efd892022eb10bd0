//! Lines for a plugin's author. Use the [`log!`](crate::log!) macro as you would `eprintln!`.

use crate::bindings::context::plugin::log;

pub fn write(line: &str) {
    log::write(line);
}

/// Has a panic's message and place reach the author. The SDK does this at the start of each call.
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| log::panic(&panic.to_string())));
}

/// Writes a line that `context plugin call` prints and `--debug` logs.
#[macro_export]
macro_rules! log {
    ($($arguments:tt)*) => {
        $crate::log::write(&format!($($arguments)*))
    };
}
